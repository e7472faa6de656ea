from pathlib import Path

import numpy as np
import pytest
from conftest import result, run
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from written import write_run

from rlx.report import intervals


def by_method(rows):
    return {row["method"]: row for row in rows}


@given(st.integers(1, 4), st.integers(1, 9), st.integers(0, 100))
def test_the_interquartile_mean_is_scipys(tasks, seeds, seed):
    values = np.random.default_rng(seed).standard_cauchy((tasks, seeds))
    assert intervals.interquartile_mean(list(values)) == pytest.approx(stats.trim_mean(values, 0.25, axis=None))


def test_intervals_are_scipys():
    strata = list(np.random.default_rng(1).exponential(size=(3, 8)) + np.arange(3)[:, None])

    def pooled(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    expected = stats.bootstrap(strata, pooled, method="percentile", rng=2).confidence_interval
    assert intervals.interval(strata) == pytest.approx(tuple(expected), rel=0.01)
    expected = stats.bootstrap(strata[:1], np.mean, method="percentile", rng=2).confidence_interval
    assert intervals.interval(strata[:1], intervals.mean) == pytest.approx(tuple(expected), rel=0.05)
    assert intervals.interval([strata[0], strata[1][:1]]) is None


def test_a_task_with_more_seeds_counts_no_more():
    assert intervals.interquartile_mean([np.zeros(2), np.ones(10)]) == pytest.approx(0.5)


def test_methods_are_compared_on_the_same_tasks_beside_their_controls():
    for seed, returned in enumerate((-100, 0, 20, 1000)):
        for env in "abc":
            write_run("gail", env, seed, returned, result={"steps": 1000 + seed, "stopped": "It stopped."})
        for env in "ab":
            write_run("bc", env, seed, -50)
    reported = result("report", "out=t.md")
    rows = [(row["tasks"], row["method"], row["seeds"], row["score_iqm"]) for row in reported["across_tasks"]]
    assert rows == [
        (["a", "b", "c"], "GAIL", [4, 4, 4], pytest.approx(0.55)),
        (["a", "b"], "GAIL", [4, 4], pytest.approx(0.55)),
        (["a", "b"], "Cloning", [4, 4], pytest.approx(0.25)),
    ]
    assert reported["notes"] == ["No control from algo=bc is among these runs of c."]
    write_run("bc", "c", 0, -50)
    cloning = by_method(result("report", "out=t.md")["across_tasks"])["Cloning"]
    assert (cloning["score_iqm"], cloning["score_iqm_low"]) == (pytest.approx(0.25), None)
    assert "| *Cloning* | 1 to 4 | 0.25 | - |\n|  | *Demonstrator* | - | 1.00 |" in Path("t.md").read_text()


def test_a_method_and_its_constant_control_share_one_scale():
    write_run("trex", returned=None, result={"heldout_accuracy": 0.9, "length_accuracy": 0.6})
    write_run("rl", returned=100, settings={"reward": "outputs/a/trex/default"}, result={"demo_return": 0})
    write_run("rl", returned=-50, folder="constant", settings={"reward": "constant"})
    write_run("prefs", returned=None, result={"labels": 200, "return_mean": 50})
    reported = result("report", "runs=[.]", "out=t.md")
    rows = by_method([*reported["settings"], *reported["demonstrators"]])
    scores = {"RL on T-REX": 2, "Constant reward": 0.5, "Preferences": 1.5, "Demonstrator": 1, "T-REX": None}
    assert {name: row["score_iqm"] for name, row in rows.items()} == scores and not reported["notes"]
    table = Path("t.md").read_text()
    assert "| T-REX | 1 | 90% | 60% |" in table and "| 1.50 | 200 |" in table


def test_the_gap_may_be_the_only_measure_or_there_may_be_none():
    write_run("bc", "no simulator", returned=None)
    assert "Cloning" in run("report").out
    assert run("report", "out=f.png").status == 2
    for env in "ab":
        write_run("gail", env, returned=None, result={"imitation_gap": 0.25})
    printed = run("report", "out=f.svg").out
    assert "Imitation gap across tasks" in printed and "0.250" in printed and "return" not in printed
    assert Path("f-a-gap-steps.svg").exists()


def test_no_two_settings_share_a_name():
    write_run("gail", settings={"rl.entropy": None})
    write_run("gail", seed=1, settings={"rl.entropy": 0})
    write_run("gail", folder="outputs/a/gail/algo.lr=0.1", settings={"algo.lr": 0.1})
    write_run("gail", folder="outputs/windy", settings={"env.kwargs": {"wind": 1}})
    for end in "xy":
        write_run("airl", folder=f"outputs/{'l' * 80}{end}{'l' * 80}")
    rows = result("report", "out=t.csv")["settings"]
    assert len({row["name"] for row in rows}) == len({(row["task"], row["method"]) for row in rows}) == 6
    assert {"GAIL (lr=0.1)", "GAIL (rl.entropy=0)", "GAIL (rl.entropy=default)"} < {*by_method(rows)}
    assert by_method(rows)["GAIL"]["task"] == "a (kwargs={'wind': 1})"
