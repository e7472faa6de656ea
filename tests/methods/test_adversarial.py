from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import built, data, result, rows_of, task_of
from scipy import stats

from rlx.config.job import compose
from rlx.core.episodes import Transitions
from rlx.data.sources import BUNDLED
from rlx.methods.adversarial.learner import discriminator_loss
from rlx.nets.actor import Actor
from rlx.nets.adam import Adam
from rlx.rl.ppo import PpoOptimizer
from rlx.rl.rules import by_rule
from rlx.rl.sac import SacOptimizer

CORRIDOR = ("env=gym", "env.id=toy_envs:Corridor-v0")


def random_steps(count=50):
    rng = np.random.default_rng(0)
    obs, next_obs = rng.normal(size=(2, count, 3)).astype(np.float32)
    return Transitions(obs, rng.uniform(-2, 2, (count, 1)).astype(np.float32), next_obs, rng.random(count) < 0.3)


def test_discriminator_approaches_the_density_ratio():
    torch.manual_seed(0)
    rng, expert, policy = np.random.default_rng(0), stats.norm(0.5, 0.5), stats.norm(-0.3, 0.8)
    gail = built("gail")
    discriminator = gail.discriminator

    def batch(actions):
        obs = np.zeros((len(actions), 3), np.float32)
        return discriminator.encode(Transitions(obs, np.float32(actions)[:, None], obs, np.zeros(len(obs), bool)))

    adam = Adam(discriminator.parameters(), 1e-2)
    for step in range(900):
        adam.param_groups[0]["lr"] = 1e-2 * (1 - step / 900)
        actions = np.append(expert.rvs(512, rng), policy.rvs(512, rng))
        adam.minimize(discriminator_loss(gail, batch(actions), torch.zeros(()), 0)[0])
    points = np.linspace(-1, 1.4, 25)
    found = gail.logit(batch(points), torch.zeros(())).sigmoid().detach().numpy()
    np.testing.assert_allclose(found, expert.pdf(points) / (expert.pdf(points) + policy.pdf(points)), atol=0.03)


@torch.no_grad()
def test_airl_logit_is_f_minus_log_pi():
    airl, steps = built("airl", temperature=1.0, reward="logit"), random_steps()
    batch, pi = airl.discriminator.encode(steps), torch.linspace(0.05, 3, len(steps))
    f = (
        airl.g(batch.obs, batch.actions)
        - airl.h(batch.obs)
        + torch.where(batch.terminated, 0, 0.9 * airl.h(batch.next_obs))
    )
    d = f.exp() / (f.exp() + pi)
    torch.testing.assert_close(airl.logit(batch, pi.log()).sigmoid(), d)
    torch.testing.assert_close(airl.policy_logit(batch, pi.log()), d.log() - (1 - d).log())
    torch.testing.assert_close(airl.policy_logit(batch, pi.log()), f - pi.log())


@torch.no_grad()
@pytest.mark.parametrize("name", ["logit", "softplus", "log_d"])
def test_gail_rewards_are_the_named_formulas(name):
    gail = built("gail", reward=name)
    batch, zero = gail.discriminator.encode(random_steps()), torch.zeros(())
    d = gail.logit(batch, zero).sigmoid()
    expected = {"logit": d.log() - (1 - d).log(), "softplus": -(1 - d).log(), "log_d": d.log()}[name]
    torch.testing.assert_close(gail.reward_of(gail.policy_logit(batch, zero)), expected)


def test_state_only_g_ignores_the_action():
    airl, steps = built("airl", state_only=True), random_steps()
    rewards = [airl.learned_reward(Transitions(**vars(steps) | {"actions": sign * steps.actions})) for sign in (1, -1)]
    np.testing.assert_array_equal(*rewards)
    assert rewards[0].std() > 0


