"""A zip gets its own normaliser and no other, in the layouts that people save."""

import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from conftest import data, refusal, result, run, task_of
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rlx.core.errors import InputError
from rlx.nets.actor import Actor
from rlx.rl.sb3_export import export_sb3
from rlx.rl.sb3_import import find_normalizer

PPO = partial(sb3.PPO, n_steps=32, batch_size=32, n_epochs=1)
SAC = partial(sb3.SAC, buffer_size=200, learning_starts=1000)
REFUSED = "refused"


def pendulum(dtype):
    space = gym.spaces.Box(-8, 8, (3,), dtype)
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda obs: obs.astype(dtype), space)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """NAME.zip and NAME.pkl from the end of each run, and NAME_64_steps.zip and its pickle from half way."""
    folder = tmp_path_factory.mktemp("saved")
    runs = {
        "ppo": (PPO, np.float32, {}),
        "ppo_b": (PPO, np.float32, {}),
        "ppo_plain": (PPO, np.float32, None),
        "ppo_rewards": (PPO, np.float32, {"norm_obs": False}),
        "ppo_rewards64": (PPO, np.float64, {"norm_obs": False}),
        "sac": (SAC, np.float32, {}),
        "sac64": (SAC, np.float64, {}),
        "sac_plain": (SAC, np.float32, None),
        "sac_rewards": (SAC, np.float32, {"norm_obs": False}),
    }
    for seed, (name, (algorithm, dtype, options)) in enumerate(runs.items()):
        envs = DummyVecEnv([partial(pendulum, dtype)])
        envs = envs if options is None else VecNormalize(envs, **options)
        model = algorithm("MlpPolicy", envs, seed=seed, policy_kwargs={"net_arch": [4]}, device="cpu")
        model.learn(128, CheckpointCallback(64, str(folder), name, save_vecnormalize=True))
        model.save(folder / name)
        if options is not None:
            envs.save(folder / f"{name}.pkl")
            envs.step(np.zeros((1, 1)))
            envs.save(folder / f"{name}_later.pkl")
    task = task_of("env=pendulum")
    export_sb3(Actor.untrained(task, [4], "Tanh", 0), task, folder / "export.zip")
    (folder / "empty").touch()
    return folder


def lay_out(saved, files):
    for name, source in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(saved / source, name)


