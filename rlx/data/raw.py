"""What a reader returns: a file's steps in its own terms, before they are checked against a task."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.episodes import StackedFrames, offsets_of
from rlx.core.errors import InputError
from rlx.core.limits import check_size
from rlx.core.pickles import unwrapped
from rlx.data.boundaries import Numbering, episode_names
from rlx.data.endings import endings_of
from rlx.data.names import FIELDS, FLAGS, plain, spelled
from rlx.data.parts import join_parts, leaves_of
from rlx.envs.task import Task

log = logging.getLogger(__name__)


@dataclass
class Raw:
    observations: np.ndarray | StackedFrames
    actions: np.ndarray | None
    rewards: np.ndarray | None
    offsets: np.ndarray
    endings: np.ndarray
    """What the file says of each episode, as an `Ending`."""
    final_observations: np.ndarray | None = None
    env_id: str | None = None
    names: tuple[str, ...] | None = None
    lines: np.ndarray | None = None
    """For a table, each step's line in the file."""
    converted: bool = False
    """Whether observations and actions are already in rlx's working form rather than the environment's own."""
    by_name: bool = False
    """Whether the file names the parts of its observations, so that they are in the task's order."""
    unmarked: bool = False
    """Whether nothing in the file says where episodes end."""


def as_numbers(path: Path, name: str, values: Any) -> np.ndarray:
    """A numeric array, with floats in single precision so that a second copy is never the larger one."""
    array = np.asarray(unwrapped(values))
    if array.dtype.kind not in "biuf" or array.ndim == 0 or 0 in array.shape[1:]:
        raise InputError(f"{path}: '{name}' is not an array of numbers with one row per step. Save plain arrays.")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" and name != "rewards" else array


def as_flags(path: Path, name: str, values: Any) -> np.ndarray:
    array = as_numbers(path, name, np.atleast_1d(unwrapped(values)))
    if array.size != len(array):
        raise InputError(
            f"{path}: '{name}' has shape {array.shape}, but it needs one flag per step. "
            "Save the episodes or environments one after another."
        )
    column = array.reshape(-1)
    wrong = (column != 0) & (column != 1)
    if wrong.any():
        raise InputError(f"{path}: '{name}' is {column[wrong][0]} in row {wrong.argmax()}, but a flag is 0 or 1.")
    return column.astype(bool)


def read_fields(path: Path, source: Mapping[str, Any], task: Task | None) -> tuple[dict[str, np.ndarray], bool]:
    """The standard fields that `source` has, and whether its observations came in named parts."""
    arrays, by_name, space = {}, False, task.native_spaces[0] if task else None
    for field in FIELDS:
        key = spelled(source, field)
        found = _by_part(source[key]) if key else _prefixed(source, field, task)
        if list(found) == [""]:
            arrays[field] = as_numbers(path, field, found[""])
        elif found and field.endswith("observations"):
            parts = {name: as_numbers(path, f"{field}/{name}", part) for name, part in found.items()}
            check_lengths(path, parts)
            arrays[field], by_name = join_parts(path, parts, space), task is not None
        elif key:
            raise InputError(f"{path}: '{key}' is not an array of numbers with one row per step. Save plain arrays.")
    return arrays, by_name


def _by_part(values: Any, prefix: str = "") -> dict[str, Any]:
    """A dictionary of arrays, or a dictionary for each step, as arrays by name. Anything else has the name ''."""
    values = unwrapped(values)
    steps = isinstance(values, list | tuple) or (
        isinstance(values, np.ndarray) and values.dtype == object and values.ndim
    )
    if steps and len(values) and isinstance(values[0], Mapping):
        values = {key: [step[key] for step in values] for key in values[0]}
    if not isinstance(values, Mapping):
        return {prefix.removesuffix("/"): values}
    return {name: part for key in values for name, part in _by_part(values[key], f"{prefix}{key}/").items()}


def _prefixed(source: Mapping[str, Any], field: str, task: Task | None) -> dict[str, Any]:
    """Parts that are arrays of their own: `obs/speed`, `obs_speed`, or just `speed` where the task has that part."""
    pattern = re.compile(rf"(?:{'|'.join(FIELDS[field])})[/._](?!next)(.+)")
    keys = {match[1]: key for key in source if (match := pattern.fullmatch(plain(key)))}
    leaves = leaves_of(task.native_spaces[0]) if task and field == "observations" else {}
    keys = keys or {plain(key): key for key in source if plain(key) in leaves}
    return {name: source[key] for name, key in keys.items()}


