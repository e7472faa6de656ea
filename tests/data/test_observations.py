"""Observations in parts, in memory, altered, or declared larger than they are."""

import copy
import json
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import task_of
from gymnasium import spaces
from recordings import FAULTS, columns, roll_out

from rlx.core import limits
from rlx.core.errors import InputError
from rlx.data.load import load_demonstrations
from rlx.data.write import write_flat

CARTPOLE = task_of("env=cartpole")


class Reach(gym.Env):
    """It declares `position` before `goal`, and gymnasium sorts them the other way."""

    action_space = spaces.Discrete(2)

    def __init__(self, alike=False):
        self.alike = alike
        parts = {"position": spaces.Box(-9, 9, (2,)), "goal": spaces.Box(-9, 9, (2,)), "gear": spaces.Discrete(3)}
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype("f4")
        return self.step(0)[0], {}

    def step(self, action):
        self.position, self.goal = self.position + 0.1 * action - 0.05, self.goal + self.alike * 0.01
        return {"position": self.position.astype("f4"), "goal": self.goal, "gear": int(action)}, 0.0, False, False, {}


gym.register("Reach-v0", Reach, max_episode_steps=10)
REACH = task_of("env=gym", "env.id=Reach-v0")


def reaching(**kwargs):
    arrays = columns(roll_out("Reach-v0", 4, **kwargs), "timeouts")
    steps = arrays.pop("obs")
    parts = {key: np.array([step[key] for step in steps]) for key in steps[0]}
    return arrays, steps, parts, np.hstack([np.eye(3)[parts["gear"]], parts["goal"], parts["position"]])


def test_a_dict_observation_is_read_however_it_was_saved():
    arrays, steps, parts, expected = reaching()
    declared = np.column_stack(list(parts.values()))
    np.savez("prefixed.npz", **arrays, **{f"obs_{key}": part for key, part in parts.items()})
    np.savez("objects.npz", **arrays, obs=steps)
    np.savez("wrapped.npz", **arrays, obs=parts)
    Path("nested.pkl").write_bytes(pickle.dumps(arrays | {"obs": parts}))
    with h5py.File("groups.h5", "w") as file:
        file.update(arrays | {f"observations/{key}": part for key, part in parts.items()})
    named = ["obs_position_0", "obs_position_1", "goal_x", "goal_y", "Gear"]
    pd.DataFrame(declared, columns=named).assign(**arrays).to_csv("named.csv")
    write_flat(Path("converted.npz"), load_demonstrations(arrays | {"obs": declared}, None))
    flat = [declared, expected, np.hstack([declared[:, :4], expected[:, :3]])]
    for source in [*Path().iterdir(), arrays | parts, *(arrays | {"obs": obs} for obs in [parts, *flat])]:
        np.testing.assert_array_equal(load_demonstrations(source, REACH).episodes.observations, expected, str(source))
    with pytest.raises(InputError, match="but the environment needs gear, position"):
        load_demonstrations(arrays | {"obs": {"goal": parts["goal"]}}, REACH)


def test_a_minari_sets_parts_are_matched_by_name():
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    _, _, parts, expected = reaching()
    space = REACH.native_spaces[0]
    storage = MinariStorage.new(Path("data").resolve(), space, REACH.action_space)
    flags = {"terminations": [False] * 9, "truncations": [False] * 9, "rewards": [0.0] * 9}
    obs = {key: part[:10] for key, part in parts.items()}
    storage.update_episodes([EpisodeBuffer(observations=obs, actions=np.zeros(9, int), **flags)])
    reordered = replace(REACH, converted_from=(spaces.Dict([(key, space[key]) for key in parts]), REACH.action_space))
    for task, order in ((REACH, range(7)), (reordered, [5, 6, 3, 4, 0, 1, 2])):
        task = replace(task, observation_space=spaces.Box(-9, 9, (7,)))
        np.testing.assert_array_equal(
            load_demonstrations(Path("data"), task).episodes.observations, expected[:9, order]
        )


class Twins(Reach):
    def __init__(self, alike):
        super().__init__(alike)
        del self.observation_space.spaces["gear"]

    def step(self, action):
        obs, *rest = super().step(action)
        return {key: obs[key] for key in ("position", "goal")}, *rest


def test_parts_of_one_shape_are_told_apart_by_what_they_do_or_asked_about():
    gym.register("Twins-v0", Twins, max_episode_steps=10)
    for alike in (False, True):
        arrays, _, parts, expected = reaching(alike=alike)
        task = task_of("env=gym", "env.id=Twins-v0", f"++env.kwargs.alike={alike}")
        for obs in (np.hstack([parts["position"], parts["goal"]]), expected[:, 3:]):
            if alike:
                with pytest.raises(InputError, match="in the order goal, position or position, goal"):
                    load_demonstrations(arrays | {"obs": obs}, task)
            else:
                loaded = load_demonstrations(arrays | {"obs": obs}, task)
                np.testing.assert_array_equal(loaded.episodes.observations, expected[:, 3:])


