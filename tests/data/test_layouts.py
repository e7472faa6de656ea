"""Other libraries' files, and the ways that arrays are nested, stacked and padded."""

import logging
import pickle
import shutil
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import data, refusal, result, task_of
from recordings import FAULTS, columns, frame, roll_out

from rlx.core.errors import InputError
from rlx.core.torch_files import load_torch
from rlx.data.load import load_demonstrations
from rlx.data.sources import BUNDLED

LAYOUTS, CARTPOLE = FAULTS.with_name("layouts"), task_of("env=cartpole")
FALLS = roll_out("CartPole-v1", 3)
LENGTHS = [len(each["actions"]) for each in FALLS]
FLAT = columns(FALLS, "next_obs", "terminated", "episode")
RECORDS = [columns([each], "terminated") for each in FALLS]
ROBOMIMIC = [f"demos={LAYOUTS / 'robomimic.hdf5'}", "env=cartpole", "obs_keys=[robot0_cart,object]"]


def check(path, task=CARTPOLE, **options):
    loaded = load_demonstrations(Path(path), task, **options)
    episodes = loaded.episodes
    assert episodes.lengths.tolist() == LENGTHS and episodes.terminated.all()
    np.testing.assert_array_equal(episodes.observations, FLAT["obs"])
    np.testing.assert_array_equal(episodes.actions.ravel(), FLAT["action"])
    return loaded


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("d3rlpy.h5", None),
        ("d3rlpy_tuple.h5", None),
        ("robomimic.hdf5", ["robot0_cart", "obs/object"]),
        ("lerobot_v2", ["state", "environment_state"]),
        ("lerobot_v3", ["observation.state", "observation.environment_state"]),
        ("lerobot_v3/data/chunk-000/file-000.parquet", ["state", "environment_state"]),
    ],
)
def test_files_that_their_libraries_wrote(name, keys):
    assert check(LAYOUTS / name, obs_keys=keys).returns.tolist() == LENGTHS
    alone = load_demonstrations(LAYOUTS / name, None)
    assert alone.episodes.lengths.tolist() == LENGTHS and alone.episodes.observations.shape[1:] == (4,)
    # A flag for success or for the last frame does not show that the task ended.
    assert len(alone.unknown_endings) == (3 if keys else 0)


def test_robomimic_keys_and_masks():
    path = LAYOUTS / "robomimic.hdf5"
    train = load_demonstrations(path, CARTPOLE, obs_keys=["robot0_cart", "object"], demo_mask="train")
    assert train.names == ("1", "10")
    np.testing.assert_allclose(train.episodes.final_observations, [FALLS[0]["obs"][-1], FALLS[2]["obs"][-1]], atol=1e-5)
    states = load_demonstrations(path, None, obs_keys=["states"]).episodes
    assert states.observations.shape[1:] == (5,) and states.final_observations is None
    assert load_demonstrations(path, None, obs_keys=["agentview_image"]).episodes.observations.shape[1:] == (4, 4, 3)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (ROBOMIMIC[:2], "object (2), robot0_cart (2), but CartPole-v1 observes one array"),
        ([ROBOMIMIC[0], "obs_keys=[object,hand]"], "no observation named hand. Choose obs_keys from: agentview_image"),
        ([*ROBOMIMIC, "demo_mask=trian"], "Did you mean train?"),
        ([f"demos={LAYOUTS / 'd3rlpy.h5'}", "demo_mask=train"], "has no masks"),
        ([f"demos={LAYOUTS / 'lerobot_v2'}", "demo_mask=train"], "chooses nothing"),
        ([f"demos={LAYOUTS / 'd3rlpy.h5'}", "obs_keys=[speed]"], "no observation named speed"),
        (["env=gridworld", "obs_keys=[speed]"], "choose within a file"),
    ],
)
def test_a_choice_is_never_guessed_or_ignored(overrides, expected):
    assert expected in refusal("demos", *overrides)


