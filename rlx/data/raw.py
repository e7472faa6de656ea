"""What a reader returns: a file's steps in its own terms, before they are checked against a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.episodes import StackedFrames, offsets_of
from rlx.core.errors import InputError

SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts", "act", "acs"),
    "rewards": ("rewards", "reward", "rews", "rew"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "next_states", "next_state"),
    "terminals": ("terminals", "terminal", "terminated", "terminations", "dones", "done"),
    "timeouts": ("timeouts", "timeout", "truncated", "truncations"),
}


@dataclass
class Raw:
    observations: np.ndarray | StackedFrames
    actions: np.ndarray | None
    rewards: np.ndarray | None
    offsets: np.ndarray
    terminated: np.ndarray | None = None
    """None where the file does not say why its episodes ended."""
    final_observations: np.ndarray | None = None
    marks_timeouts: bool = False
    """Whether the file can tell a time limit from a termination."""
    env_id: str | None = None
    names: tuple[str, ...] | None = None
    lines: np.ndarray | None = None
    """For a table, each step's line in the file."""
    converted: bool = False
    """Whether observations and actions are already in rlx's working form rather than the environment's own."""


def spelled(available: Mapping[str, Any], name: str) -> str | None:
    """The file's own name for one of the standard fields."""
    folded = {str(key).casefold(): key for key in available}
    return next((folded[each] for each in SPELLINGS.get(name, (name,)) if each in folded), None)


def as_numbers(path: Path, name: str, values: Any) -> np.ndarray:
    """A numeric array, with floats in single precision so that a second copy is never the larger one."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise InputError(f"{path}: '{name}' is not an array of numbers with one row per step.")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" and name != "rewards" else array


def check_lengths(place: object, arrays: Mapping[str, np.ndarray | None]) -> None:
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise InputError(f"{place} has arrays of unequal length ({listed}). Each needs one row per step.")


def from_episodes(path: Path, episodes: Sequence[Mapping[str, Any]], env_id: str | None = None) -> Raw:
    """Join per-episode records, whose observations may include the one after the last action."""
    return join(path, [_from_episode(path, index, episode, env_id) for index, episode in enumerate(episodes)])


def _from_episode(path: Path, index: int, episode: Mapping[str, Any], env_id: str | None) -> Raw:
    place = f"{path}, episode {index},"
    keys = {name: spelled(episode, name) for name in SPELLINGS} if isinstance(episode, Mapping) else {}
    if not keys.get("observations"):
        raise InputError(f"{place} is not a dictionary with 'observations'.")
    ending = {name: bool(np.ravel(episode[key])[-1]) for name in ("terminals", "timeouts") if (key := keys.pop(name))}
    arrays = {name: as_numbers(path, name, episode[key]) for name, key in keys.items() if key}
    obs, final = arrays["observations"], None
    if "next_observations" in arrays:
        final = arrays["next_observations"][-1:]
    elif any(len(array) == len(obs) - 1 for array in arrays.values()):
        arrays["observations"], final = obs[:-1], obs[-1:]
    check_lengths(place, arrays)
    return Raw(
        arrays["observations"],
        arrays.get("actions"),
        arrays.get("rewards"),
        offsets_of([len(arrays["observations"])]),
        np.array([ending["terminals"]]) if "terminals" in ending else None,
        final,
        "timeouts" in ending,
        env_id,
    )


def join(path: Path, parts: Sequence[Raw]) -> Raw:
    """One set from several. What only some of them have is dropped."""
    parts = [part for part in parts if part.offsets[-1]]
    if not parts:
        raise InputError(f"{path} holds no steps.")
    if len(parts) == 1:
        return parts[0]
    for name in ("observations", "actions"):
        shapes = {array.shape[1:] for part in parts if (array := getattr(part, name)) is not None}
        if len(shapes) > 1:
            raise InputError(f"{path} mixes {name} of shapes {sorted(shapes)}. Keep one environment's data only.")
    env_ids = sorted({part.env_id for part in parts if part.env_id})
    if len(env_ids) > 1:
        raise InputError(f"{path} mixes data from {' and '.join(env_ids)}. Keep one environment's data only.")

    def joined(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if any(array is None for array in arrays) else _concatenate(arrays)

    names = joined("names")
    return Raw(
        observations=joined("observations"),
        actions=joined("actions"),
        rewards=joined("rewards"),
        offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        terminated=joined("terminated"),
        final_observations=joined("final_observations"),
        marks_timeouts=all(part.marks_timeouts for part in parts),
        converted=all(part.converted for part in parts),
        env_id=env_ids[0] if env_ids else None,
        names=None if names is None or len(set(names)) < len(names) else tuple(names.tolist()),
    )


def _concatenate(arrays: list[Any]) -> np.ndarray | StackedFrames:
    if not all(isinstance(array, StackedFrames) for array in arrays):
        return np.concatenate([array[:] for array in arrays])
    starts = offsets_of([len(array.frames) for array in arrays])
    newest = np.concatenate([array.newest + start for array, start in zip(arrays, starts, strict=False)])
    return StackedFrames(np.concatenate([array.frames for array in arrays]), newest, arrays[0].depth)
