import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from conftest import refusal, result, rows_of, run

import rlx
from rlx.core.episodes import Episodes, offsets_of
from rlx.core.errors import RlxError
from rlx.methods.preferences.clips import cut_clips
from rlx.methods.preferences.desk import ClipDesk
from rlx.methods.preferences.restarts import Restarts

SMALL = ("train", "algo=prefs", "algo.clip=5", "rl.envs=8", "rl.rollout=32", "rl.lr=3e-3")
SLIDE = (*SMALL, "env=gym", "env.id=toy_envs:Slide-v0")


@pytest.fixture(autouse=True)
def _few_rounds(monkeypatch):
    monkeypatch.setattr("rlx.methods.preferences.learner.ROUNDS", 3)


def test_answers_alone_teach_a_behaviour_and_the_run_serves_later_stages():
    """The true reward is the opposite of what this teacher likes, so it cannot have leaked."""
    keys = ("env.kwargs.pay=-1", "algo.teacher=toy_envs:faster", "algo.labels=16", "steps=3000", "run=taught")
    trained = result(*SLIDE, *keys)
    assert trained["labels"] == 16 and trained["return_mean"] < -12
    result("mcmc", "run=taught", "mcmc.ess=200", "mcmc.rhat=1.2")
    rows = {row["name"]: row for row in result("evaluate", "run=taught")["policies"]}
    assert rows["prefs"]["lower_bound"] > rows["random"]["mean"]
    assert np.diff(rlx.load_reward("taught")(np.zeros((2, 2)), [[-1], [1]], [[-1, 0], [1, 0]])) > 0
    again = result("train", "algo=rl", *SLIDE[3:], "reward=taught", "env.kwargs.pay=-1", "steps=3000")
    assert again["return_mean"] < -10
    assert "Preferences" in run("report", "runs=[taught]").out


@pytest.mark.parametrize(("pay", "length"), [(1, 40), (-1, 1)])
def test_clips_that_end_teach_what_staying_alive_is_worth(pay, length):
    wrapper = f"env.wrappers=[toy_envs:Paid(pay={pay})]"
    keys = ("env=gym", "env.id=toy_envs:Corridor-v0", wrapper, "algo.teacher=oracle", "algo.labels=16", "steps=3000")
    assert result(*SMALL, *keys)["return_mean"] == pay * length


@pytest.mark.parametrize(("mood", "message"), [("angry", "raised KeyError"), ("both", "returned 'both'")])
def test_a_failing_teacher_loses_nothing_and_nothing_is_asked_twice(mood, message):
    overrides = (*SLIDE, "algo.teacher=toy_envs:moody", "algo.labels=10", "steps=1000")
    Path("mood").write_text(mood)
    failed = run(*overrides, "run=moody", "threads=1")
    assert failed.status and message in failed.err and len(list(Path("moody/answers").iterdir())) == 3
    Path("mood").write_text("calm")
    assert result(*overrides, "run=moody")["labels"] == 10
    asked = Path("asked").read_text().split()
    assert len(asked) == 11 and asked[3] == asked[4] and not {*asked[:3]} & {*asked[3:]}
    result(*overrides, "run=calm")
    assert Path("moody/policy.safetensors").read_bytes() == Path("calm/policy.safetensors").read_bytes()


@pytest.mark.slow
def test_the_best_of_several_starts_goes_on_and_a_stop_among_them_changes_nothing(monkeypatch):
    monkeypatch.setattr("rlx.methods.preferences.learner.FEWEST_STEPS_TO_RESTART", 0)
    monkeypatch.setattr("rlx.methods.preferences.learner.ROUNDS", 4)
    monkeypatch.setattr("rlx.methods.preferences.restarts.RESTART_ROUNDS", (2,))
    monkeypatch.setattr("rlx.methods.preferences.restarts.CHOICE_ROUND", 3)
    overrides = (*SLIDE, "algo.teacher=toy_envs:faster", "algo.labels=12", "steps=4000")
    result(*overrides, "run=whole")
    curve = {row["step"]: row["eval_return"] for row in rows_of("whole")}
    assert curve[1536] > 5 + curve[1792] and curve[3328] > curve[3072]
    monkeypatch.setattr("rlx.stages.loop.CHECKPOINT_SECONDS", 0)
    with mock.patch.object(Restarts, "_best", side_effect=RlxError("stopped")):
        assert run(*overrides, "run=parts", "threads=1").status
    result(*overrides, "run=parts")
    assert Path("parts/policy.safetensors").read_bytes() == Path("whole/policy.safetensors").read_bytes()


