"""Arrays with a row for each episode: stacked as episodes by steps and perhaps padded, or lists of unequal length."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.arrays import shape_of
from rlx.core.errors import InputError
from rlx.core.pickles import unwrapped
from rlx.data.fields import Request, as_flags, by_part, stated_lengths
from rlx.data.names import FIELDS, FLAGS, MARKS, field_of
from rlx.envs import spaces
from rlx.envs.task import Task

ADD_LENGTHS = "add 'lengths', with the number of steps in each episode"
log = logging.getLogger(__name__)


def is_stacked(source: Mapping[str, Any], task: Task | None) -> bool:
    """The second axis counts steps if rewards or flags have it too, or else if the task's observations lack it."""
    shapes = {field: shape_of(source, key) for key in source if (field := field_of(key))}
    obs, actions = shapes.get("observations", ()), shapes.get("actions", ())
    if "ep_rets" in source or (obs[1:2] == (None,) and (len(obs) > 2 or actions[1:2] == (None,))):
        return True
    if len(obs) < 2 or obs[1] in (None, 1):
        return False
    own = [spaces.shape_of(task.observation_space), task.native_spaces[0].shape] if task else []
    if obs[1:] in own or obs[2:] in own:
        return obs[1:] not in own
    lead = [(obs[0], obs[1]), (obs[0], obs[1] - 1)]
    scalars = [shape for field, shape in shapes.items() if field == "rewards" or field not in FIELDS]
    if len(obs) == 2 or any(shape[:2] in lead and shape[1] != 1 and shape[2:] in ((), (1,)) for shape in scalars):
        return len(obs) > 2
    return len(obs) == 3 and actions[:2] in lead and not any(shape[1:] in ((), (1,)) for shape in scalars)


def unstack(path: Path, source: Mapping[str, Any], request: Request) -> list[dict[str, Any]]:
    """A record for each episode, without padding."""
    wanted = [key for key in source if field_of(key) or key in (request.obs_keys or ())]
    columns = {name: _rows(part) for key in wanted for name, part in by_part(source[key], f"{key}/").items()}
    lengths = stated_lengths(source)
    counts = {name: len(rows) for name, rows in (columns | ({} if lengths is None else {"lengths": lengths})).items()}
    if len(set(counts.values())) > 1:
        told = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        raise InputError(f"{path} has arrays with a row for each episode, but unequal numbers of rows ({told}).")
    obs = next(name for name in columns if field_of(name) == "observations")
    stacked = isinstance(columns[obs], np.ndarray)
    if stacked and lengths is None and "ep_rets" not in source:
        _check_axes(path, columns[obs], {field_of(name): rows for name, rows in columns.items()})
    episodes, padding = [], 0
    for index in range(len(columns[obs])):
        row = {name: np.asarray(rows[index]) for name, rows in columns.items()}
        steps = max(min(len(each) for each in row.values() if each.ndim and len(each) != 1), len(row[obs]) - 1, 1)
        if lengths is not None and not 0 < lengths[index] <= steps:
            raise InputError(f"{path} gives episode {index} a length of {lengths[index]}, but has {steps} steps of it.")
        ends = [lengths[index]] if lengths is not None else list(_ends(path, row, obs, steps)) if stacked else [steps]
        padding += steps - ends[-1]
        for start, end in zip([0, *ends], ends, strict=False):
            episode = {name: each[start:end] if each.ndim and len(each) > 1 else each for name, each in row.items()}
            # Only a row's very last observation is sure to be neither padding nor another episode's first.
            episodes.append(row if (start, end) == (0, steps) else episode)
    left_out = f", less {padding:,} steps of padding" if padding else ""
    log.info(f"{path} is read as {len(columns[obs]):,} rows of episodes by steps{left_out}.")
    return episodes


def _rows(values: Any) -> Any:
    return values if None in shape_of({"": values}, "") else np.asarray(unwrapped(values))


def _check_axes(path: Path, obs: np.ndarray, fields: Mapping[str | None, np.ndarray]) -> None:
    """Vector environments are logged as steps by environments, which has the same shape."""
    flags = [each.reshape(each.shape[:2]) != 0 for name, each in fields.items() if name in FLAGS and each.ndim > 1]
    ended = np.any(flags, axis=0) if flags else np.zeros((1, 1), bool)
    if len(obs) == 1 or (ended[:, -1].all() and not ended[:, :-1].any()):
        return
    sample, after = obs[:100, :100].astype(float), fields.get("next_observations")
    if after is not None and after.shape == obs.shape:
        misses = np.abs(after[:100, :100][:-1] - sample[1:]), np.abs(after[:100, :100][:, :-1] - sample[:, 1:])
    else:
        misses = np.abs(np.diff(sample, axis=0)), np.abs(np.diff(sample, axis=1))
    down, along = (np.nanmean(each, axis=(0, 1)) for each in misses)
    nearer = np.sum(down / (down + along + 1e-30)) < 0.46 * np.count_nonzero(down + along)
    if nearer or (ended[-1].all() and not ended[:-1].any()):
        raise InputError(
            f"{path} has observations of shape {obs.shape}, which look like steps by environments, not episodes by "
            f"steps. If they are, swap the first two axes of each array. If not, {ADD_LENGTHS}."
        )


def _ends(path: Path, row: Mapping[str, np.ndarray], obs: str, steps: int) -> Iterator[int]:
    """Where the episodes of one row end: it may hold several, as one environment's log does, and then padding."""
    flagged = np.zeros(steps, bool)
    for name, flag in row.items():
        if (field := field_of(name)) in FLAGS | MARKS and flag.size == steps:
            flag = as_flags(path, name, np.nan_to_num(flag))
            flagged |= np.append(flag[1:], False) if field == "starts" else flag
    values = np.nan_to_num(row[obs][:steps].reshape(steps, -1))
    tail = 1 + np.flatnonzero((values != values[-1]).any(axis=1)).max(initial=-1)
    # After a flag there may be one last observation, and then the same row over and over.
    last = next((each + 1 for each in np.flatnonzero(flagged) if each + 2 >= tail), steps)
    if last == steps and tail and (values[:tail] % 1 != 0).any():
        if not values[-1].any():
            last = tail
        elif steps - tail > 2 and not flagged[-1]:
            raise InputError(
                f"{path} has episodes whose last observation repeats. Is it padding? If so, {ADD_LENGTHS}."
            )
    if (flagged[: last - 1] & flagged[1:last]).any():
        raise InputError(f"{path} flags several steps in a row as an episode's last. To settle it, {ADD_LENGTHS}.")
    yield from np.flatnonzero(flagged[: last - 1]) + 1
    yield last
