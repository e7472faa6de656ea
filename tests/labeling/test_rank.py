import io
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from conftest import refusal, result, run
from hypothesis import given
from hypothesis import strategies as st

from rlx.data.preferences import read_preferences, write_preferences
from rlx.inference.problem import Problem
from rlx.inference.queries import information
from rlx.labeling import terminal
from rlx.labeling.queries import most_informative, next_in_sort
from rlx.labeling.sheet import Sheet

GRID = ("algo=brex", "env=gridworld", "env.size=3", "env.demonstrations=4")


def answering(typed, *overrides):
    with mock.patch.object(sys, "stdin", io.StringIO(typed)):
        return result("rank", *overrides, "terminal=true")


def interviewing(person, *overrides):
    """`person` is given the desk, as the page or the terminal would be."""
    with mock.patch.object(terminal, "ask", lambda desk, task: person(desk)):
        return result("rank", *overrides, "terminal=true")


def until(found):
    for _ in range(6000):
        if value := found():
            return value
        time.sleep(0.01)
    raise TimeoutError


def saved_pairs(path):
    return [line.replace('"', "").split(",") for line in Path(path).read_text().splitlines()[1:]]


def test_information_is_a_bit_for_a_split_posterior_and_nothing_for_a_tie_or_a_certainty():
    returns = np.array([[0, 0], [50, -50], [0, 0], [50, 50.0]])
    np.testing.assert_allclose(
        information(returns, np.array([[0, 1], [0, 2], [0, 3]]), 1, 0), [np.log(2), 0, 0], atol=1e-9
    )


def test_suspects_come_first_and_no_pair_comes_twice():
    rng = np.random.default_rng(0)
    returns = np.outer([-9, 9, 0, 0.1], rng.normal(size=500))
    asked, urgent = [], np.array([False, False, False, True])
    assert set(most_informative(returns, 1, 0, [], urgent & False, rng)) == {0, 1}
    while pair := most_informative(returns, 1, 0, asked, urgent, rng):
        asked.append(pair)
    assert len({frozenset(pair) for pair in asked}) == len(asked) == 6 and all(3 in pair for pair in asked[:3])


@given(
    st.lists(
        st.text("=+-@';,\" a1é", min_size=1, max_size=6).map(str.strip).filter(bool),
        min_size=2,
        max_size=4,
        unique=True,
    )
)
def test_any_names_come_back_from_a_written_file(tmp_path_factory, names):
    path, pairs = tmp_path_factory.mktemp("written") / "p.csv", [[0, 1], [len(names) - 1, 0]]
    write_preferences(path, [(names[better], names[worse]) for better, worse in pairs])
    assert read_preferences(path, names, 0).tolist() == pairs


def test_answers_in_a_terminal_are_saved_added_to_and_sampled():
    Path("mine.csv").write_text("name,x,y\nant,3,0\nbee,0,3\ncat,-3,0\ndog,0,-3\n")
    overrides = ("algo=brex", "features=mine.csv", "run=a")
    first = answering("what\nL\nskip\ne\n", *overrides)
    pairs = saved_pairs(first["preferences"])
    assert first["answers"] == 2 and len(pairs) == 3 and pairs[1] == pairs[2][::-1]
    means = {row["name"]: row["mean"] for row in first["policies"]}
    assert means[pairs[0][0]] > means[pairs[0][1]]
    assert answering("r\nr\nr\n", *overrides, "questions=1")["answers"] == 1
    assert saved_pairs(first["preferences"])[:-1] == pairs
    assert result("mcmc", *overrides, f"preferences={first['preferences']}")["evidence"].startswith("4 preferences")
    assert len(saved_pairs(answering("l\n", *overrides, "preferences=new.csv")["preferences"])) == 5


def test_a_persons_own_file_is_kept():
    own = "My notes\nWorse;Better;why\n1;0;faster\n".encode("utf-16")
    Path("own.csv").write_bytes(own)
    answering("w\nl\n", *GRID, "preferences=own.csv")
    first, added = saved_pairs("own.csv")
    assert first == ["demo_0", "demo_1"] and {"noop", "random"} & set(added)
    assert [path.read_bytes() for path in Path().glob("own.original-*.csv")] == [own]
    assert "2 preferences" in result("mcmc", *GRID, "preferences=own.csv", "mcmc.ess=300", "mcmc.rhat=1.1")["evidence"]


def test_other_algorithms_are_refused():
    assert "Use algo=brex" in refusal("rank", "algo=birl", "env=gridworld")
    assert "Make it with" in refusal("rank", "algo=brex", "env=pendulum")