LAYOUTS = {
    "the Hub's": ({"ppo-P.zip": "ppo.zip", "vec_normalize.pkl": "ppo.pkl"}, "vec_normalize.pkl"),
    "renamed": ({"a.zip": "ppo.zip", "stats.pkl": "ppo.pkl", "norm.pkl": "ppo_b.pkl"}, "stats.pkl"),
    "renamed, off-policy": ({"a.zip": "sac.zip", "x.pkl": "sac.pkl", "a.pkl": "ppo.pkl"}, "x.pkl"),
    "saved later": ({"a.zip": "ppo.zip", "env.pkl": "ppo_later.pkl"}, "env.pkl"),
    "saved later, off-policy": ({"a.zip": "sac.zip", "env.pkl": "sac_later.pkl"}, "env.pkl"),
    "the Zoo's": ({"P.zip": "ppo.zip", "P/vecnormalize.pkl": "ppo_later.pkl"}, "P/vecnormalize.pkl"),
    "the Zoo's best": (
        {"best_model.zip": "ppo_64_steps.zip", "P.zip": "ppo.zip", "P/vecnormalize.pkl": "ppo.pkl"},
        "P/vecnormalize.pkl",
    ),
    "the Zoo's best, off-policy": (
        {"best_model.zip": "sac_64_steps.zip", "P.zip": "sac.zip", "P/vecnormalize.pkl": "sac.pkl"},
        "P/vecnormalize.pkl",
    ),
    "checkpoints": (
        {
            "m_64_steps.zip": "ppo_64_steps.zip",
            "m_vecnormalize_64_steps.pkl": "ppo_vecnormalize_64_steps.pkl",
            "m_128_steps.zip": "ppo_128_steps.zip",
            "m_vecnormalize_128_steps.pkl": "ppo_vecnormalize_128_steps.pkl",
        },
        "m_vecnormalize_64_steps.pkl",
    ),
    "another checkpoint's": (
        {"m_64_steps.zip": "ppo_64_steps.zip", "m_vecnormalize_128_steps.pkl": "ppo_vecnormalize_128_steps.pkl"},
        REFUSED,
    ),
    "alone": ({"a.zip": "ppo.zip"}, REFUSED),
    "alone, off-policy": ({"a.zip": "sac64.zip"}, REFUSED),
    "another seed's": ({"a.zip": "ppo.zip", "vecnormalize.pkl": "ppo_b.pkl"}, REFUSED),
    "a neighbour's": ({"a.zip": "ppo.zip", "ab.zip": "ppo_b.zip", "ab_norm.pkl": "ppo_b_later.pkl"}, REFUSED),
    "either's": ({"a.zip": "ppo.zip", "b.zip": "ppo_b.zip", "vecnormalize.pkl": "ppo_later.pkl"}, REFUSED),
    "named by the user": (
        {"a.zip": "ppo.zip", "b.zip": "ppo_b.zip", "a.vecnormalize.pkl": "ppo_later.pkl"},
        "a.vecnormalize.pkl",
    ),
    "beside a plain zip": (
        {"a.zip": "ppo.zip", "b.zip": "ppo_plain.zip", "vecnormalize.pkl": "ppo_later.pkl"},
        "vecnormalize.pkl",
    ),
    "beside a plain off-policy zip": (
        {"a.zip": "ppo.zip", "b.zip": "sac_plain.zip", "vecnormalize.pkl": "ppo_later.pkl"},
        "vecnormalize.pkl",
    ),
    "plain": ({"a.zip": "ppo_plain.zip", "vecnormalize.pkl": "ppo.pkl"}, None),
    "plain, off-policy": ({"a.zip": "sac_plain.zip", "b.zip": "ppo.zip", "vecnormalize.pkl": "ppo.pkl"}, None),
    "plain, off-policy, with a stray": ({"a.zip": "sac_plain.zip", "vecnormalize.pkl": "ppo_later.pkl"}, None),
    "exported": ({"a.zip": "export.zip", "vecnormalize.pkl": "ppo.pkl"}, None),
    "rewards only": ({"a.zip": "ppo_rewards.zip", "x.pkl": "ppo_rewards.pkl", "y.pkl": "ppo.pkl"}, "x.pkl"),
    "rewards only, alone": ({"a.zip": "ppo_rewards.zip"}, REFUSED),
    "rewards only, as the user says": ({"a.zip": "ppo_rewards.zip", "a.unnormalized": "empty"}, None),
    "rewards only, in float64": ({"a.zip": "ppo_rewards64.zip"}, None),
    "rewards only, off-policy": ({"a.zip": "sac_rewards.zip", "vecnormalize.pkl": "sac.pkl"}, None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_first_zip_gets_its_own_normalizer(saved, layout):
    files, expected = LAYOUTS[layout]
    lay_out(saved, files)
    path = Path(next(iter(files)))
    if expected == REFUSED:
        with pytest.raises(InputError, match=rf"{path.stem}\.vecnormalize\.pkl.*{path.stem}\.unnormalized"):
            find_normalizer(path)
    else:
        assert find_normalizer(path) == (expected and Path(expected))


def test_a_damaged_normalizer_is_reported_unless_the_zips_own_is_there(saved):
    lay_out(saved, {"a.zip": "ppo.zip"})
    Path("vecnormalize.pkl").write_bytes((saved / "ppo.pkl").read_bytes()[:300])
    with pytest.raises(InputError, match=r"vecnormalize\.pkl cannot be read"):
        find_normalizer(Path("a.zip"))
    lay_out(saved, {"own.pkl": "ppo.pkl"})
    assert find_normalizer(Path("a.zip")) == Path("own.pkl")


def test_the_normalizers_path_is_printed(saved):
    lay_out(saved, {"a.zip": "ppo.zip", "stats.pkl": "ppo.pkl"})
    ran = run("demos", "env=pendulum", "policy=a.zip", "episodes=1", "out=out.npz", "threads=1")
    assert ran.status == 0 and "a.zip acts with the normaliser stats.pkl" in ran.out + ran.err


def test_the_zoo_policy_is_refused_alone_and_finds_its_renamed_normalizer():
    zoo = data("public/zoo_ppo_halfcheetah")
    shutil.copy(zoo / "model.zip", "model.zip")
    overrides = "evaluate", "env=halfcheetah", "policies=[model.zip]", "episodes=2"
    assert "model.vecnormalize.pkl" in refusal(*overrides)
    shutil.copy(zoo / "vecnormalize.pkl", "rl_model_vecnormalize_1000000_steps.pkl")
    (renamed,) = result(*overrides)["policies"]
    (published,) = result("evaluate", "env=halfcheetah", f"policies=[{zoo}]", "episodes=2")["policies"]
    assert renamed["return_mean"] == published["return_mean"] > 5000
