"""Rewards that are optimised afresh: `reward=`, T-REX, D-REX, and their comparison with the true reward."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import built, refusal, result, rows_of, task_of
from hypothesis import given
from hypothesis import strategies as st

import rlx
from rlx.config.job import compose
from rlx.core.episodes import Transitions
from rlx.envs.rollouts import NoopPolicy
from rlx.evaluation.epic import epic_distance
from rlx.methods.drex import rank_by_noise
from rlx.nets.parts import sparsity_loss

SLIDE = ("env=gym", "env.id=toy_envs:Slide-v0")
QUICK = ("mcmc.ess=400", "mcmc.rhat=1.1")
SHORT = ("steps=8192", "rl.envs=16", "rl.rollout=32", "rl.gamma=0.5", "rl.lr=0.01", "algo.clone_steps=100")
RANKED = (*SLIDE, "demos=slow.npz", "steps=600", "algo.ensemble=2")


def write_slides(path, speeds, rewards=lambda actions: actions):
    """Episodes of 20 steps, each around one speed."""
    rng = np.random.default_rng(0)
    actions = np.repeat(speeds, 20).reshape(-1, 20) + rng.normal(0, 0.1, (len(speeds), 20))
    obs = np.stack([np.pad(actions[:, :-1], [(0, 0), (1, 0)]), rng.normal(size=actions.shape)], axis=2)
    ends = np.arange(actions.size) % 20 == 19
    arrays = {"observations": obs.reshape(-1, 2), "actions": actions.reshape(-1, 1), "timeouts": ends}
    np.savez(path, **arrays, terminals=0 * ends, rewards=rewards(actions).ravel())


@pytest.mark.parametrize("algo", ["trex", "brex"])
@pytest.mark.slow
def test_a_policy_beats_the_best_ranked_episode_even_under_other_dynamics(algo):
    write_slides("slow.npz", np.linspace(-0.3, 0.3, 8))
    result("train", f"algo={algo}", *RANKED, "run=ranked")
    if algo == "brex":
        result("mcmc", "run=ranked", *QUICK)
    trained = result("train", "algo=rl", *SLIDE, "reward=ranked", *SHORT)
    assert trained["return_mean"] > 2.5 * trained["best_demo_return"] > 12
    reversed_gear = result("train", "algo=rl", *SLIDE, "env.kwargs.gear=-1", "reward=ranked", *SHORT)
    assert reversed_gear["return_mean"] > 12 and "normalized_score" not in reversed_gear
    rows = rows_of(reversed_gear["run"])  # the first run's curve is flat at the top from its start
    assert np.corrcoef([[row["eval_return"], row["eval_learned_return"]] for row in rows], rowvar=False)[0, 1] > 0.9
    evaluated = result("evaluate", "algo=rl", *SLIDE, "reward=ranked", *SHORT[1:], "episodes=3")
    own, *others = evaluated["policies"]
    field = "lower_bound" if algo == "brex" else "learned_return"
    assert own["name"] == trained["run"] and own[field] > max(row[field] for row in others)
    assert evaluated["return_correlation"] > 0.95


@pytest.mark.parametrize("algo", ["trex", "brex"])
@pytest.mark.slow
def test_the_fall_that_ends_the_better_runs_is_not_rewarded(algo):
    """The second value says that it lies fallen, as the better episodes do after their run. The worst only stand."""
    runs, time = np.array([0, 0, 0, 10, 20, 30, 40, 50])[:, None], np.arange(300)
    obs = np.stack([time < runs, (time >= runs) & (runs > 0)], axis=2).reshape(-1, 2).astype(np.float32)
    ends = np.arange(len(obs)) % 300 == 299
    np.savez("falls.npz", observations=obs, rewards=obs[:, 0], timeouts=ends, terminals=0 * ends)
    result("train", f"algo={algo}", *SLIDE, "env.horizon=300", "demos=falls.npz", "algo.ensemble=1", "run=falls")
    if algo == "brex":
        result("mcmc", "run=falls", *QUICK)
    reward = rlx.load_reward("falls")
    stand, run, lie = (reward(np.float32(state), np.zeros(1), np.float32(state)) for state in ([0, 0], [1, 0], [0, 1]))
    assert run - stand > 3 * abs(lie - stand)


def test_only_the_order_of_episodes_is_read_and_the_policy_never_sees_the_true_reward():
    policies = []
    for name, rewards, pay in (("a", lambda a: a, 1), ("b", lambda a: np.exp(a.mean(1, keepdims=True)) + 0 * a, -5)):
        write_slides("slow.npz", np.linspace(-0.3, 0.3, 4), rewards)
        result("train", "algo=trex", *RANKED, "steps=32", f"run={name}")
        result("train", "algo=rl", *SLIDE, f"env.kwargs.pay={pay}", f"reward={name}", *SHORT, "steps=1", f"run={name}2")
        policies.append(Path(f"{name}2/policy.safetensors").read_bytes())
    assert policies[0] == policies[1]


def test_drex_beats_a_demonstrator_that_has_no_ranking():
    write_slides("slow.npz", [0.4] * 4, rewards=np.ones_like)  # its return is 8, which the file does not say
    result("train", "algo=drex", *RANKED, "algo.clone_steps=300", "algo.noise_episodes=6", "run=drex")
    assert result("train", "algo=rl", *SLIDE, "reward=drex", *SHORT)["return_mean"] > 1.2 * 8


def test_less_noise_is_ranked_above_more():
    task, settings = (
        task_of(*SLIDE),
        replace(compose("train", ["algo=drex"]).method.settings, noise_levels=4, noise_gap=0.5),
    )
    episodes, pairs = rank_by_noise(NoopPolicy(task.action_space), task, settings, seed=0)
    assert not episodes.actions.any()  # what the clone chose, which leaves the noise to be read from the states
    moved = (episodes.observations[:, 0] != 0).reshape(4, -1).mean(axis=1)
    np.testing.assert_allclose(moved, [0, 0.25, 0.5, 0.75], atol=0.2)
    assert {tuple(pair) for pair in pairs // 2} == {(0, 2), (0, 3), (1, 3)}


@pytest.mark.parametrize(("lengths", "sign"), [(range(5, 40, 5), 1), (range(35, 0, -5), -1)])
def test_trex_rewards_lasting_only_if_better_episodes_last_longer(lengths, sign):
    obs = np.concatenate([np.arange(length) / 40 for length in lengths])[:, None]
    ends = np.isin(np.arange(len(obs)), np.cumsum(lengths) - 1)
    np.savez("walks.npz", observations=obs, actions=ends.astype(int), terminals=ends)
    result(
        "train",
        "algo=trex",
        "env=gym",
        "env.id=toy_envs:Corridor-v0",
        "demos=walks.npz",
        "ranking=order",
        "steps=64",
        "run=trex",
    )
    reward = rlx.load_reward("trex")
    assert np.mean([sign * reward(each, 0, each) >= -1e-6 for each in np.float32(obs)]) > 0.97


@torch.no_grad()
def test_airls_reward_is_the_mean_of_its_past_and_survives_saving():
    airl, obs, actions = built("airl", state_only=True), np.float32([[1, 0, 2]]), np.float32([[0.5]])
    expected = []
    for step, offset in ((1024, 1.0), (2048, np.nan), (4096, -3.0)):
        for parameter in airl.g.parameters():
            parameter.normal_()
        expected.append(airl.g(*airl.discriminator.encode_step(obs, actions)).item() + offset)
        airl.end_round(step, mock.Mock(matters=False, worst=-2.0, **{"logits.return_value": (0, offset)}))
    loaded = built("airl", state_only=True)
    loaded.restore({name: value.numpy() for name, value in airl.discriminator.state_dict().items()})
    assert loaded.learned_reward(Transitions(obs, actions, obs, np.zeros(1, bool)))[0] == pytest.approx(
        np.nanmean(expected), rel=1e-5
    )


def test_the_sparsity_of_a_linear_reward_is_its_l1_norm():
    weights = torch.tensor([3.0, -4.0, 0.0])
    assert sparsity_loss(lambda x: x @ weights, torch.randn(50, 3)).item() == pytest.approx(7, abs=1e-3)


def of_steps(formula):
    return lambda steps: formula(steps.obs, steps.actions, steps.next_obs)


@given(st.integers(0, 1000), st.floats(0.1, 50), st.floats(0.5, 1))
def test_epic_ignores_shaping_scale_and_constants(seed, scale, gamma):
    rng = np.random.default_rng(seed)
    table, potential = rng.normal(size=(5, 3, 5)), 10 * rng.normal(size=5)
    steps = Transitions(*(rng.integers(count, size=500) for count in (5, 3, 5, 1)))

    def distance(other):
        return epic_distance(of_steps(lambda s, a, n: table[s, a, n]), of_steps(other), steps, gamma, rng)

    assert distance(lambda s, a, n: scale * table[s, a, n] + gamma * potential[n] - potential[s] + 7) < 1e-6
    assert distance(lambda s, a, n: -table[s, a, n]) == pytest.approx(1)
    assert distance(lambda s, a, n: 0.0 * s + 3) is None


def test_epic_of_independent_state_rewards_is_the_root_of_a_half():
    obs = np.random.default_rng(0).normal(size=(2, 5000, 2))
    steps, rng = Transitions(obs[0], obs[0], obs[1], obs[0]), np.random.default_rng(1)
    found = epic_distance(lambda each: each.obs[:, 0], lambda each: each.obs[:, 1], steps, 0.9, rng)
    assert found == pytest.approx(0.5**0.5, abs=0.04)


@pytest.mark.slow
def test_the_maze_reward_moves_to_the_other_maze_and_is_drawn():
    result("train", "algo=airl", "env=pointmaze_left", "steps=16384", "run=maze")
    evaluated = result("evaluate", "run=maze", "episodes=2")
    assert evaluated["epic_distance"] < 0.45 and Path(evaluated["plot"]).read_bytes().startswith(b"\x89PNG")
    overrides = ("train", "algo=rl", "env=pointmaze_right", "reward=maze", "steps=1")
    trained = result(*overrides)
    assert "normalized_score" not in trained and result(*overrides) == trained
    assert "3 values per observation" in refusal("train", "algo=rl", "env=hopper", "reward=maze")
    assert "has no posterior" in refusal(*overrides, "reward_estimate=map")
    shutil.move("maze", "elsewhere")
    assert "learned_return" not in result("evaluate", f"run={trained['run']}", "episodes=1")["policies"][0]
    assert "learned_return" in result("evaluate", f"run={trained['run']}", "reward=elsewhere")["policies"][0]
    shutil.move("elsewhere", "maze")
    result("train", "run=maze", "steps=18000")
    assert "maze has changed" in refusal(*overrides)


def test_what_is_no_reward_is_refused():
    result("train", "algo=gail", "env=cartpole", "steps=0", "run=gail")
    assert "GAIL's discriminator" in refusal("train", "algo=rl", "env=cartpole", "reward=gail")
    assert "not a run folder" in refusal("train", "algo=rl", "env=cartpole", "reward=nowhere")
    assert "algo=rl" in refusal("train", "algo=gail", "env=cartpole", "reward=gail")
    result("train", "algo=trex", "env=halfcheetah", "steps=0", "run=trex")
    assert "observes other things" in refusal("train", "algo=rl", "env=walker2d", "reward=trex")
    assert "reward=trex" in refusal("export", "run=trex")
    assert not Path("outputs").exists()


@pytest.mark.slow
def test_seeds_pair_up_with_their_own_reward_and_each_posterior_gets_its_own_run():
    grid = ("env=gridworld", "env.size=3")
    for seed in (0, 1):
        result("mcmc", "algo=brex", *grid, f"seed={seed}", *QUICK, f"run=rex/seed_{seed}")
    overrides = ("train", "algo=rl", *grid, "steps=1")
    runs = [
        Path(result(*overrides, f"seed={s}", f"reward={path}")["run"]) for s, path in ((0, "rex"), (1, "rex/seed_1"))
    ]
    assert runs[0].parent == runs[1].parent
    Path("more.csv").write_text("better,worse\n0,1\n")
    second = result("mcmc", "run=rex/seed_0", "preferences=more.csv", *QUICK)["posterior"]
    assert Path(result(*overrides, "reward=rex")["run"]) == runs[0]
    assert "Choose one" in refusal(*overrides, "reward=rex", "reward_estimate=map")
    other = result(*overrides, "reward=rex", f"posterior={second}")["run"]
    digests = [json.loads(Path(each, "manifest.json").read_text())["inputs"]["posterior"] for each in (runs[0], other)]
    assert digests[0] != digests[1]
    assert result("evaluate", f"run={runs[0]}", f"posterior={second}")["posterior"] == second


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["trex", "brex"])
def test_default_runs_beat_the_best_halfcheetah_demonstration(algo):
    result("train", f"algo={algo}", "env=halfcheetah", "run=ranked")
    if algo == "brex":
        result("mcmc", "run=ranked")
    trained = result("train", "algo=rl", "env=halfcheetah", "reward=ranked")
    assert trained["return_mean"] > 1.5 * trained["best_demo_return"]


@pytest.mark.slow
def test_default_runs_transfer_the_maze_reward():
    result("train", "algo=airl", "env=pointmaze_left", "run=maze")
    moved, true = (result("train", "algo=rl", "env=pointmaze_right", *overrides) for overrides in (["reward=maze"], []))
    assert moved["return_mean"] > 1.1 * true["return_mean"]


@pytest.mark.parametrize("optimizer", ["ppo", "sac"])
@pytest.mark.slow
def test_a_cautious_policy_learns_and_resumes_to_the_same_result(optimizer):
    write_slides("slow.npz", np.linspace(-0.3, 0.3, 8))
    result("train", "algo=brex", *SLIDE, "demos=slow.npz", "run=ranked")
    result("mcmc", "run=ranked", *QUICK)
    own = ("rl.rollout=16", "rl.lr=0.01") if optimizer == "ppo" else ("rl.warm_up=64", "rl.updates_per_step=0.25")
    keys = ("train", "algo=rl", *SLIDE, "reward=ranked", f"rl={optimizer}", *own, "rl.gamma=0.5", "algo.clone_steps=0")
    whole = result(*keys, "steps=2048", "run=whole")
    assert whole["return_mean"] > 1.3 * whole["best_demo_return"] and np.isfinite(whole["lower_bound"])
    for steps in (1024, 2048):
        result(*keys, f"steps={steps}", "run=parts")
    assert Path("parts/policy.safetensors").read_bytes() == Path("whole/policy.safetensors").read_bytes()


def test_a_constant_reward_teaches_lasting_whatever_the_true_one_says():
    keys = ("env=gym", "env.id=toy_envs:Corridor-v0", "env.wrappers=[toy_envs:Paid(pay=-1)]", "steps=8192")
    trained = result("train", "algo=rl", *keys, "rl.rollout=16", "reward=constant")
    assert trained["return_mean"] == -40
    assert result("evaluate", f"run={trained['run']}", "episodes=1")["policies"][0]["length_mean"] == 40