def test_training_waits_for_a_person_who_can_undo_and_finish_early():
    seen = {}

    def person(desk):
        while not desk.questions():
            time.sleep(0.01)
        time.sleep(0.5)
        first = desk.questions()[0]
        seen["kept"] = desk.answer(first.id, "left"), desk.answer(first.id, "right"), desk.undo(), desk.undo()
        seen["again"] = desk.questions()[0].id == first.id
        for _ in range(8):
            question = desk.questions()[0]
            left, right = (each.episode.actions[each.start :].sum() for each in (question.left, question.right))
            desk.answer(question.id, "left" if left > right else "right")
        desk.finish()

    def serving(desk, task, port):
        threading.Thread(target=person, args=[desk], daemon=True).start()
        return mock.MagicMock(**{"__exit__.return_value": False})

    with mock.patch("rlx.labeling.browser.serving", serving):
        ran = run(*SLIDE, "algo.labels=30", "steps=3000", "run=person", "threads=1")
    assert ran.status == 0 and "Waiting for answers" in ran.err and "Answers           8" in ran.out
    assert seen == {"kept": (True, False, True, False), "again": True}
    assert ClipDesk(Path("person/answers"), 30).progress().done
    assert rlx.load_policy("person")([0, 0]) > 0.5


def test_clips_have_one_length_unless_they_terminate():
    steps = np.arange(130.0)[:, None]
    episodes = Episodes(steps, steps, offsets_of([100, 30]), np.array([False, True]), np.zeros((2, 1)))
    clips = [each.steps for each in cut_clips(episodes, 60, 10, np.random.default_rng(0), None)]
    assert {each.steps for each in clips if not each.terminated[0]} == {10}
    ended = [each for each in clips if each.terminated[0]]
    assert len({each.steps for each in ended}) > 4 and {each.observations[-1, 0] for each in ended} == {129}


def test_where_random_actions_end_episodes_pairs_are_short_and_long_by_turns():
    keys = ("env=cartpole", "algo.teacher=oracle", "algo.labels=12", "steps=1", "run=both")
    result(*SMALL[:2], *SMALL[3:], *keys)
    longer = [max(each.left.steps, each.right.steps) for each in ClipDesk(Path("both/answers"), 12).answers]
    assert max(longer[1::2]) <= 25 < max(longer[::2])


def test_answers_about_images_give_a_reward_and_a_posterior():
    keys = ("env=gym", "env.id=pixel_task:Chase-v0", "algo.teacher=oracle", "algo.labels=8", "steps=256", "run=chase")
    assert result(*SMALL, *keys)["labels"] == 8
    result("mcmc", "run=chase", "mcmc.ess=100", "mcmc.rhat=1.5")
    assert np.isfinite(result("evaluate", "run=chase", "episodes=2")["policies"][0]["mean"])


def test_demonstrations_give_a_start_and_bad_teachers_are_refused():
    result("demos", "env=cartpole", "demo_episodes=3", "out=shown.npz")
    keys = ("env=cartpole", "algo.teacher=oracle", "algo.labels=2", "steps=1")
    assert result(*SMALL, *keys, "demos=shown.npz", "algo.clone_steps=300")["return_mean"] > 150
    assert "none of: person" in refusal(*SLIDE, "algo.teacher=me")
    assert "has no 'nobody'" in refusal(*SLIDE, "algo.teacher=toy_envs:nobody")
    assert "no effect" in refusal(*SLIDE, "algo.mistakes=0.1")
