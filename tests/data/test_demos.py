import json
import os
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from ale_py.vector_env import AtariVectorEnv
from conftest import data, refusal, result, task_of
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rlx.core import limits
from rlx.core.errors import InputError
from rlx.data.load import load_demonstrations
from rlx.data.sources import BUNDLED

PENDULUM, CARTPOLE = task_of("env=pendulum"), task_of("env=cartpole")


def episodes_of(lengths, fall=True):
    """CartPole-shaped episodes that all terminate, each with its last observation."""
    rng = np.random.default_rng(len(lengths))
    episodes = [
        {"obs": rng.uniform(-0.1, 0.1, (n + 1, 4)).astype("f4"), "acts": rng.integers(2, size=n), "rews": rng.random(n)}
        for n in lengths
    ]
    for each in episodes if fall else ():
        each["obs"][-2:, 2:] = [[0.2, 1], [0.22, 1]]
    return episodes


def flat(episodes):
    return {
        "observations": np.concatenate([each["obs"][:-1] for each in episodes]),
        "next_observations": np.concatenate([each["obs"][1:] for each in episodes]),
        "actions": np.concatenate([each["acts"] for each in episodes]),
        "rewards": np.concatenate([each["rews"] for each in episodes]),
        "terminals": np.concatenate([np.arange(len(each["acts"]), 0, -1) == 1 for each in episodes]),
    }


def write_npz(path, episodes):
    np.savez(path, **flat(episodes))


def write_d3rlpy(path, episodes):
    arrays = flat(episodes)
    ends = arrays.pop("terminals").astype("f4")
    with h5py.File(path, "w") as file:
        file.update({name: arrays[name] for name in ("observations", "actions", "rewards")})
        file.update({"episode_terminals": ends, "terminals": np.maximum(ends, np.roll(ends, -1)), "version": 1})


def write_sb2(path, episodes):
    arrays = flat(episodes)
    starts = np.roll(arrays["terminals"], 1)
    np.savez(
        path,
        obs=arrays["observations"],
        actions=arrays["actions"][:, None],
        rewards=arrays["rewards"],
        episode_starts=starts,
    )


def write_imitation(path, episodes):
    joined = {name: np.concatenate([each[name] for each in episodes]) for name in episodes[0]}
    cuts = np.cumsum([len(each["acts"]) for each in episodes])[:-1]
    np.savez(path, **joined, indices=cuts, terminal=np.ones(len(episodes), bool), infos=np.array([{}]))


def write_arrow(path, episodes):
    path.mkdir()
    columns = {name: [each[name].tolist() for each in episodes] for name in episodes[0]}
    table = pa.table(columns | {"terminal": [True] * len(episodes)})
    with pa.ipc.new_stream(str(path / "data-0.arrow"), table.schema) as writer:
        writer.write(table)
    (path / "state.json").write_text(json.dumps({"_data_files": [{"filename": "data-0.arrow"}]}))


def write_pickle(path, episodes):
    records = [{name.removesuffix("s"): array for name, array in flat([each]).items()} for each in episodes]
    records[0]["reward"] = list(records[0]["reward"])
    path.write_bytes(pickle.dumps(records, protocol=2 + len(episodes) % 4))


def write_csv(path, episodes):
    arrays = flat(episodes)
    frame = pd.DataFrame(arrays["observations"]).add_prefix("Obs ").iloc[:, ::-1]
    frame = frame.assign(Action=arrays["actions"], Reward=arrays["rewards"], Done=arrays["terminals"])
    frame = frame.assign(Episode=np.roll(arrays["terminals"], 1).cumsum())
    frame = frame.assign(Step=frame.groupby("Episode").cumcount()).sort_values(["Step", "Episode"])
    path.write_text("My log\n\n" + frame.to_csv(sep=";", decimal=",", index=False), "utf-8-sig")


def write_groups(path, episodes):
    with h5py.File(path, "w") as file:
        for index, episode in enumerate(episodes):
            file.create_group(f"data/demo_{8 + index}").update(episode)


def write_ragged(path, episodes):
    columns = {name: np.empty(len(episodes), object) for name in ("obs", "acts", "rews")}
    for name, column in columns.items():
        column[:] = [each[name] for each in episodes]
    np.savez(path, **columns, ep_rets=[each["rews"].sum() for each in episodes])


def write_folder(path, episodes):
    path.mkdir()
    (path / "README.md").write_text("notes")
    for index, episode in enumerate(episodes):
        write_npz(path / f"episode_{8 + index}.npz", [episode])


