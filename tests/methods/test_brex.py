import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import data, refusal, result, rows_of, run, start, task_of
from hypothesis import given
from hypothesis import strategies as st

import rlx
from rlx.config.job import compose
from rlx.core.episodes import Episodes, offsets_of
from rlx.data.feature_sums import FeatureWatcher, feature_sums, of_states
from rlx.data.load import load_demonstrations
from rlx.data.sources import BUNDLED
from rlx.envs.task import Outcome
from rlx.methods.ranking.snippets import draw_snippet_pairs
from rlx.nets.encoder import Encoder
from rlx.nets.ensemble import Ensemble
from rlx.store.tensors import load_state

FEATURES = "name,x,y,z\nbad,1,0,0\nfair,2,1,0\ngood,3,3,0\n"
OWN = ("algo=brex", "features=f.csv", "ranking=order", "run=mine", "algo.beta=5", "mcmc.ess=2000")


def weights_of(sampled):
    with np.load(sampled["posterior"]) as posterior:
        return posterior["weights"]


def test_own_features_need_no_torch_and_meet_the_stopping_rule():
    Path("f.csv").write_text(FEATURES)
    check = (
        "import atexit, sys; atexit.register(lambda: print({'torch', 'gymnasium'} & set(sys.modules), file=sys.stderr))"
    )
    out, err = start(
        "mcmc", "algo=brex", "features=f.csv", "ranking=order", "algo.beta=1", "json=true", prelude=check
    ).communicate()
    sampled = json.loads(out)
    assert err.splitlines()[-1] == "set()"
    assert sampled["ess_min"] >= 10_000 and sampled["rhat_max"] < 1.01 and "order" in sampled["evidence"]
    assert weights_of(sampled).shape[::2] == (128, 3)


def test_bounds_suspects_and_ranking_a_policy_last():
    Path("f.csv").write_text(FEATURES)
    Path("p.csv").write_text("name,Z,x,y\nsound,0,4,5\ngamble,3,3.2,3.2\nhuge,0,60,60\nweak,0,1,1\n")
    first = result("mcmc", *OWN)
    rows = result("evaluate", "run=mine", "policy_features=p.csv", "delta=0.1")["policies"]
    assert [(row["name"], row["suspect"]) for row in rows] == [
        ("sound", False),
        ("gamble", True),
        ("huge", True),
        ("weak", False),
    ]
    assert "chance" in rows[1]["reason"] and "times as large" in rows[2]["reason"]
    returns, best = weights_of(first) @ [3.2, 3.2, 3], weights_of(first) @ [3, 3, 0]
    assert rows[1]["mean"] == pytest.approx(returns.mean(), abs=1e-4)
    assert rows[1]["lower_bound"] == pytest.approx(np.quantile(returns, 0.1), abs=0.01)
    assert rows[1]["prob_beats_best_demo"] == pytest.approx((returns > best).mean(), abs=1e-3)
    assert 0 < rows[1]["bound_error"] < 0.1 * returns.std()

    Path("extra.csv").write_text("better,worse\nfair,bad\n2,1\nGood,gamble\nfair,gamble\n")
    second = result("mcmc", *OWN, "preferences=extra.csv")
    assert second["posterior"] != first["posterior"] and Path(first["posterior"]).exists()
    assert "2 posteriors" in refusal("evaluate", "run=mine")
    again = result("evaluate", *OWN, "preferences=extra.csv", "policy_features=p.csv")
    assert again["posterior"] == second["posterior"] and not again["policies"][1]["suspect"]
    assert result("evaluate", f"posterior={first['posterior']}")["posterior"] == first["posterior"]
    assert "rlx mcmc" in refusal("evaluate", *OWN, "algo.beta=7")


@pytest.mark.parametrize(
    "overrides", [("mcmc.sampler=walk", "mcmc.walk_length=6000"), ("mcmc.max_seconds=0.001",)], ids=["walk", "budget"]
)
def test_unconverged_draws_give_no_bound(overrides):
    Path("f.csv").write_text(FEATURES)
    assert "NOT CONVERGED" in run("mcmc", *OWN, *overrides).out
    evaluated = result("evaluate", "run=mine")
    assert not evaluated["converged"] and all(row["lower_bound"] is None for row in evaluated["policies"])