def test_keys_and_masks_are_part_of_a_run():
    result("train", "algo=bc", *ROBOMIMIC, "demo_mask=train", "steps=1", "run=mine")
    again = ["train", "algo=bc", "steps=1", "run=mine"]
    assert "demo_mask=train (now valid)" in refusal(*again, *ROBOMIMIC, "demo_mask=valid")
    assert "obs_keys=" in refusal(*again, *ROBOMIMIC[:2], "obs_keys=[object,robot0_cart]", "demo_mask=train")


def test_groups_with_the_same_number_stay_apart():
    with h5py.File("splits.h5", "w") as file:
        for name, record in zip(("a/ep_0", "a/ep_1", "b/ep_0"), RECORDS, strict=True):
            file.create_group(name).update(record)
    assert check("splits.h5").names == ("0#1", "1", "0#2")


def test_a_part_of_a_lerobot_set_is_noted(caplog):
    shutil.copytree(LAYOUTS / "lerobot_v2", "set")
    Path("set/data/chunk-000/episode_000001.parquet").unlink()
    logging.getLogger("rlx").addHandler(caplog.handler)
    assert load_demonstrations(Path("set"), None).names == ("0", "2")
    logging.getLogger("rlx").removeHandler(caplog.handler)
    assert "holds 30 frames, but states 44" in caplog.text
    shutil.rmtree("set/data")
    assert "no .parquet files" in refusal("demos", "demos=set")


def test_parquet_tables():
    pd.DataFrame({name: list(array) for name, array in FLAT.items()}).to_parquet("lists.parquet")
    frame(FALLS, "episode", "step").iloc[::-1].sort_values("episode").to_parquet("wide.parquet")
    pd.DataFrame([{"obs": each["obs"].tolist(), "acts": each["actions"]} for each in FALLS]).to_parquet("rows.parquet")
    for name in ("lists", "wide", "rows"):
        check(f"{name}.parquet")
    pd.DataFrame({"obs": [[1.0, 2.0], [3.0]], "action": [0, 1], "done": [0, 1]}).to_parquet("short.parquet")
    assert "the rows of 'observations' differ in length" in refusal("demos", "demos=short.parquet")


def padded(fill, *names):
    def pad(array):
        return np.pad(array.astype(float), [(0, 25 - len(array))] + [(0, 0)] * (array.ndim - 1), **fill)

    return {name: np.stack([pad(each[name]) for each in RECORDS]) for name in ("obs", "action", *names)}


STEPS = [{name: array[row] for name, array in FLAT.items()} for row in range(sum(LENGTHS))]
VALUES = {
    "flat": FLAT,
    "lists": defaultdict(list, {name: list(array) for name, array in FLAT.items()}),
    "episodes": RECORDS,
    "named episodes": {f"walk {index}": each for index, each in enumerate(RECORDS)},
    "beside notes": {"seed": 3, "trajectories": RECORDS},
    "steps": STEPS,
    "episodes of steps": [[step for step in STEPS if step["episode"] == index] for index in range(3)],
    "ragged": {name: [each[name] for each in RECORDS] for name in RECORDS[0]},
    "padded, with lengths": padded({"constant_values": 7}) | {"lengths": LENGTHS},
    "swapped": {name: array.swapaxes(0, 1).copy().swapaxes(0, 1) for name, array in padded({}).items()},
    "padded with zeros": padded({}),
    "padded with NaN": padded({"constant_values": np.nan}, "terminated"),
    "padded with the last step": padded({"mode": "edge"}, "terminated"),
    "one environment's log": {name: FLAT[name][None] for name in RECORDS[0]},
    "inverted flags": [{"obs": each["obs"], "action": each["action"], "done": ~each["terminated"]} for each in RECORDS],
}


@pytest.mark.parametrize("layout", VALUES)
def test_values_give_the_same_episodes_in_any_container(layout):
    Path("a.pkl").write_bytes(pickle.dumps(VALUES[layout]))
    wrapped = np.empty((), object)
    wrapped[()] = VALUES[layout]
    np.save("a.npy", wrapped)
    torch.save(VALUES[layout], "torch.pkl")
    for name in ("a.pkl", "a.npy", "torch.pkl"):
        check(name)
    assert load_demonstrations(Path("a.pkl"), None).episodes.lengths.tolist() == LENGTHS


