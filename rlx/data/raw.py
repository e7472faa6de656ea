"""What a reader returns: a file's steps in its own terms, before they are checked against a task."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.episodes import StackedFrames, offsets_of
from rlx.core.errors import InputError
from rlx.core.limits import check_size
from rlx.data.boundaries import Numbering, episode_names
from rlx.data.endings import endings_of
from rlx.data.fields import Request, as_flags, check_lengths, read_fields
from rlx.data.names import FLAGS, LOOSE_FLAGS, listed, plain, spelled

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
    lines: Any = None
    """For a table, each step's line in the file."""
    converted: bool = False
    """Whether observations and actions are already in rlx's working form rather than the environment's own."""
    parts: Mapping[str, bool] | None = None
    """Where the file names the parts of its observations, whether each was used. They are then in the task's order."""
    unmarked: bool = False
    """Whether nothing in the file says where episodes end."""


def from_episodes(path: Path, episodes: Sequence[Mapping[str, Any]], request: Request) -> Raw:
    """Join per-episode records, whose observations may include the one after the last action."""
    parts, size, went_on, flipped = [], 0, 0, 0
    for index, episode in enumerate(episodes):
        if not isinstance(episode, Mapping):
            raise InputError(f"{path}, episode {index}, is not a dictionary with 'observations'.")
        flags = {name: as_flags(path, key, episode[key]) for name in FLAGS if (key := spelled(episode, name))}
        # Some keep `1 - done` under the flag's own name, ready to multiply by.
        inverted = [name for name in LOOSE_FLAGS if len(flag := flags.get(name, ())) > 2 and _all_but_last(flag)]
        flags |= {name: ~flags[name] for name in inverted}
        flipped += bool(inverted)
        went_on += any((flag[:-1] & ~flag[1:]).any() for name, flag in flags.items() if name != "stops")
        parts.append(_from_episode(path, index, episode, flags, request))
        size += parts[-1].observations[:].nbytes  # a pickle can list one array any number of times
        if index.bit_count() == 1:
            check_size(path, size)
    check_size(path, size)
    if flipped:
        log.info(f"{path}: in {flipped:,} episodes the flag is 1 until the last step, so 0 is read as the end.")
    if went_on:
        log.warning(f"{path}: {went_on:,} episodes go on after a step that is flagged as their last. They are not cut.")
    raw, key = join(path, parts), Numbering.among(episodes[0]).episode
    if key and all(key in episode for episode in episodes):
        kept = (episode for episode, part in zip(episodes, parts, strict=True) if part.offsets[-1])
        raw.names = episode_names([np.ravel(episode[key])[0] for episode in kept])
    return raw


def _all_but_last(flag: Any) -> bool:
    return bool(flag[:-1].all() and not flag[-1])


def _from_episode(
    path: Path, index: int, episode: Mapping[str, Any], flags: Mapping[str, np.ndarray], request: Request
) -> Raw:
    place = f"{path}, episode {index},"
    arrays, parts = read_fields(path, episode, request)
    if "observations" not in arrays:
        raise InputError(f"{place} has no 'observations' (it has: {listed([*map(str, episode)], 12) or 'nothing'}).")
    obs, final = arrays["observations"], None
    lengths = [len(array) for array in arrays.values()] + [len(flag) for flag in flags.values() if len(flag) > 1]
    if "next_observations" in arrays:
        final = arrays["next_observations"][-1:]
    elif len(obs) - 1 in lengths:
        arrays["observations"], final = obs[:-1], obs[-1:]
    check_lengths(place, arrays)
    obs, endings = arrays["observations"], endings_of({name: flag[-1:] for name, flag in flags.items()}, 1)
    return Raw(obs, arrays.get("actions"), arrays.get("rewards"), offsets_of([len(obs)]), endings, final, parts=parts)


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
    named = [part.parts for part in parts if part.parts]
    used = [{plain(name).replace(".", "/") for name in each if each[name]} for each in named]
    if odd := sorted({name for each in used for name in each ^ used[0]}):
        raise InputError(f"{path} has {listed(odd)} in only some of its observations. Choose the parts with obs_keys=.")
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
        parts=named[0] if named and all(part.parts or part.converted for part in parts) else None,
        env_id=env_ids[0] if env_ids else None,
        names=episode_names(names) if any(part.names for part in parts) else None,
    )


def _concatenate(arrays: list[Any]) -> np.ndarray | StackedFrames:
    if not all(isinstance(array, StackedFrames) for array in arrays):
        return np.concatenate([array[:].reshape(-1, *arrays[0].shape[1:]) for array in arrays])
    starts = offsets_of([len(array.frames) for array in arrays])
    newest = np.concatenate([array.newest + start for array, start in zip(arrays, starts, strict=False)])
    return StackedFrames(np.concatenate([array.frames for array in arrays]), newest, arrays[0].depth)
