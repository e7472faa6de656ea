"""Flat arrays with a row per step: rlx's own, D4RL's, d3rlpy's and old stable-baselines' files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.arrays import open_npz
from rlx.core.errors import InputError, reading
from rlx.core.limits import check_size
from rlx.data.imitation import read_imitation_arrays
from rlx.data.raw import SPELLINGS, Raw, as_numbers, check_lengths, spelled
from rlx.envs.task import Task
from rlx.store.files import check_format

FLAGS = ("terminals", "timeouts", "episode_terminals", "episode_starts")
CHUNK_VALUES = 2**20


def read_npz(path: Path, task: Task | None) -> Raw:
    with open_npz(path) as archive:
        return read_imitation_arrays(path, archive) if "indices" in archive else read_flat(path, archive, task)


def read_hdf5(path: Path, task: Task | None) -> Raw:
    import h5py

    with reading(path), h5py.File(path, "r") as file:
        linked = (name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink))
        # HDF5 can point into other files on the machine, which a data set has no business reading.
        arrays = {name: file[name] for name in linked if isinstance(file[name], h5py.Dataset)}
        arrays = {name: array for name, array in arrays.items() if not array.external and not array.is_virtual}
        check_size(path, sum(array.nbytes for array in arrays.values()))
        return read_flat(path, arrays, task)


def read_flat(path: Path, source: Mapping[str, Any], task: Task | None) -> Raw:
    if "rlx_format" in source:
        check_format(int(np.asarray(source["rlx_format"])), path)
    keys = {name: key for name in (*SPELLINGS, *FLAGS) if (key := spelled(source, name))}
    if "observations" not in keys:
        found = ", ".join(list(source)[:12]) or "nothing"
        raise InputError(f"{path} has no 'observations' (it has: {found}). It needs observations, actions, terminals.")
    arrays = {name: as_numbers(path, name, source[key]) for name, key in keys.items()}
    check_lengths(path, {keys[name]: array for name, array in arrays.items()})
    obs, next_obs = arrays["observations"], arrays.get("next_observations")
    if not len(obs):
        raise InputError(f"{path} holds no steps.")
    if next_obs is not None and next_obs.shape != obs.shape:
        raise InputError(f"{path}: next_observations has shape {next_obs.shape}, but observations has {obs.shape}.")
    flags = {name: _flags(path, keys[name], arrays[name]) for name in FLAGS if name in arrays}
    if not flags and next_obs is None and (task is None or task.terminates):
        raise InputError(f"{path} does not mark where its episodes end. Add 'terminals', true on each last step.")
    last = _last_rows(flags, obs, next_obs, task)
    terminated = flags["terminals"][last] if "terminals" in flags else None
    final = None if next_obs is None else next_obs[last]
    if "final_observations" in source:
        final = as_numbers(path, "final_observations", source["final_observations"])
        if final.shape != (len(last), *obs.shape[1:]):
            raise InputError(f"{path}: final_observations needs one observation for each of {len(last)} episodes.")
    return Raw(
        *(obs, arrays.get("actions"), arrays.get("rewards"), np.concatenate([[0], last + 1]), terminated, final),
        marks_timeouts="timeouts" in flags,
        env_id=np.asarray(source["env_id"]).astype(str).item() if "env_id" in source else None,
        converted="rlx_format" in source,
    )


def _flags(path: Path, name: str, array: np.ndarray) -> np.ndarray:
    if array.size != len(array):
        raise InputError(f"{path}: '{name}' has shape {array.shape}, but it needs one flag per step.")
    column = array.reshape(-1)
    wrong = (column != 0) & (column != 1)
    if wrong.any():
        raise InputError(f"{path}: '{name}' is {column[wrong][0]} in row {wrong.argmax()}, but a flag is 0 or 1.")
    return column.astype(bool)


def _last_rows(
    flags: dict[str, np.ndarray], obs: np.ndarray, next_obs: np.ndarray | None, task: Task | None
) -> np.ndarray:
    ends = np.zeros(len(obs), bool)
    if "episode_starts" in flags:
        ends[:-1] = flags["episode_starts"][1:]
    # d3rlpy's `terminals` may fire twice in an episode, so its own marker overrules the others.
    for name in ("episode_terminals",) if "episode_terminals" in flags else ("terminals", "timeouts"):
        ends |= flags.get(name, False)
    if next_obs is not None:
        chunk = max(1, CHUNK_VALUES // max(1, obs[0].size))
        for start in range(0, len(obs) - 1, chunk):
            following = obs[start + 1 : start + 1 + chunk]
            rows = slice(start, start + len(following))
            ends[rows] |= ~np.isclose(next_obs[rows], following, 1e-3, 1e-4).reshape(len(following), -1).all(axis=1)
    ends[-1] = True
    last = np.flatnonzero(ends)
    if task and next_obs is None and set(flags) <= {"terminals"}:
        # Such a file may leave time limits unmarked, and then they fall where the environment puts them.
        starts = np.concatenate([[0], last[:-1] + 1])
        for start, end in np.column_stack([starts, last])[last - starts >= task.horizon]:
            ends[start + task.horizon - 1 : end : task.horizon] = True
    return np.flatnonzero(ends)
