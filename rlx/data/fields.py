"""Finding observations, actions and rewards among a file's named arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Tuple

from rlx.core.errors import InputError
from rlx.core.pickles import unwrapped
from rlx.data.names import FIELDS, listed, natural, part_name, plain, spelled
from rlx.data.parts import join_parts, leaves_of
from rlx.envs import spaces
from rlx.envs.task import Task


@dataclass(frozen=True)
class Request:
    """What a file is read for, and the user's choices within it."""

    task: Task | None
    threads: int = 1
    obs_keys: Sequence[str] | None = None
    demo_mask: str | None = None


def as_numbers(path: Path, name: str, values: Any) -> np.ndarray:
    """A numeric array, with floats in single precision so that a second copy is never the larger one."""
    try:
        array = np.asarray(unwrapped(values))
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise InputError(f"{path}: the rows of '{name}' differ in length. Each step needs as many values.") from None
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


def check_lengths(place: object, arrays: Mapping[str, np.ndarray | None]) -> None:
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        told = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise InputError(f"{place} has arrays of unequal length ({told}). Each needs one row per step.")


def stated_lengths(source: Mapping[str, Any]) -> np.ndarray | None:
    key = next((key for key in ("episode_lengths", "ep_lens", "traj_lengths", "lengths") if key in source), None)
    return np.ravel(unwrapped(source[key])).astype(np.int64) if key else None


def read_fields(
    path: Path, source: Mapping[str, Any], request: Request
) -> tuple[dict[str, np.ndarray], dict[str, bool]]:
    """The standard fields that `source` has. If its observations came in parts, also whether each was used."""
    arrays, used, chosen = {}, {}, list[str]()
    for field in FIELDS:
        found = _find(source, field, request.task)
        if field == "observations" and request.obs_keys:
            # Any array may be chosen, such as the simulator's `states` beside robomimic's `obs`.
            found = {name: part for name, part in found.items() if name}
            found |= {key: source[key] for key in request.obs_keys if key in source and not _match(key, found)}
            chosen = _by_keys(path, found, request.obs_keys, [str(key) for key in source])
        elif field == "observations" and found and "" not in found:
            chosen = _for_task(path, found, request.task)
        if field == "observations" and chosen:
            used = {name: name in chosen for name in (*chosen, *found)}
        if field.endswith("observations") and chosen and set(chosen) <= set(found):
            arrays[field] = _side_by_side(path, field, {name: found[name] for name in chosen}, request.task)
        elif field == "next_observations" and request.obs_keys:
            continue
        elif "" in found:
            arrays[field] = as_numbers(path, field, found[""])
        elif found and field != "rewards" and all(map(str.isdecimal, found)):
            arrays[field] = _side_by_side(path, field, {name: found[name] for name in sorted(found, key=int)}, None)
        elif key := spelled(source, field):
            raise InputError(f"{path}: '{key}' is not an array of numbers with one row per step. Save plain arrays.")
    return arrays, used


def by_part(values: Any, prefix: str = "") -> dict[str, Any]:
    """A dictionary of arrays, or a dictionary for each step, as arrays by name. Anything else has the name ''."""
    values = unwrapped(values)
    steps = isinstance(values, list | tuple) or (
        isinstance(values, np.ndarray) and values.dtype == object and values.ndim
    )
    if steps and len(values) and isinstance(values[0], Mapping):
        values = {key: [step[key] for step in values] for key in values[0]}
    if not isinstance(values, Mapping):
        return {prefix.removesuffix("/"): values}
    return {name: part for key in values for name, part in by_part(values[key], f"{prefix}{key}/").items()}


def _find(source: Mapping[str, Any], field: str, task: Task | None) -> dict[str, Any]:
    """One array, or its parts: `obs/speed`, `obs_speed`, or just `speed` where the task has that part."""
    group = spelled([str(key).split("/")[0] for key in source], field)
    if group and group in source:
        return by_part(source[group])
    within = [key for key in source if not group or str(key).startswith(f"{group}/")]
    keys = {name: key for key in within if (name := part_name(key, field))}
    leaves = leaves_of(task.native_spaces[0]) if task and field == "observations" else {}
    keys = keys or {plain(key): key for key in source if plain(key) in leaves}
    return {name: source[key] for name, key in keys.items()}


def _match(key: str, parts: Mapping[str, Any]) -> str | None:
    """A part goes by `speed` or by `obs/speed`."""
    names = {plain(name): name for name in parts}
    return names.get(plain(key)) or names.get(part_name(key, "observations") or "")


def _by_keys(path: Path, parts: Mapping[str, Any], keys: Sequence[str], others: list[str]) -> list[str]:
    if missing := [key for key in keys if not _match(key, parts)]:
        found = listed(list(parts) if len(parts) > len(keys) - len(missing) else others, 24)
        raise InputError(f"{path} has no observation named {listed(missing)}. Choose obs_keys from: {found}.")
    return [name for key in keys if (name := _match(key, parts))]


def _for_task(path: Path, parts: Mapping[str, Any], task: Task | None) -> list[str]:
    """The parts that need no choosing. The order of several cannot be guessed for a task that observes one array."""
    if task and isinstance(task.native_spaces[0], Dict | Tuple):
        leaves = leaves_of(task.native_spaces[0])
        needed = [name for name in parts if plain(name).replace(".", "/") in leaves]
        return needed if len(needed) == len(leaves) else list(parts)
    shapes = {name: np.shape(parts[name])[1:] for name in sorted(parts, key=natural)}
    pixels = bool(task and spaces.is_image(task.observation_space))
    names = [name for name, shape in shapes.items() if (len(shape) > 2) == pixels] or list(shapes)
    if task and len(names) > 1 and not all(map(str.isdecimal, names)):
        found = listed([f"{name} ({math.prod(shapes[name]):,})" for name in names], 24)
        raise InputError(
            f"{path} has observations in the parts {found}, but {task.name} observes one array, of "
            f"{spaces.in_words(task.observation_space)}. List its parts in its own order, with obs_keys=[FIRST,SECOND]."
        )
    return names


def _side_by_side(path: Path, field: str, found: Mapping[str, Any], task: Task | None) -> np.ndarray:
    parts = {name: as_numbers(path, f"{field}/{name}", part) for name, part in found.items()}
    check_lengths(path, parts)
    if task and isinstance(task.native_spaces[0], Dict | Tuple):
        return join_parts(path, parts, task.native_spaces[0])
    arrays = list(parts.values())
    return (
        arrays[0]
        if len(arrays) == 1
        else np.hstack([each.reshape(len(each), math.prod(each.shape[1:])) for each in arrays])
    )