def check_lengths(place: object, arrays: Mapping[str, np.ndarray | None]) -> None:
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise InputError(f"{place} has arrays of unequal length ({listed}). Each needs one row per step.")


def from_episodes(path: Path, episodes: Sequence[Mapping[str, Any]], task: Task | None) -> Raw:
    """Join per-episode records, whose observations may include the one after the last action."""
    parts, size = [], 0
    for index, episode in enumerate(episodes):
        parts.append(_from_episode(path, index, episode, task))
        size += parts[-1].observations[:].nbytes  # a pickle can list one array any number of times
        if index.bit_count() == 1:
            check_size(path, size)
    check_size(path, size)
    raw, key = join(path, parts), Numbering.among(episodes[0]).episode
    if key and all(key in episode for episode in episodes):
        kept = (episode for episode, part in zip(episodes, parts, strict=True) if part.offsets[-1])
        raw.names = episode_names([np.ravel(episode[key])[0] for episode in kept])
    return raw


def _from_episode(path: Path, index: int, episode: Mapping[str, Any], task: Task | None) -> Raw:
    place = f"{path}, episode {index},"
    arrays, by_name = read_fields(path, episode, task) if isinstance(episode, Mapping) else ({}, False)
    if "observations" not in arrays:
        raise InputError(f"{place} is not a dictionary with 'observations'.")
    flags = {name: as_flags(path, key, episode[key]) for name in FLAGS if (key := spelled(episode, name))}
    obs, final = arrays["observations"], None
    lengths = [len(array) for array in arrays.values()] + [len(flag) for flag in flags.values() if len(flag) > 1]
    if "next_observations" in arrays:
        final = arrays["next_observations"][-1:]
    elif len(obs) - 1 in lengths:
        arrays["observations"], final = obs[:-1], obs[-1:]
    check_lengths(place, arrays)
    obs, endings = arrays["observations"], endings_of({name: flag[-1:] for name, flag in flags.items()}, 1)
    return Raw(
        obs, arrays.get("actions"), arrays.get("rewards"), offsets_of([len(obs)]), endings, final, by_name=by_name
    )


def join(path: Path, parts: Sequence[Raw]) -> Raw:
    """One set from several. What only some of them have is dropped."""
    given, parts = len(parts), [part for part in parts if part.offsets[-1]]
    if not parts:
        raise InputError(f"{path} holds no steps.")
    if len(parts) < given:
        log.info(f"{path}: left out {given - len(parts):,} episodes that have no steps.")
    if len(parts) == 1:
        return parts[0]
    for name in ("observations", "actions", "rewards"):
        arrays = [array for part in parts if (array := getattr(part, name)) is not None]
        if len(shapes := {array.shape[1:] or (1,) for array in arrays}) > 1:
            raise InputError(f"{path} mixes {name} of shapes {sorted(shapes)}. Keep one environment's data only.")
        if 0 < len(arrays) < len(parts):
            log.warning(f"{path}: only {len(arrays):,} of its {len(parts):,} parts have {name}, so none are used.")
    env_ids = sorted({part.env_id for part in parts if part.env_id})
    if len(env_ids) > 1:
        raise InputError(f"{path} mixes data from {' and '.join(env_ids)}. Keep one environment's data only.")

    def joined(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if any(array is None for array in arrays) else _concatenate(arrays)

    names = [name for part in parts for name in part.names or map(str, range(len(part.endings)))]
    return Raw(
        observations=joined("observations"),
        actions=joined("actions"),
        rewards=joined("rewards"),
        offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        endings=joined("endings"),
        final_observations=joined("final_observations"),
        converted=all(part.converted for part in parts),
        by_name=all(part.by_name or part.converted for part in parts),
        env_id=env_ids[0] if env_ids else None,
        names=episode_names(names) if any(part.names for part in parts) else None,
    )


def _concatenate(arrays: list[Any]) -> np.ndarray | StackedFrames:
    if not all(isinstance(array, StackedFrames) for array in arrays):
        return np.concatenate([array[:].reshape(-1, *arrays[0].shape[1:]) for array in arrays])
    starts = offsets_of([len(array.frames) for array in arrays])
    newest = np.concatenate([array.newest + start for array, start in zip(arrays, starts, strict=False)])
    return StackedFrames(np.concatenate([array.frames for array in arrays]), newest, arrays[0].depth)