def test_a_larger_budget_goes_on():
    Path("f.csv").write_text(FEATURES)
    assert not result("mcmc", *OWN, "mcmc.max_seconds=0.001")["converged"]
    assert result("mcmc", *OWN)["converged"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("better,worse\n1,3\n", "line 2, column worse: '3' is neither a row number from 0 to 2"),
        ("better,worse\n1,0\ngoood,0\n", "Did you mean good?"),
        ("better,worse\n1,fair\n", "prefers fair to itself"),
        ("better,worse\n1,\n", "line 2, column worse is empty"),
        ("a,b\n1,0\n", "better,worse"),
        ("better,worse\n", "no rows"),
    ],
)
def test_bad_preferences_are_named(text, expected):
    Path("f.csv").write_text(FEATURES)
    Path("p.csv").write_text(text)
    assert expected in refusal("mcmc", *OWN, "preferences=p.csv")


def test_changed_features_are_detected():
    Path("f.csv").write_text(FEATURES)
    result("mcmc", *OWN)
    Path("f.csv").write_text(FEATURES + "best,5,5,5\n")
    assert "f.csv has changed" in refusal("mcmc", *OWN)


@given(st.lists(st.integers(1, 120), min_size=2, max_size=5), st.integers(0, 99))
def test_snippets_stay_in_their_episodes_and_the_better_starts_no_earlier(lengths, seed):
    episodes = Episodes(np.zeros((sum(lengths), 1)), None, offsets_of(lengths), np.zeros(len(lengths), bool), None)
    drawn = draw_snippet_pairs(episodes, np.array([[1, 0]]), PRETRAIN_WHOLE, np.random.default_rng(seed))
    np.testing.assert_array_equal(episodes.episode_of(drawn.rows), 1 - drawn.snippet % 2)
    better, worse = (drawn.rows[drawn.snippet == side] for side in (0, 1))
    assert len(better) == len(worse) and better[0] - lengths[0] >= worse[0]


PRETRAIN_WHOLE = compose("train", ["pretrain=paper"]).pretrain


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.floats(0.1, 1))
def test_feature_sums_are_discounted_sums(lengths, gamma):
    frames = np.random.default_rng(0).integers(2, size=(sum(lengths), 1, 1, 1)).astype(float)
    episodes, watcher = (
        Episodes(frames, None, offsets_of(lengths), np.zeros(len(lengths), bool), None),
        FeatureWatcher(of_states(phi), gamma),
    )
    parts = np.split(frames, np.cumsum(lengths)[:-1])
    expected = [sum(gamma**t * phi(frame[None])[0] for t, frame in enumerate(part)) for part in parts]
    np.testing.assert_allclose(feature_sums(of_states(phi), episodes, gamma), expected)
    for number, frame in zip(episodes.episode_of(np.arange(len(frames))), frames, strict=True):
        watcher(np.array([number]), np.array(frame[None]), np.zeros(1), Outcome(frame[None], *np.zeros((3, 1), bool)))
    np.testing.assert_allclose(watcher.measured()["episode_features"], expected)
    np.testing.assert_allclose(watcher.measured()["features"], np.mean(expected, axis=0))


def phi(obs):
    return obs.reshape(len(obs), 1) + np.array([0, 2])