WRITERS = {
    "flat.npz": write_npz,
    "d3rlpy.h5": write_d3rlpy,
    "sb2.npz": write_sb2,
    "imitation.npz": write_imitation,
    "arrow": write_arrow,
    "list.pkl": write_pickle,
    "log.CSV": write_csv,
    "groups.h5": write_groups,
    "ragged.npz": write_ragged,
    "folder": write_folder,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(lengths=st.lists(st.integers(2, 9), min_size=1, max_size=5))
def test_every_format_gives_the_same_episodes(name, lengths, tmp_path_factory):
    episodes, path = episodes_of(lengths), tmp_path_factory.mktemp("demos") / name
    WRITERS[name](path, episodes)
    loaded, expected = load_demonstrations(path, CARTPOLE), flat(episodes)
    assert loaded.episodes.lengths.tolist() == lengths and loaded.episodes.terminated.all()
    np.testing.assert_allclose(loaded.returns, [each["rews"].sum() for each in episodes])
    steps = loaded.episodes.transitions(np.arange(sum(lengths)))
    np.testing.assert_array_equal(steps.obs, expected["observations"])
    np.testing.assert_array_equal(steps.actions, expected["actions"])
    known = slice(None) if loaded.episodes.final_observations is not None else ~steps.terminated
    np.testing.assert_array_equal(steps.next_obs[known], expected["next_observations"][known])


def test_a_flag_at_the_time_limit_is_no_termination():
    write_npz("a.npz", episodes_of([500], fall=False) + episodes_of([30]))
    assert load_demonstrations(Path("a.npz"), CARTPOLE).episodes.terminated.tolist() == [False, True]
    np.savez("b.npz", observations=np.zeros((450, 3)), actions=np.zeros(450), terminals=np.zeros(450))
    unmarked = load_demonstrations(Path("b.npz"), PENDULUM).episodes
    assert unmarked.lengths.tolist() == [200, 200, 50] and not unmarked.terminated.any()
    assert len(unmarked.rows(need_next=True)) == 447


@pytest.mark.parametrize("out", ["a.npz", "a.h5", "sets/mine-v0"])
def test_recordings_read_back(out, monkeypatch):
    recorded = result("demos", "env=cartpole", "policy=random", "episodes=12", f"out={out}")
    monkeypatch.setenv("MINARI_DATASETS_PATH", "sets")
    assert result("demos", "env=cartpole", f"demos={Path(out).name}") | {"out": out} == recorded
    assert "recorded in CartPole-v1, not Acrobot-v1" in refusal("demos", "env=acrobot", f"demos={out}")
    assert "already exists" in refusal("demos", "env=cartpole", "policy=noop", f"out={out}")


def test_minari_reads_what_rlx_writes(monkeypatch):
    import minari

    recorded = result("demos", "env=pendulum", "policy=noop", "episodes=2", "out=sets/still-v0")
    monkeypatch.setenv("MINARI_DATASETS_PATH", "sets")
    episodes = list(minari.load_dataset("still-v0"))
    assert np.mean([each.rewards.sum() for each in episodes]) == pytest.approx(recorded["return_mean"])
    assert episodes[0].observations.shape == (201, 3) and episodes[0].truncations[-1]


def test_out_of_range_actions_are_clipped_and_counted():
    np.savez("a.npz", observations=np.zeros((4, 3)), actions=[0, 2.5, -3, 1], terminals=[0, 0, 0, 1])
    assert load_demonstrations(Path("a.npz"), PENDULUM).episodes.actions.ravel().tolist() == [0, 2, -2, 1]
    summary = result("demos", "env=pendulum", "demos=a.npz")
    assert (summary["clipped_actions"], summary["return_mean"]) == (2, None)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"observations": np.zeros((6, 11))},
            "11 values per observation, but Pendulum-v1 has 3 values. Is this a Hopper",
        ),
        ({"actions": np.zeros((6, 2))}, "2 values per action"),
        ({"actions": np.zeros(5)}, "unequal length (observations 6, actions 5"),
        (
            {"observations": np.where(np.arange(18) == 14, np.nan, 0).reshape(6, 3)},
            "episode 1, step 1 (row 4), column 2",
        ),
        ({"rewards": [0, 0, np.inf, 0, 0, 0]}, "episode 0, step 2 (row 2): the reward is inf"),
        ({"observations": np.full((6, 3), 100)}, "far outside the bounds"),
        ({"actions": np.full(6, 50)}, "other units"),
        ({"terminals": np.full(6, 0.5)}, "a flag is 0 or 1"),
        ({"actions": np.array([{}] * 6)}, "plain arrays"),
        ({"observations": None}, "no 'observations'"),
        ({"actions": None}, "has no actions"),
    ],
)
def test_bad_arrays_are_refused_by_place_and_cure(changes, expected):
    arrays = {"observations": np.zeros((6, 3)), "actions": np.zeros(6), "terminals": [0, 0, 1, 0, 0, 1]} | changes
    np.savez("bad.npz", **{name: array for name, array in arrays.items() if array is not None})
    message = refusal("train", "algo=gail", "env=pendulum", "demos=bad.npz")
    assert "bad.npz" in message and expected in message
    assert not Path("outputs").exists()


def test_another_robots_data_is_told_apart_by_its_height():
    cheetah = load_demonstrations(BUNDLED / "HalfCheetah-v5.npz", None).episodes
    np.savez(
        "unlabelled.npz", observations=cheetah.observations[:99], actions=cheetah.actions[:99], terminals=np.zeros(99)
    )
    assert "another robot" in refusal("demos", "env=walker2d", "demos=unlabelled.npz")