@pytest.mark.parametrize("count", [2, 3, 20, 60])
def test_a_sort_takes_under_n_log_n_questions_whatever_is_answered(count):
    rng = np.random.default_rng(count)
    for careless in (0, 0.3):
        order, pairs, skipped = rng.permutation(count).tolist(), [], set()
        while pair := next_in_sort(order, np.array(pairs, int).reshape(-1, 2), skipped):
            assert not {pair, pair[::-1]} & {*pairs, *skipped}
            if rng.random() >= careless:
                pairs.append((max(pair), min(pair)))
            elif kind := rng.integers(4):
                pairs += [[pair], [pair[::-1]], [pair, pair[::-1]]][kind - 1]
            else:
                skipped.add(pair)
        assert len({frozenset(pair) for pair in pairs}) <= count * np.log2(count)
        assert careless or {(item + 1, item) for item in range(count - 1)} <= set(pairs)


def test_a_sort_asks_nothing_that_the_answers_imply():
    assert next_in_sort([0, 3, 1, 2], np.array([[3, 2], [2, 1], [1, 0]]), ()) is None


def test_recordings_with_no_rewards_are_ranked_from_nothing():
    rng, swings = np.random.default_rng(0), np.array([3, 0, 5, 1, 7, 2, 6, 4]) / 4 + 0.1
    Path("swings").mkdir()
    for index, swing in enumerate(swings):
        angles = swing * np.sin(np.arange(30) / 3)
        obs = np.column_stack([np.cos(angles), np.sin(angles), np.gradient(angles)])
        np.savez(f"swings/swing_{index}.npz", observations=obs, actions=rng.normal(0, 0.1, (30, 1)))
    overrides = ("algo=brex", "env=pendulum", "demos=swings")
    assert "rlx rank" in refusal("train", *overrides)

    def person(desk):
        assert "nothing is ranked" in desk.progress().bounds_note
        while questions := desk.questions():
            left, right = (each.episode.observations[:, 0].mean() for each in (questions[0].left, questions[0].right))
            assert questions[0].names is None and desk.answer(questions[0].id, "left" if left > right else "right")
        assert desk.progress().done

    ranked = interviewing(person, *overrides)
    means = [row["mean"] for row in ranked["policies"]]
    assert ranked["answers"] <= 17 and np.corrcoef(means, swings)[0, 1] < -0.9
    assert result("mcmc", *overrides, f"preferences={ranked['preferences']}", "mcmc.ess=300", "mcmc.rhat=1.1")[
        "converged"
    ]


def test_undo_restores_the_file_the_question_and_the_bounds():
    own = b"worse;better\r\n1;0\r\n"
    Path("p.csv").write_bytes(own)

    def person(desk):
        def bounds():
            return until(lambda: not (progress := desk.progress()).bounds_note and progress.bounds)

        before, question = bounds(), until(desk.questions)[0]
        assert not desk.undo() and desk.answer(question.id, "tie") and not desk.answer(question.id, "left")
        assert len(saved_pairs("p.csv")) == 3 and bounds() != before
        assert desk.answer(until(desk.questions)[0].id, "skip") and desk.undo() and desk.undo()
        assert (desk.progress().bounds, desk.questions()[0].id) == (before, question.id)

    assert interviewing(person, *GRID, "preferences=p.csv")["answers"] == 0
    assert Path("p.csv").read_bytes() == own


def test_the_file_alone_says_what_was_answered():
    def pose(path):
        pairs = read_preferences(path, list("abc"), 0) if path else np.zeros((0, 2), int)
        return Problem(np.eye(3), list("abc"), None, 3, "", pairs)

    path = Path("p.csv")
    write_preferences(Path("start.csv"), [("a", "c")])
    sheet = Sheet(path, Path("start.csv"), pose)
    sheet.add([("a", "b")])
    sheet.undo()
    assert not path.exists() and sheet.problem().given_preferences() == [("a", "c")]
    sheet.add([("a", "b")])
    path.write_text("better,worse\na,b\n")
    sheet.add([("b", "c")])
    assert saved_pairs(path) == [["a", "b"], ["b", "c"]]
    path.write_text("better,worse\nb,c\nc,a\n")
    sheet.undo()
    assert saved_pairs(path) == [["c", "a"]]
    for empty in (lambda: path.write_text("better,worse\n"), path.unlink):
        empty()
        sheet.add([("b", "a")])
        assert saved_pairs(path) == [["b", "a"]]


def test_a_terminal_names_no_clip_and_says_why_bounds_are_missing():
    with mock.patch.object(sys, "stdin", io.StringIO("u\nl\nb\nu\n")):
        ran = run("rank", *GRID, "terminal=true", "mcmc.max_seconds=1e-6", "preferences=p.csv")
    asking = ran.err.partition("[b]ounds")[0]
    assert ".mp4" in asking and "demo_" not in asking and "nothing to undo" in ran.err
    assert "did not converge" in ran.err and not Path("p.csv").exists()


def test_too_many_features_are_refused_before_any_question():
    np.savetxt("wide.csv", np.random.default_rng(0).normal(size=(3, 2049)), delimiter=",")
    assert "over the limit" in refusal("rank", "algo=brex", "features=wide.csv", "terminal=true")
