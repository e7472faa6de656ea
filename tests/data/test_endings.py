from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import refusal, result, task_of
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recordings import FAULTS, balance, columns, cropped, frame, roll_out

from rlx.core.errors import InputError
from rlx.data.checks import count_endings
from rlx.data.load import load_demonstrations
from rlx.data.write import write_flat

CARTPOLE = task_of("env=cartpole")
FALLS, GOOD = roll_out("CartPole-v1", 4), roll_out("CartPole-v1", 3, balance)
in_one_folder = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(source, task=CARTPOLE, **options):
    episodes = load_demonstrations(source, task, **options).episodes
    return episodes.lengths.tolist(), episodes.terminated.tolist()


def truth(episodes):
    return [len(each["actions"]) for each in episodes], [each["fell"] for each in episodes]


def saved(table):
    table.to_csv("log.csv", index=False)
    return Path("log.csv")


@pytest.mark.parametrize(
    ("name", "lengths", "terminated"),
    [
        ("crop.csv", [60] * 10, False),
        ("crop_starts.npz", [60] * 10, False),
        ("two_sessions.csv", [18, 18, 22, 130], True),
        ("epnum_nostep_nodone.csv", [18, 18, 22, 130], True),
        ("d3rlpy_v2.h5", [200, 182, 25, 15], True),
    ],
)
def test_files_that_were_misread(name, lengths, terminated):
    assert read(FAULTS / name) == (lengths, [terminated] * len(lengths))


@pytest.mark.parametrize("task", [CARTPOLE, None])
def test_time_limits_and_unfinished_episodes_are_no_terminations(task):
    buffer = columns(GOOD + FALLS, "next_obs", "done", "timeouts")
    assert read(buffer, task) == truth(GOOD + FALLS)
    assert read({name: array[:, None] for name, array in buffer.items()}, task) == truth(GOOD + FALLS)
    under_v0 = [cropped(each, 200) for each in GOOD] + FALLS
    for flag in ("done", "terminals"):
        assert read(columns(under_v0, flag), task) == truth(under_v0)
    unfinished = {name: array[:-3] for name, array in columns(FALLS, "done").items()}
    assert read(unfinished, task)[1] == [True, True, True, False]


MARKINGS = [
    ("episode",),
    ("step",),
    ("episode_starts",),
    ("next_obs",),
    ("done",),
    ("terminals",),
    ("done", "timeouts"),
    ("done", "terminated"),
    ("terminated", "timeouts"),
    ("step", "terminated"),
]


@given(lengths=st.lists(st.integers(2, 40), min_size=4, max_size=4), marks=st.sampled_from(MARKINGS))
def test_cropping_never_makes_a_fall(lengths, marks):
    # Where a flag is set one step before a fall, it is believed.
    episodes = [cropped(each, n + (n == len(each["actions"]) - 1)) for each, n in zip(FALLS, lengths, strict=True)]
    assert read(columns(episodes, *marks)) == truth(episodes)


@in_one_folder
@given(
    numbers=st.lists(st.integers(0, 3), min_size=4, max_size=4).filter(lambda each: np.diff(each).all()),
    name=st.sampled_from(
        ["Episode", "episode_number", "EpisodeID", "Episode no.", "ep_idx", "traj", "trial", "game #"]
    ),
    extras=st.sets(st.sampled_from(["step", "done", "Unnamed: 0", "return", "total_reward", "action_prob", "eps"])),
    table=st.booleans(),
)
def test_renumbering_and_bookkeeping_change_nothing(numbers, name, extras, table):
    known = sorted(extras & {"step", "done"})
    source = (frame if table else columns)(FALLS, *known)
    source[name] = np.repeat(numbers, truth(FALLS)[0]) * 7 + 1
    for extra in sorted(extras.difference(known)):
        source[extra] = np.arange(len(source[name]))
    loaded = load_demonstrations(saved(source) if table else source, CARTPOLE)
    assert (loaded.episodes.lengths.tolist(), loaded.episodes.terminated.tolist()) == truth(FALLS)
    np.testing.assert_array_equal(loaded.episodes.observations, columns(FALLS)["obs"])
    assert [each.split("#")[0] for each in loaded.names] == [str(7 * each + 1) for each in numbers]
    assert loaded.rewards is None


