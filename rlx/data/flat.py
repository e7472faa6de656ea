"""Named arrays with a row per step: rlx's own, D4RL's, d3rlpy's and old stable-baselines' files, and CSV logs."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.arrays import open_hdf5, open_npz
from rlx.core.episodes import offsets_of
from rlx.core.errors import InputError
from rlx.core.pickles import unwrapped
from rlx.data.boundaries import Numbering, arrange, breaks, cut_at_limit, episode_names
from rlx.data.endings import endings_of
from rlx.data.fields import Request, as_flags, as_numbers, check_lengths, read_fields, stated_lengths
from rlx.data.groups import grouped_episodes
from rlx.data.imitation import read_imitation_arrays
from rlx.data.names import FLAGS, LOOSE_FLAGS, MARKS, listed, spelled
from rlx.data.raw import Raw, from_episodes
from rlx.data.stacked import is_stacked, unstack
from rlx.store.files import check_format

log = logging.getLogger(__name__)


def read_npz(path: Path, request: Request) -> Raw:
    with open_npz(path) as archive:
        return read_arrays(path, archive, request)


def read_hdf5(path: Path, request: Request) -> Raw:
    with open_hdf5(path) as arrays:
        return read_arrays(path, arrays, request)


def read_arrays(path: Path, source: Mapping[str, Any], request: Request) -> Raw:
    """Named arrays in any layout."""
    if all(name in source for name in ("indices", "obs", "acts")):
        return read_imitation_arrays(path, source)
    if episodes := grouped_episodes(path, source, request):
        return from_episodes(path, episodes, request)
    if "rlx_format" not in source and is_stacked(source, request.task):
        return from_episodes(path, unstack(path, source, request), request)
    return read_flat(path, source, request)


def read_flat(path: Path, source: Mapping[str, Any], request: Request, lines: Any = None) -> Raw:
    if "rlx_format" in source:
        check_format(int(np.asarray(source["rlx_format"])), path)
    (arrays, parts), task = read_fields(path, source, request), request.task
    if "observations" not in arrays:
        found = listed([str(name) for name in source], 12) or "nothing"
        raise InputError(f"{path} has no 'observations' (it has: {found}). It needs observations, actions, terminals.")
    flags = {name: as_flags(path, key, source[key]) for name in FLAGS | MARKS if (key := spelled(source, name))}
    check_lengths(path, arrays | {spelled(source, name) or name: flag for name, flag in flags.items()})
    count = len(arrays["observations"])
    if not count:
        raise InputError(f"{path} holds no steps.")
    columns = {name: np.asarray(unwrapped(source[name])) for name in Numbering.among(source).columns}
    columns = {name: column.ravel() for name, column in columns.items() if column.ndim and column.size == count}
    numbering, names = Numbering.among(columns), None
    ends = _flagged_ends(path, source, flags, count)
    if not numbering.episode and any(0.9 < flags[name].mean() < 1 for name in LOOSE_FLAGS if name in flags):
        raise InputError(
            f"{path} flags nearly every step as an episode's last. If 0 marks the end, invert the flag. "
            "If not, add 'episode', with a number for each step."
        )
    if columns:
        order, ends = arrange(path, numbering, columns, ends)
        if (np.diff(order) != 1).any():
            arrays, flags, columns = ({key: each[key][order] for key in each} for each in (arrays, flags, columns))
            lines = None if lines is None else lines[order]
    obs, next_obs = arrays["observations"], arrays.get("next_observations")
    # A lone flag may leave out the time limits; any other mark tells of every ending.
    numbered = numbering.episode or (numbering.step and (np.diff(columns[numbering.step].astype(float)) <= 0).any())
    complete = bool(numbered or {"timeouts", *MARKS} & set(flags)) or stated_lengths(source) is not None
    marked = complete or bool(flags) or ends[:-1].any() or next_obs is not None
    ends[-1] = True
    if next_obs is not None:
        ends |= _breaks(path, obs, next_obs, ends)
    elif task and not complete and (marked or not task.terminates):
        cut_at_limit(ends, task.horizon)
    last = np.flatnonzero(ends)
    final = None if next_obs is None else next_obs[last]
    if "final_observations" in source:
        final = as_numbers(path, "final_observations", source["final_observations"])
        if final.shape != (len(last), *obs.shape[1:]):
            raise InputError(f"{path}: final_observations needs one observation for each of {len(last)} episodes.")
    if numbering.episode:
        names = episode_names(columns[numbering.episode][last].tolist())
    elif "episode_names" in source and np.size(source["episode_names"]) == len(last):
        names = episode_names(np.ravel(source["episode_names"]).tolist())
    return Raw(
        *(obs, arrays.get("actions"), arrays.get("rewards"), np.concatenate([[0], last + 1])),
        endings=endings_of({name: flag[last] for name, flag in flags.items()}, len(last)),
        final_observations=final,
        env_id=_env_id(source),
        names=names,
        lines=lines,
        converted="rlx_format" in source,
        parts=parts,
        unmarked=not marked,
    )


def _env_id(source: Mapping[str, Any]) -> str | None:
    """In the logs of vector environments `env_id` is a number for each step, and names no task."""
    value = np.asarray(source.get("env_id", 0))
    return value.astype(str).item() if value.size == 1 and value.dtype.kind in "SUO" else None


def _flagged_ends(path: Path, source: Mapping[str, Any], flags: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    ends = np.zeros(count, bool)
    if "starts" in flags:
        ends[:-1] = flags["starts"][1:]
    # d3rlpy's `terminals` may fire twice in an episode, so its own marker overrules the others.
    for name in ("ends",) if "ends" in flags else FLAGS:
        ends |= flags.get(name, False)
    if (lengths := stated_lengths(source)) is not None and not flags:
        if lengths.sum() != count or lengths.min() < 1:
            raise InputError(f"{path} has {count:,} steps, but its episodes' lengths add up to {lengths.sum():,}.")
        ends[offsets_of(lengths)[1:] - 1] = True
    return ends


def _breaks(path: Path, obs: np.ndarray, next_obs: np.ndarray, ends: np.ndarray) -> np.ndarray:
    if next_obs.shape != obs.shape:
        raise InputError(f"{path}: next_observations has shape {next_obs.shape}, but observations has {obs.shape}.")
    found = breaks(obs, next_obs)
    unmarked = np.count_nonzero(found & ~ends)
    if unmarked > len(obs) / 2 and np.array_equal(obs, next_obs):
        raise InputError(f"{path}: next_observations is the same as observations. Was one array reused? Record copies.")
    if unmarked and ends[:-1].any():
        log.info(f"{path}: {unmarked:,} more episodes end where the next observation is not the next row's.")
    return found
