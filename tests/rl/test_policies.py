"""Users' environments, Stable-Baselines3 zips in both directions, and the Python API."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from conftest import data, refusal, result, task_of
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlx
from rlx.rl.sb3_import import load_sb3


def noise(observations, actions):
    overrides = (
        "env=gym",
        "env.id=toy_envs:Noise-v0",
        f"env.kwargs.observations={observations}",
        f"env.kwargs.actions={actions}",
    )
    return overrides, gym.make("toy_envs:Noise-v0", observations=observations, actions=actions)


def assert_exports_the_same(run, env):
    model, policy = sb3.PPO.load(result("export", f"run={run}")["out"]), rlx.load_policy(run)
    for seed in range(30):
        obs = env.reset(seed=seed)[0]
        np.testing.assert_allclose(
            np.ravel(model.predict(obs, deterministic=True)[0]), np.ravel(policy(obs)), atol=1e-4
        )


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        ("box", "box"),
        ("discrete", "multi"),
        ("multi", "discrete"),
        ("dict", "box"),
        pytest.param("image", "discrete", marks=pytest.mark.slow),
        ("offset", "offset"),
    ],
)
def test_users_spaces_work_end_to_end(observations, actions):
    overrides, env = noise(observations, actions)
    result("demos", *overrides, "policy=random", "episodes=6", "out=mine.npz")
    for algo in ("gail", "airl", "bc", "brex"):
        small = ("demos=mine.npz", "steps=64", *["rl.envs=2", "rl.rollout=16"] * (algo in ("gail", "airl")))
        assert result("train", f"algo={algo}", *overrides, *small, f"run={algo}")["steps"] >= 64
    wrapped = rlx.LearnedReward(env, "airl")
    obs = wrapped.reset(seed=0)[0]
    action = rlx.load_policy("airl")(obs)
    following, reward, _, _, info = wrapped.step(action)
    assert reward == rlx.load_reward("airl")(obs, action, following) and info["true_reward"] == np.sum(action)
    if observations == "offset":
        assert "Stable-Baselines3 has no policy" in refusal("export", "run=bc")
    else:
        assert_exports_the_same("bc", env)


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        (sb3.PPO, "pendulum", {}),
        (sb3.PPO, "cartpole", {"policy_kwargs": {"activation_fn": torch.nn.ELU, "net_arch": [16, 8, 4]}}),
        (sb3.SAC, "pendulum", {"buffer_size": 10}),
        (sb3.SAC, "pendulum", {"buffer_size": 10, "use_sde": True}),
        (sb3.TD3, "pendulum", {"buffer_size": 10}),
        (sb3.DQN, "cartpole", {"buffer_size": 10}),
    ],
)
def test_sb3_zips_act_as_they_do_in_sb3(algorithm, env, options):
    task, rng = task_of(f"env={env}"), np.random.default_rng(0)
    envs = VecNormalize(DummyVecEnv([lambda: gym.make(task.name)]), clip_obs=1.5)
    envs.obs_rms.update(rng.normal(0.3, 0.5, (50, *task.observation_space.shape)))
    model = algorithm("MlpPolicy", envs, seed=0, **options)
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    Path("zoo").mkdir()
    model.save("zoo/model.zip")
    envs.save("zoo/vecnormalize.pkl")
    obs = rng.normal(size=(200, *task.observation_space.shape)).astype(np.float32)
    expected = model.predict(envs.normalize_obs(obs), deterministic=True)[0]
    np.testing.assert_allclose(load_sb3(Path("zoo/model.zip"), task).act(obs, rng, False), expected, atol=1e-4)
    assert "Choose the env that it was trained on" in refusal("evaluate", "env=halfcheetah", "policies=[zoo]")
    result("train", "algo=rl", f"env={env}", "init=zoo/model.zip", "steps=1", "rl.lr=1e-9", "rl.final_lr=0", "run=on")
    calm = np.abs(envs.normalize_obs(obs)).max(axis=1) < 1.5
    if not options.get("use_sde"):
        np.testing.assert_allclose([rlx.load_policy("on")(each) for each in obs[calm]], expected[calm], atol=1e-3)
    assert_exports_the_same("on", gym.make(task.name))


def test_the_zoo_policy_scores_as_published():
    (row,) = result("evaluate", "env=halfcheetah", f"policies=[{data('public/zoo_ppo_halfcheetah')}]")["policies"]
    assert row["return_mean"] == pytest.approx(5890, rel=0.03)


def test_a_posteriors_reward_sums_to_the_posterior_mean_return():
    result("demos", "env=pendulum", "policy=random", "episodes=4", "out=ranked.npz")
    result("train", "algo=brex", "env=pendulum", "demos=ranked.npz", "steps=32", "algo.beta=1", "run=rex")
    result("mcmc", "run=rex", "mcmc.ess=500")
    reward = rlx.load_reward("rex")
    with np.load("ranked.npz") as arrays:
        steps = zip(*(arrays[name][:200] for name in ("observations", "actions", "next_observations")), strict=True)
    total = sum(reward(*step) for step in steps)
    assert total == pytest.approx(result("evaluate", "run=rex", "episodes=1")["policies"][0]["mean"], abs=1e-3)


def test_gail_has_no_reward_to_load():
    result("train", "algo=gail", "env=cartpole", "steps=1", "run=gail")
    with pytest.raises(Exception, match="holds no reward"):
        rlx.load_reward("gail")


def test_training_goes_on_from_a_zip_that_reads_images_in_its_own_way():
    overrides, env = noise("image", "discrete")
    model = sb3.A2C("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [4]})
    model.save("flat.zip")
    still = "rl.envs=2", "rl.rollout=4", "rl.lr=1e-12", "rl.final_lr=0"
    result("train", "algo=rl", *overrides, "init=flat.zip", "steps=8", *still, "run=on")
    policy, images = rlx.load_policy("on"), [env.reset(seed=seed)[0] for seed in range(20)]
    assert [policy(each) for each in images] == model.predict(np.array(images), deterministic=True)[0].tolist()
    assert "cannot write back" in refusal("export", "run=on")
