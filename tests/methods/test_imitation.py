"""GAIL, AIRL and cloning on a user's own task."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import refusal, result, rows_of, task_of
from demonstrators import TASKS, returns_of, save
from scipy.stats import spearmanr
from toy_envs import OtherUnits

import rlx
from rlx.data.feature_sums import feature_sums
from rlx.data.load import load_demonstrations
from rlx.evaluation.gap import Gap

QUICK = ("algo.clone_steps=200", "rl.envs=8", "rl.rollout=32")


def test_other_units_give_the_same_policy():
    episodes = TASKS["pendulum"].record([1] * 3, 0)
    factors = {"observations": OtherUnits.SEEN, "next_observations": OtherUnits.SEEN, "actions": OtherUnits.ACTED}
    scaled = [{name: values * factors.get(name, True) for name, values in each.items()} for each in episodes]
    overrides = ("train", "algo=airl", "env=pendulum", "steps=1500", "rl.decay_steps=5000", *QUICK)
    plain = result(*overrides, f"demos={save(Path('plain.npz'), episodes)}")
    other = result(*overrides, f"demos={save(Path('other.npz'), scaled)}", "env.wrappers=[toy_envs:OtherUnits]")
    assert other["return_mean"] == pytest.approx(plain["return_mean"], rel=0.01)
    assert other["imitation_gap"] == pytest.approx(plain["imitation_gap"], abs=0.02)


@pytest.mark.parametrize("side", [0, 1])
def test_a_good_ending_is_told_from_a_bad_one(side):
    """The reward reads no action, and the demonstrations hold none, so only the last state can teach this."""
    times = np.tile(np.arange(4) / 4, 5)
    arrays = {"observations": np.c_[times, 0 * times], "terminals": times == 0.75, "timeouts": times < 0}
    np.savez("doors.npz", **arrays, next_observations=np.c_[times + 0.25, (2 * side - 1) * (times == 0.75)])
    overrides = ("algo=airl", "algo.state_only=true", "algo.temperature=0", "env=gym", "env.id=toy_envs:Doors-v0")
    trained = result("train", *overrides, "demos=doors.npz", "steps=5000", *QUICK[1:])
    assert trained["return_mean"] == 2 * side - 1
    ending = [rlx.load_reward(trained["run"])([0.75, 0], 0, [1, end], True) for end in (-1, 1)]
    assert ending[side] > ending[1 - side] + 1


@pytest.mark.parametrize("name", ["goal_and_pit", "cart_pole", "pendulum"])
def test_the_gap_follows_the_true_return_without_reading_it(name):
    scripted, task = TASKS[name], task_of("env=gym", f"env.id='{TASKS[name].env_id}'")

    def recorded(skill, seed, count=20):
        episodes = scripted.record([skill] * count, seed)
        return load_demonstrations(save(Path("x.npz"), episodes, rewards=False), task).episodes, returns_of(episodes)

    gap, levels = (
        Gap(task, recorded(1, 0)[0], recorded(0, 1, 30)[0]),
        [recorded(s, 2) for s in np.linspace(0, 1, 6) ** 0.5],
    )
    gaps = [gap.of_sums(feature_sums(gap.phi, episodes, 1)) for episodes, _ in levels]
    assert gaps[0] == pytest.approx(1, abs=0.25) and gaps[-1] < 0.15
    assert spearmanr(gaps, [returns.mean() for _, returns in levels]).statistic < -0.8


def test_a_run_stops_by_itself_and_can_then_be_given_a_budget():
    overrides = ("train", "algo=gail", "env=cartpole", "env.horizon=60", "rl.decay_steps=20000", *QUICK)
    save(
        Path("short.npz"),
        [
            {k: v[:60] for k, v in each.items()} | {"timeouts": np.arange(60) == 59}
            for each in TASKS["cart_pole"].record([1] * 20, 0)
        ],
    )
    stopped = result(*overrides, "demos=short.npz")
    rows, run = rows_of(stopped["run"]), Path(stopped["run"])
    assert "stopped falling" in stopped["stopped"] and stopped["steps"] < 20_000 and stopped["return_mean"] == 60
    gaps = {row["step"]: row["imitation_gap"] for row in rows}
    assert gaps[stopped["kept_step"]] <= np.median([*gaps.values()]) + 0.05
    kept = run / f"checkpoints/policy_{stopped['kept_step']:012d}.safetensors"
    assert kept.read_bytes() == (run / "policy.safetensors").read_bytes()
    assert result(*overrides, "demos=short.npz") == stopped
    longer = result(*overrides, "demos=short.npz", f"steps={stopped['steps'] + 512}")
    assert longer["steps"] == stopped["steps"] + 512 and "stopped" not in longer


def test_no_cloning_starts_at_random_and_typed_settings_beat_the_rules():
    overrides = ("train", "algo=gail", "env=pendulum", "steps=1", "rl.gamma=0.9")
    cloned, fresh = result(*overrides, "algo.clone_steps=300"), result(*overrides, "algo.clone_steps=0")
    assert cloned["normalized_score"] > 0.5 > fresh["normalized_score"]
    derived = json.loads(Path(fresh["run"], "manifest.json").read_text())["derived"]
    assert "gamma" not in derived and fresh["steps"] == derived["envs"] * derived["rollout"]


@pytest.mark.parametrize("name", ["pendulum", "cart_pole"])
def test_a_clone_needs_no_simulator(name):
    demos, env = save(Path("demos.npz"), TASKS[name].record([1] * 8, 0)), f"env.id={TASKS[name].env_id}"
    trained = result("train", "algo=bc", f"demos={demos}", "steps=1000")
    assert "return_mean" not in trained and result("evaluate", "algo=bc", f"demos={demos}")["run"] == trained["run"]
    clone, random = result("evaluate", "env=gym", env, f"policies=[{trained['run']},random]")["policies"]
    assert clone["return_mean"] > random["return_mean"] + 200
    assert "Give env=" in refusal("train", "algo=gail", f"demos={demos}")


@pytest.mark.parametrize("algo", ["brex", "trex"])
def test_recordings_are_judged_with_no_simulator(algo):
    task = TASKS["pendulum"]
    for name, episodes in (
        ("ranked", task.ranked(0, 10)),
        ("good", task.record([0.8] * 5, 1)),
        ("bad", task.record([0] * 5, 2)),
    ):
        save(Path(f"{name}.npz"), episodes, rewards=name == "ranked")
    run = result("train", f"algo={algo}", "demos=ranked.npz", *["steps=300"] * (algo == "trex"))["run"]
    Path("ranked.npz").unlink()
    if algo == "brex":
        result("mcmc", f"run={run}", "mcmc.ess=200", "mcmc.rhat=1.2")
    good, bad = result("evaluate", f"run={run}", "policies=[good.npz,bad.npz]")["policies"]
    key = "mean" if algo == "brex" else "learned_return"
    assert good[key] > bad[key]
    assert len(result("evaluate", f"run={run}")["policies"]) == 10
    assert "Give env=" in refusal("evaluate", f"run={run}", "policies=[random]")


def test_rules_give_a_body_that_can_fall_a_longer_view_and_budget():
    def derived(env):
        run = result("train", "algo=gail", f"env={env}", "steps=0", "demo_episodes=1")["run"]
        return json.loads(Path(run, "manifest.json").read_text())["derived"]

    walker, cheetah = derived("walker2d"), derived("halfcheetah")
    assert walker["gamma"] > cheetah["gamma"] and walker["decay_steps"] == 2 * cheetah["decay_steps"]


def test_a_clone_is_measured_against_the_endings_that_the_file_holds():
    episodes = TASKS["docking"].record([1] * 6, 0)
    one_flag = [
        {"dones" if k == "terminals" else k: v for k, v in each.items() if k != "timeouts"} for each in episodes
    ]
    overrides = ("train", "algo=bc", "env=gym", "env.id=control_tasks:Docking-v0", "steps=50")
    files = save(Path("both.npz"), episodes), save(Path("one.npz"), one_flag)
    assert len({result(*overrides, f"demos={file}")["imitation_gap"] for file in files}) == 1


def test_demonstrations_that_are_worse_than_random_give_no_scale():
    result("demos", "env=cartpole", "policy=noop", "episodes=6", "out=poor.npz")
    trained = result("train", "algo=rl", "env=cartpole", "demos=poor.npz", "steps=1")
    assert trained["demo_return"] < trained["random_return"] and "normalized_score" not in trained