def test_data_in_memory_is_checked_and_left_as_it_was():
    task = task_of("env=pendulum")
    episodes = [{"obs": each["obs"], "actions": each["actions"] * 1.5} for each in roll_out("Pendulum-v1", 2, limit=9)]
    arrays = columns([each | {"fell": False} for each in episodes], "terminals")
    for source in (arrays, episodes, episodes[:1]):
        before = copy.deepcopy(source)
        loaded = load_demonstrations(source, task)
        assert loaded.clipped_actions and np.abs(loaded.episodes.actions).max() == 2 and loaded.episodes.lengths[0] == 9
        np.testing.assert_equal(source, before)
    arrays["obs"][10, 1] = np.nan
    with pytest.raises(InputError, match=r"^demos, episode 1, step 1 \(row 10\), column 1"):
        load_demonstrations(arrays, task)


def test_reused_arrays_and_normalised_observations_are_named(caplog):
    with pytest.raises(InputError, match="same observation at every step"):
        load_demonstrations(FAULTS / "frozen.npz", CARTPOLE)
    arrays = columns(roll_out("CartPole-v1", 6), "done")
    obs = arrays["obs"]
    with pytest.raises(InputError, match="next_observations is the same as observations"):
        load_demonstrations(arrays | {"next_obs": obs}, CARTPOLE)
    scored = (obs - obs.mean(axis=0)) / obs.std(axis=0)
    for each in (scored, 0.9 * scored + 0.1):
        with pytest.raises(InputError, match="z-scored"):
            load_demonstrations(arrays | {"obs": each}, CARTPOLE)
    load_demonstrations(arrays | {"obs": scored}, None)
    assert "z-scored" in caplog.text


def test_moves_that_the_model_forbids_are_refused():
    task = task_of("env=gridworld")
    with pytest.raises(InputError, match=r"t1\.csv, line 2: the state is 12\. gridworld never moves"):
        load_demonstrations(FAULTS / "t1.csv", task)
    steps = {"states": [0, 1], "actions": [3, 3], "next_states": [1, 2]}
    assert load_demonstrations(steps, task).episodes.lengths.tolist() == [2]
    with pytest.raises(InputError, match="step 1"):
        load_demonstrations(steps | {"next_states": [1, 9]}, task)


CAPPED = """
import resource, sys
from pathlib import Path
from rlx.core.errors import InputError
from rlx.data.load import load_demonstrations
assert not {"pandas", "torch"} & set(sys.modules)
import h5py, minari.dataset.minari_storage
from rlx.data.feature_tables import read_features
from rlx.envs.mdp import read_mdp
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**25, used + 2**25))
for name in sys.argv[1:]:
    try:
        read = {"mdp.npz": read_mdp, "f.npy": read_features}.get(name, lambda path: load_demonstrations(path, None))
        read(Path(name))
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_no_declared_size_ends_in_a_memory_error():
    for name, shape in (("mdp.npz", (9000, 4, 9000)), ("thin.npz", (10**9, 0))):
        with zipfile.ZipFile(name, "w") as archive, archive.open("transitions.npy", "w") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    np.save("f.npy", np.zeros((2**12, 2**11), np.int8))
    np.savez_compressed("honest.npz", observations=np.zeros((2**21, 4)))
    Path("bytes.pkl").write_bytes(b"\x80\x05\x96" + (2**33).to_bytes(8, "little"))
    Path("set/data").mkdir(parents=True)
    Path("set/data/metadata.json").write_text(json.dumps({"observation_space": "", "action_space": ""}))
    with h5py.File("set/data/main_data.hdf5", "w") as file:
        file.create_dataset("episode_0/infos/vast", (10**9,), "f4", chunks=(64,))
    causes = {FAULTS / "huge.npz": "over the limit", FAULTS / "mid.h5": "declares 12,600,000,000 bytes"}
    causes |= dict.fromkeys(("mdp.npz", "thin.npz", "set"), "declares")
    causes |= dict.fromkeys(("f.npy", "honest.npz"), "does not fit in the memory") | {"bytes.pkl": "bytes.pkl"}
    ran = subprocess.run([sys.executable, "-c", CAPPED, *causes], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for message, cause in zip(ran.stdout.splitlines(), causes.values(), strict=True):
        assert cause in message


def test_a_file_larger_than_the_machines_memory_is_refused(monkeypatch):
    Path("limit").write_text("1000\n")
    monkeypatch.setattr(limits, "CONTAINER_LIMITS", ["limit"])
    with pytest.raises(InputError, match="GiB of memory"):
        load_demonstrations(FAULTS / "crop_starts.npz", None)