@pytest.mark.parametrize("name", ["flat.npz", "d3rlpy.h5", "list.pkl"])
def test_empty_cut_and_pointer_files(name):
    path = Path(name)
    WRITERS[name](path, episodes_of([9, 9]))
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
    for content, expected in (
        (path.read_bytes()[:400], "cannot be read"),
        (b"", "is empty"),
        (pointer, "git lfs pull"),
    ):
        path.write_bytes(content)
        assert expected in refusal("demos", f"demos={name}")


def test_files_past_the_size_limit_are_refused_unread():
    with Path("huge.npz").open("wb") as file:
        file.truncate(limits.ARRAY_BYTES + 1)
    assert "over the limit of 16 GiB" in refusal("train", "algo=bc", "env=pendulum", "demos=huge.npz")
    with h5py.File("hollow.h5", "w") as file:
        file.create_dataset("observations", (2**33, 3), "f4", chunks=(64, 3))
    assert "over the limit" in refusal("demos", "demos=hollow.h5")


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_file_runs_code():
    Path("list.pkl").write_bytes(pickle.dumps([{"observation": MakesFolder()}]))
    assert "mkdir, and rlx runs no code" in refusal("demos", "demos=list.pkl")
    np.savez("objects.npz", observations=np.array([MakesFolder()]))
    refusal("demos", "demos=objects.npz")
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("data", "{}")
        archive.writestr("policy.pth", pickle.dumps(MakesFolder(), protocol=2))
    refusal("evaluate", "env=pendulum", "policies=[model.zip]")
    Path("set/data").mkdir(parents=True)
    spec = gym.envs.registration.EnvSpec("A-v0", "os:mkdir", kwargs={"path": "ran"}).to_json()
    Path("set/data/metadata.json").write_text(json.dumps({"env_spec": spec, "data_format": "hdf5"}))
    refusal("demos", "demos=set")
    assert not Path("ran").exists()


def test_learning_from_a_few_steps_without_actions():
    np.savez("seen.npz", observations=np.zeros((5, 3)), terminals=[0, 0, 0, 0, 1])
    assert (
        result("train", "algo=gail", "algo.state_only=true", "env=pendulum", "demos=seen.npz", "steps=1")["steps"]
        == 2048
    )


def test_replays_give_the_emulators_frames_and_a_wrong_score_is_refused():
    lines = [json.loads(line) for line in (BUNDLED / "breakout.jsonl").read_text().splitlines()[:2]]
    Path("two.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    episodes = load_demonstrations(Path("two.jsonl"), None, threads=2).episodes
    env = AtariVectorEnv("breakout", 1, reward_clipping=False)
    frames = [env.reset(seed=lines[1]["seed"])[0]] + [env.step(np.array([action]))[0] for action in lines[1]["actions"]]
    steps = episodes.transitions(np.arange(*episodes.offsets[1:]))
    np.testing.assert_array_equal(steps.obs, np.concatenate(frames[:-1]))
    np.testing.assert_array_equal(steps.next_obs, np.concatenate(frames[1:]))
    Path("wrong.jsonl").write_text(json.dumps(lines[0] | {"score": 99}))
    with pytest.raises(InputError, match="line 1, states a score of 99"):
        load_demonstrations(Path("wrong.jsonl"), None)
    assert "game of breakout, not enduro" in refusal("demos", "env=enduro", "demos=two.jsonl")


def test_recorded_replays_replay():
    recorded = result("demos", "env=breakout", "policy=random", "episodes=3", "out=mine.jsonl")
    assert recorded["episodes"] == recorded["terminated"] == len(Path("mine.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("name", "episodes", "mean"),
    [
        ("public/halfcheetah_zoo_ppo.npz", 10, 5891),
        ("public/expert_data_Hopper-v4.pkl", 2, 3718),
        ("public/expert_data_Walker2d-v4.pkl", 2, 5383),
        ("public/expert_data_Ant-v4.pkl", 2, 4682),
        ("public/sb2_pendulum.npz", 100, -149.9),
        ("public/imitation_cartpole.npz", 57, 473.1),
        ("own/halfcheetah_ranked.npz", 12, None),
        ("own/imitation_arrow_pendulum", 56, None),
        ("own/minari/pendulum/randomhdf5-v0", 3, None),
        ("own/minari/pendulum/randomarrow-v0", 3, None),
    ],
)
def test_real_files(name, episodes, mean):
    presets = {
        "Hopper": "hopper",
        "Walker": "walker2d",
        "cheetah": "halfcheetah",
        "pendulum": "pendulum",
        "cart": "cartpole",
    }
    env = next((preset for part, preset in presets.items() if part in name), "ant")
    extra = ["env.kwargs.include_cfrc_ext_in_observation=false"] * (env == "ant")
    summary = result("demos", f"demos={data(name)}", f"env={env}", *extra)
    assert summary["episodes"] == episodes
    assert mean is None or summary["return_mean"] == pytest.approx(mean, rel=4e-4)