@pytest.mark.slow
def test_vector_pipeline_ranks_new_episodes_and_detects_a_stale_cache():
    result("train", "algo=rl", "env=pendulum", "steps=50000", "run=teacher")
    for name, seed in (("ranked", 0), ("held_out", 1)):
        result("demos", "policy=teacher", "checkpoints=12", "episodes=2", f"seed={seed}", f"out={name}.npz")
    overrides = ("algo=brex", "env=pendulum", "demos=ranked.npz", "steps=1500", "algo.beta=1", "run=rex")
    assert result("train", *overrides)["ranking"] == "by return"
    first, last = rows_of("rex")[0], rows_of("rex")[-1]
    assert all(last[f"pretrain/{name}"] < first[f"pretrain/{name}"] for name in ("vae", "ranking"))
    assert {"pretrain/temporal", "pretrain/inverse", "pretrain/forward"} <= set(last)
    result("mcmc", "run=rex", "mcmc.ess=1000")
    held_out = load_demonstrations(Path("held_out.npz"), None)
    learned = feature_sums(of_states(Ensemble.load(Path("rex/encoder.safetensors")).features), held_out.episodes, 1)
    assert np.corrcoef(learned @ rlx.load_posterior("rex").mean, held_out.returns)[0, 1] > 0.9
    teacher, random = result("evaluate", "run=rex", "policies=[teacher,random]")["policies"]
    assert teacher["lower_bound"] > random["mean"]

    cache = Path("rex/features/demonstrations.safetensors")
    whole = cache.read_bytes()
    cache.write_bytes(whole[:-9] + bytes(9))
    assert "damaged. Make it again with: rlx train run=rex" in refusal("mcmc", "run=rex")
    result("train", "run=rex", "steps=1500")
    assert cache.read_bytes() == whole
    shutil.copy(cache, "old")
    result("train", *overrides, "steps=1600")
    assert "other features" in refusal("evaluate", "run=rex")
    shutil.copy("old", cache)
    assert "stale" in refusal("mcmc", "run=rex")


def test_the_encoder_cannot_see_the_score():
    task = task_of("env=beamrider")
    encoder = Encoder(task.observation_space, 8, task.mask)
    Ensemble([encoder]).save(Path("encoder.safetensors"))
    obs = np.random.default_rng(0).integers(256, size=(1, 4, 84, 84), dtype=np.uint8).repeat(3, axis=0)
    obs[1, :, :16] = obs[1, :, 73:] = obs[2, :, 16] = 255
    plain, scored, played = torch.tensor(Ensemble.load(Path("encoder.safetensors")).features(obs))
    torch.testing.assert_close(plain, scored, atol=1e-7, rtol=0)
    assert (plain - played).abs().max() > 1e-5


@pytest.mark.slow
def test_breakout_from_pixels_to_a_caught_noop():
    lines = (BUNDLED / "breakout.jsonl").read_text().splitlines()
    Path("few.jsonl").write_text("\n".join(lines[1:8:2]))
    Path("human.jsonl").write_text(lines[0])
    result(
        "train",
        "algo=brex",
        "env=breakout",
        "env.horizon=2000",
        "demos=few.jsonl",
        "steps=256",
        "algo.beta=1",
        "run=rex",
    )
    assert (weights_of(result("mcmc", "run=rex", "mcmc.ess=1000")).shape[2]) == 64
    overrides = ("evaluate", "run=rex", "policies=[noop,human.jsonl]", "episodes=1")
    noop, human = result(*overrides)["policies"]
    assert (noop["length_mean"], noop["episodes_cut"], noop["return_mean"]) == (2000, 1, 0)
    assert noop["suspect"] and not human["suspect"] and human["return_mean"] == json.loads(lines[0])["score"]
    Path("extra.csv").write_text("better,worse\n" + "".join(f"{row},noop\n" for row in range(4)))
    with mock.patch.object(Ensemble, "features", side_effect=AssertionError("a feature was computed again")):
        second = result("mcmc", "run=rex", "mcmc.ess=1000", "preferences=extra.csv")
        ranked_last = result(*overrides, f"posterior={second['posterior']}")["policies"][0]
    demonstrations = load_state(Path("rex/features/demonstrations.safetensors"))["sums"]
    assert not ranked_last["suspect"]
    assert ranked_last["mean"] < (demonstrations @ rlx.load_posterior("rex", second["posterior"]).mean).min()


@pytest.mark.slow
def test_default_breakout_run_orders_held_out_games():
    from bench_rex_atari import orderings

    held_out = load_demonstrations(data("own/breakout_test.jsonl"), None)
    result("train", "algo=brex", "env=breakout", "run=rex")
    result("mcmc", "run=rex")
    ordered, where_shorter, steps = orderings(Path("rex"), held_out)
    assert ordered >= 0.95 and where_shorter >= 0.7 and steps >= 0.7