@pytest.mark.parametrize(("env", "bootstraps"), [("pendulum", True), ("cartpole", False)])
def test_time_limits_bootstrap_and_terminations_do_not(env, bootstraps):
    task, settings = task_of(f"env={env}"), replace(compose("train", []).rl, envs=2, rollout=256, gae_lambda=0.0)
    optimizer = PpoOptimizer(
        task, Actor.untrained(task, [8], "Tanh", 0), settings := by_rule(settings, task), 0, torch.device("cpu")
    )
    rollout, _ = optimizer.collect(np.random.default_rng(0))
    optimizer._fill_buffer(rollout, np.ones(512))
    beyond = optimizer.policy.predict_values(torch.tensor(rollout.transitions.next_obs)).detach().numpy().ravel()
    assert (rollout.truncated.any() and not rollout.transitions.terminated.any()) == bootstraps
    expected = 1 + settings.gamma * beyond * ~rollout.transitions.terminated
    np.testing.assert_allclose(optimizer.buffer.returns.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize(("algo", "steps"), [("gail", 30_000), ("airl", 30_000), ("rl", 30_000), ("bc", 500)])
def test_a_short_run_learns_cartpole(algo, steps):
    from_random = ["algo.clone_steps=0"] * (algo in ("gail", "airl"))
    assert result("train", f"algo={algo}", "env=cartpole", f"steps={steps}", *from_random)["normalized_score"] > 0.6


@pytest.mark.parametrize("reward", ["softplus", "log_d"])
@pytest.mark.parametrize("length", [10, 40])
def test_the_sign_of_the_reward_does_not_decide_when_to_stop(reward, length):
    """One demonstrator stops on purpose after 10 steps, and the other walks until the time limit."""
    stops = (np.arange(length) == 9) & (length == 10)
    arrays = {"observations": np.arange(length) / 40, "actions": stops.astype(int), "terminals": stops}
    np.savez("walk.npz", **arrays, timeouts=np.arange(length) == 39)
    trained = result(
        "train",
        "algo=gail",
        f"algo.reward={reward}",
        *CORRIDOR,
        "demos=walk.npz",
        "steps=25000",
        "rl.rollout=16",
        "algo.clone_steps=0",
    )
    assert trained["return_mean"] == pytest.approx(length, abs=3)


def test_sac_recomputes_rewards_whenever_it_draws_a_batch():
    task, settings = task_of("env=hopper"), replace(compose("train", ["rl=sac"]).rl, capacity=1000, warm_up=10**6)
    optimizer = SacOptimizer(
        task, Actor.untrained(task, [8], "ReLU", 0), settings := by_rule(settings, task), 0, torch.device("cpu")
    )
    for round_ in range(20):
        rollout, _ = optimizer.collect(np.random.default_rng(round_))
        optimizer.update(rollout, lambda steps, factor=round_: factor * steps.obs[:, 0])
    optimizer.absorbing = lambda steps: np.full(len(steps), -7.0)
    tail = settings.gamma / (1 - settings.gamma) * (-7 - 3 * settings.entropy)
    batch = optimizer.sample(500, None)
    assert len(optimizer.experience()) == 1000 and batch.dones.any()
    torch.testing.assert_close(batch.rewards, 19 * batch.observations[:, :1] + tail * batch.dones)


@pytest.mark.slow
def test_gail_runs_on_breakout_with_frames_as_bytes():
    small = (
        "env.horizon=20",
        "demo_episodes=2",
        "rl.envs=2",
        "rl.rollout=8",
        "algo.batch=8",
        "steps=16",
        "algo.clone_steps=0",
    )
    Path("two.jsonl").write_text("\n".join((BUNDLED / "breakout.jsonl").read_text().splitlines()[:2]))
    with mock.patch.object(PpoOptimizer, "update", autospec=True, side_effect=PpoOptimizer.update) as update:
        assert result("train", "algo=gail", "env=breakout", "demos=two.jsonl", *small)["steps"] == 16
    assert update.call_args.args[0].buffer.samples.observations.dtype == torch.uint8


@pytest.mark.slow
def test_the_same_seed_gives_the_same_result():
    overrides = (
        "train",
        "algo=airl",
        "env=halfcheetah",
        "steps=2048",
        "algo.clone_steps=25",
        "rl.decay_steps=1000",
        "rl.rollout=32",
    )
    runs = [result(*overrides, f"run={name}", f"seed={seed}") for name, seed in (("a", 1), ("b", 1), ("c", 2))]
    policies = [Path(each["run"], "policy.safetensors").read_bytes() for each in runs]
    assert policies[0] == policies[1] != policies[2]
    assert [row["eval_return"] for row in rows_of("a")] == [row["eval_return"] for row in rows_of("b")]


def test_the_true_reward_plays_no_part_in_imitation():
    result("demos", "env=pendulum", "demo_episodes=3", "out=with.npz")
    with np.load("with.npz") as arrays:
        np.savez("without.npz", **{name: array for name, array in arrays.items() if name != "rewards"})
    overrides = (
        "train",
        "algo=gail",
        "env=pendulum",
        "steps=2048",
        "algo.clone_steps=25",
        "rl.decay_steps=1000",
        "rl.rollout=32",
    )
    runs = [result(*overrides, f"demos={name}.npz", f"run={name}") for name in ("with", "without")]
    assert Path("with/policy.safetensors").read_bytes() == Path("without/policy.safetensors").read_bytes()
    assert "normalized_score" in runs[0] and "normalized_score" not in runs[1]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["gail", "airl"])
@pytest.mark.parametrize(
    ("env", "demos", "goal"),
    [
        ("halfcheetah", None, 0.95),
        ("pendulum", None, 0.9),
        ("cartpole", None, 0.9),
        ("acrobot", None, 0.9),
        ("swimmer", None, 0.9),
        ("hopper", None, 0.9),
        ("pendulum", "public/sb2_pendulum.npz", 0.9),
        ("cartpole", "public/imitation_cartpole.npz", 0.9),
    ],
)
def test_default_runs_reach_the_demonstrator(algo, env, demos, goal):
    trained = result("train", f"algo={algo}", f"env={env}", *([f"demos={data(demos)}"] if demos else []))
    assert trained["normalized_score"] >= goal
    assert trained["imitation_gap"] < 0.3