def test_arrays_in_files_of_their_own_and_stacked_in_archives():
    Path("set").mkdir()
    for name, array in FLAT.items():
        np.save(f"set/{name}.npy", array)
    np.save("list.npy", RECORDS)
    np.savez("stacked.npz", **padded({}, "terminated"))
    with h5py.File("stacked.h5", "w") as file:
        file.update(padded({}, "terminated"))
    for name in ("set", "list.npy", "stacked.npz", "stacked.h5"):
        check(name)
    assert "holds one array, of shape (44, 4)" in refusal("demos", "demos=set/obs.npy")


def test_weights_beside_demonstrations_are_left_out():
    Path("set").mkdir()
    np.savez("set/demos.npz", **FLAT)
    torch.save(torch.nn.Linear(4, 2).state_dict(), "set/model.pt")
    check("set")
    assert "has no 'observations' (it has: weight, bias)" in refusal("demos", "demos=set/model.pt")


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "Ant-v5", "Pendulum-v1"])
def test_steps_by_environments_are_not_taken_for_episodes(name):
    episodes = load_demonstrations(BUNDLED / f"{name}.npz", None).episodes
    rows = episodes.offsets[:4, None] + np.arange(150)
    stack = {"obs": episodes.observations[rows], "actions": episodes.actions[rows]}
    assert load_demonstrations(stack, None).episodes.lengths.tolist() == [150] * 4
    with pytest.raises(InputError, match="may be steps by environments"):
        load_demonstrations({name: array.swapaxes(0, 1) for name, array in stack.items()}, None)


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        (padded({"mode": "edge"}), "Is it padding"),
        (padded({}) | {"lengths": [18, 14, 26]}, "a length of 26, but has 25 steps"),
        (padded({}) | {"lengths": [18, 14]}, "unequal numbers of rows"),
        ({"obs": FLAT["obs"], "action": FLAT["action"], "done": ~FLAT["terminated"]}, "invert the flag"),
    ],
)
def test_doubtful_boundaries_are_refused(arrays, expected):
    with pytest.raises(InputError, match=expected):
        load_demonstrations(arrays, CARTPOLE)


@pytest.mark.parametrize("zipped", [True, False])
def test_tensors_are_read_as_torch_reads_them(zipped):
    whole = torch.arange(24.0).reshape(4, 6)
    tensors = [whole, whole.T, whole[1:, 2::2], whole[2, 3], whole > 5, torch.nn.Parameter(whole), whole[:0]]
    tensors += [whole.to(kind) for kind in (torch.float64, torch.half, torch.bfloat16, torch.int64, torch.uint8)]
    torch.save(tensors, "a.pt", _use_new_zipfile_serialization=zipped)
    for read, tensor in zip(load_torch(Path("a.pt")), tensors, strict=True):
        np.testing.assert_array_equal(read, tensor.detach().double().numpy())
    Path("cut.pt").write_bytes(Path("a.pt").read_bytes()[:-30])
    assert "cannot be read" in refusal("demos", "demos=cut.pt")
    torch.save(torch.nn.Linear(4, 2), "model.pt", _use_new_zipfile_serialization=zipped)
    assert "rlx runs no code" in refusal("demos", "demos=model.pt")


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        ("trajs_reacher.pt", [], {"episodes": 50, "steps": 2500, "return_mean": -4.34}),
        ("expert_trajectories.pth", ["env=cartpole"], {"steps": 24886, "terminated": 1, "return_mean": 497.72}),
        ("robosuite_demo.hdf5", [], {"episodes": 1, "steps": 174}),
    ],
)
def test_real_files(name, overrides, expected):
    summary = result("demos", f"demos={data(f'public/other_layouts/{name}')}", *overrides)
    assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=0.005)