def test_vector_environments_sorted_sheets_and_joined_logs():
    table = frame(FALLS, "episode", "step")
    interleaved = table.sort_values("step", kind="stable")
    assert read(saved(interleaved)) == read(saved(interleaved.drop(columns="step"))) == truth(FALLS)
    assert read(saved(interleaved.assign(env_id=interleaved.episode, episode=0))) == truth(FALLS)
    assert read(saved(table.iloc[np.argsort(table.step // 5, kind="stable")])) == truth(FALLS)
    assert read(saved(table.assign(episode=table.episode % 2, step=range(len(table))))) == truth(FALLS)
    assert sorted(read(saved(table.sample(frac=1, random_state=0)))[0]) == sorted(truth(FALLS)[0])
    with pytest.raises(InputError, match="line 3, column episode holds 'l'"):
        read(saved(table.assign(episode=table.episode.astype(str).mask(table.index == 1, "l"))))
    with pytest.raises(InputError, match="step 1 twice in one episode"):
        read(saved(interleaved.assign(episode=0)))
    Path("log.csv").write_text(table.to_csv(index=False) * 2 + "Total,1,2,3,4,5,6\n")
    assert read(Path("log.csv")) == truth(FALLS * 2)


def test_a_file_with_no_marks_is_one_episode_only_if_it_runs_on():
    assert read(saved(frame(FALLS[:1]))) == truth(FALLS[:1])
    Path("set").mkdir()
    for number, episode in enumerate(FALLS, 1):
        np.savez(f"set/{number}.npz", **columns([episode]))
    assert read(Path("set")) == truth(FALLS)
    assert load_demonstrations(Path("set"), CARTPOLE).names == ("1", "2", "3", "4")
    with pytest.raises(InputError, match="does not mark where its episodes end"):
        read(columns(FALLS))
    table = frame(FALLS, "episode")
    with pytest.raises(InputError, match="does not mark where its episodes end"):
        read(saved(table.drop(columns="episode").assign(step=range(len(table)))))
    with pytest.raises(InputError, match="column go could number the episodes"):
        read(saved(table.rename(columns={"episode": "go"})))


@pytest.mark.parametrize(
    ("env_id", "kwargs", "act"),
    [
        ("Acrobot-v1", {}, lambda obs: 2 * int(obs[5] > 0)),
        ("MountainCar-v0", {}, lambda obs: 2 * int(obs[1] > 0)),
        ("Taxi-v4", {}, None),
        ("FrozenLake-v1", {"is_slippery": False}, None),
        ("InvertedPendulum-v5", {}, None),
        ("Walker2d-v5", {}, None),
        ("Hopper-v5", {"healthy_angle_range": [-0.1, 0.1]}, None),
        ("Hopper-v5", {"terminate_when_unhealthy": False}, None),
        ("Ant-v5", {"healthy_z_range": [0.55, 1]}, None),
    ],
)
def test_the_task_says_what_gymnasium_said(env_id, kwargs, act):
    settings = [f"++env.kwargs.{key}={value}".replace(" ", "") for key, value in kwargs.items()]
    task = task_of("env=walker2d") if "Walker" in env_id else task_of("env=gym", f"env.id={env_id}", *settings)
    episodes = roll_out(env_id, 2, act, limit=150, **kwargs)
    episodes += [cropped(each, len(each["actions"]) - 1) for each in episodes]
    assert any(truth(episodes)[1]) == ("Taxi" not in env_id and "terminate_when_unhealthy" not in kwargs)
    for marks in (["episode"], ["episode", "next_obs"]):
        assert read(columns(episodes, *marks), task) == truth(episodes)


def test_a_tabular_episode_terminates_at_the_sink():
    table = pd.DataFrame({"episode": [0, 0, 1, 1], "state": [0, 1, 6, 7], "action": 3})
    assert read(saved(table), task_of("env=gridworld", "env.terminals=[1]")) == ([2, 2], [True, False])


def test_where_nothing_can_say_the_user_is_asked():
    task = task_of("env=gym", "env.id=toy_envs:Corridor-v0")

    def walks(lengths, *marks):
        episodes = [{"obs": np.arange(n + 1)[:, None] / 40, "actions": np.zeros(n), "fell": True} for n in lengths]
        return columns(episodes, *marks)

    for source in (walks([5, 9], "episode"), walks([9, 9], "done")):
        with pytest.raises(InputError, match=r"demos does not say how 2 of its episodes ended.*endings=truncated"):
            read(source, task)
        assert read(source, task, endings="truncated")[1] == [False, False]
        assert read(source, task, endings="terminated")[1] == [True, True]
    assert read(walks([5, 40], "episode"), task, endings="terminated")[1] == [True, False]
    assert read(walks([5, 9, 40], "done"), task)[1] == [True, True, False]
    assert read(walks([9, 9], "terminals"), task)[1] == [True, True]
    assert read(walks([9, 9], "terminated"), task, endings="truncated")[1] == [True, True]
    assert read(walks([5, 9], "episode"), replace(task, terminates=False))[1] == [False, False]


def test_converting_writes_the_same_endings_with_and_without_a_task():
    np.savez("done.npz", **columns(GOOD + FALLS, "done"))
    for out, overrides in (("with.npz", ["env=cartpole"]), ("without.npz", [])):
        result("demos", "demos=done.npz", f"out={out}", *overrides)
        assert read(Path(out), None) == truth(GOOD + FALLS)
    unknown = load_demonstrations(FAULTS / "crop.csv", None)
    assert count_endings(unknown.first(3)) == {"terminated": 0, "truncated": 0, "unknown_endings": 3}
    with pytest.raises(InputError, match="Give env=, or endings="):
        write_flat(Path("guess.npz"), unknown)
    assert "endings=" in refusal("demos", f"demos={FAULTS / 'crop_starts.npz'}", "out=guess.npz")
    assert not Path("guess.npz").exists()
