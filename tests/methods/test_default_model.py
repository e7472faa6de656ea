"""Rewards from rankings, through the commands: units, actions, endings, and the choice of model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, refusal, result, run
from demonstrators import TASKS, returns_of, save
from gymnasium.spaces import Box, Discrete

import rlx
from rlx.core.episodes import Episodes
from rlx.nets.basis import Basis

QUICK = ("mcmc.ess=300", "mcmc.rhat=1.1")
SLIDE = ("env=gym", "env.id=toy_envs:Slide-v0")


def test_claims_on_new_episodes_are_true_and_a_staller_is_bounded_below_the_expert():
    task = TASKS["goal_and_pit"]
    ranked, new = task.ranked(7), task.record(np.linspace(0, 1, 16).tolist(), 8)
    trained = result(
        "train", "algo=brex", "env=gym", f"env.id={task.env_id}", f"demos={save(Path('r.npz'), ranked)}", "run=a"
    )
    assert trained["heldout_accuracy"] > trained["length_accuracy"] and "steps" not in trained
    result("mcmc", "run=a", *QUICK)
    sets = [*([each] for each in new), task.record([1] * 10, 9), task.record([None] * 3, 9)]
    files = ",".join(str(save(Path(f"{row}.npz"), each, rewards=False)) for row, each in enumerate(sets))
    *rows, expert, staller = result("evaluate", "run=a", f"policies=[{files}]")["policies"]
    chances, better = np.array([row["prob_beats_demos"] for row in rows]), returns_of(new)[:, None] > returns_of(ranked)
    claimed = np.abs(chances - 0.5) > 0.45
    assert claimed.mean() > 0.3 and np.mean((chances > 0.5)[claimed] == better[claimed]) > 0.95
    assert staller["lower_bound"] < expert["lower_bound"]
    np.savez("blind.npz", **{name: array for name, array in np.load("0.npz").items() if name != "actions"})
    assert "reads actions" in refusal("evaluate", "run=a", "policies=[blind.npz]")


def test_units_and_a_constant_feature_change_no_probability():
    rng = np.random.default_rng(0)
    sums, policies = rng.normal(size=(12, 3)), 1.5 * rng.normal(size=(6, 3))
    sums, found = sums[np.argsort(sums @ [1, -0.5, 0])], []
    for units, constant in (([1, 1, 1], []), ([1e-6, 1e5, -3], [1e9])):
        ranked, judged = (np.hstack([each * units, np.tile(constant, (len(each), 1))]) for each in (sums, policies))
        folder = rlx.mcmc(algo="brex", features=ranked, ranking="order", mcmc={"ess": 4000, "rhat": 1.05})["run"]
        found.append([row["prob_beats_demos"] for row in rlx.evaluate(run=folder, policy_features=judged)["policies"]])
    np.testing.assert_allclose(*found, atol=0.03)
    assert np.ptp(found[0]) > 0.95


def write_noise(**arrays):
    """Sixteen episodes of ten steps, whose observations say nothing."""
    rng, ends = np.random.default_rng(0), np.arange(160) % 10 == 9
    plain = {"observations": rng.uniform(0, 1, (160, 2)), "actions": rng.uniform(-1, 1, (160, 1)), "timeouts": ends}
    np.savez("noise.npz", **plain | {"terminals": 0 * ends} | arrays)


@pytest.mark.parametrize("algo", ["brex", "trex"])
@pytest.mark.parametrize("cause", ["action", "ending"])
def test_a_reward_sees_what_only_actions_or_endings_show(algo, cause):
    actions, crashed = np.random.default_rng(1).uniform(-1, 1, (160, 1)), np.arange(160) % 20 == 9
    if cause == "action":
        write_noise(actions=actions, rewards=-(actions[:, 0] ** 2))
    else:
        write_noise(terminals=crashed, timeouts=np.roll(crashed, 10), rewards=-1.0 * crashed)
    trained = result("train", f"algo={algo}", *SLIDE, "demos=noise.npz", "run=a", *["steps=600"] * (algo == "trex"))
    assert trained["heldout_accuracy"] > 0.8 and trained["length_accuracy"] == 0.5
    if algo == "brex":
        result("mcmc", "run=a", *QUICK)
    reward, obs = rlx.load_reward("a"), np.random.default_rng(2).uniform(0, 1, (200, 2))
    calm = reward(obs, np.zeros((200, 1)), obs)
    worse = reward(obs, np.ones((200, 1)), obs) if cause == "action" else reward(obs, np.zeros((200, 1)), obs, True)
    assert np.mean(calm - worse) > 2 * calm.std()


def test_train_says_when_the_features_only_count_time():
    lengths = np.arange(4, 20)
    ends, rng = np.isin(np.arange(lengths.sum()), lengths.cumsum() - 1), np.random.default_rng(0)
    np.savez(
        "clock.npz",
        observations=rng.uniform(0, 1, (len(ends), 2)),
        terminals=ends,
        timeouts=0 * ends,
        rewards=1.0 + 0 * ends,
    )
    assert "no more about this ranking than the clock" in run("train", "algo=brex", *SLIDE, "demos=clock.npz").out


@pytest.mark.slow
def test_both_models_share_a_run_and_the_encoder_is_trained_when_it_is_needed():
    write_noise(rewards=np.repeat(np.arange(16.0), 10))
    keys = ("algo=brex", *SLIDE, "demos=noise.npz")
    folder = Path(result("train", *keys)["run"])
    first = result("mcmc", *keys, *QUICK)["posterior"]
    assert not (folder / "encoder.safetensors").exists()
    before = result("evaluate", *keys, "episodes=2")
    second = result("mcmc", *keys, *QUICK, "algo.beta=2", "steps=32")["posterior"]
    papers = rlx.load_posterior(folder, second).weights
    assert papers.shape[2] == 64 and np.allclose(np.linalg.norm(papers, axis=2), 1, atol=1e-4)
    assert result("evaluate", *keys, *QUICK, "episodes=2") == before and before["posterior"] == first
    assert result("evaluate", *keys, *QUICK, "algo.beta=2", "episodes=2")["posterior"] == second
    assert result("mcmc", f"run={folder}", *QUICK)["posterior"] == first


def test_keys_that_only_the_papers_model_reads_choose_it():
    write_noise(rewards=np.repeat(np.arange(16.0), 10))
    assert result("train", "algo=brex", *SLIDE, "demos=noise.npz", "pretrain=ranking", "steps=32", "run=a")["beta"] == 1
    result("mcmc", "run=a", *QUICK)
    assert rlx.load_posterior("a").worths is None
    assert "paper's model" in refusal("mcmc", "run=a", "algo.beta=null", "mcmc.sampler=walk")


def test_a_run_of_format_1_takes_the_default_model_and_keeps_its_posterior():
    shutil.copytree(TESTS / "fixtures/format_1", ".", dirs_exist_ok=True)
    (old,) = Path("brex").glob("mcmc/*/posterior.npz")
    before = result("evaluate", "run=brex", "episodes=1")["policies"]
    assert rlx.load_posterior("brex", result("mcmc", "run=brex", "algo.beta=null", *QUICK)["posterior"]).worths
    assert result("evaluate", f"posterior={old}", "episodes=1")["policies"] == before


def test_the_papers_model_says_when_the_data_move_nothing():
    Path("tiny.csv").write_text("x,y\n1e-6,0\n2e-6,1e-6\n4e-6,1e-6\n")
    keys = ("mcmc", "algo=brex", "features=tiny.csv", "ranking=order", *QUICK)
    assert "move nothing" in run(*keys, "algo.beta=1").err and "move nothing" not in run(*keys, "algo.beta=1e6").err


def test_very_many_inputs_stay_within_the_limit_on_features():
    obs = np.random.default_rng(0).uniform(size=(30, 5000)).astype(np.float32)
    episodes = Episodes(obs, None, np.arange(0, 31, 10), np.ones(3, bool), None)
    basis = Basis.fit(episodes, Box(0, 1, (5000,)), Discrete(2), None, np.random.default_rng(0))
    assert 0 < basis(episodes.transitions(np.arange(30))).shape[1] <= 1024
