"""Arrays with a row for each episode: stacked as episodes by steps and perhaps padded, or lists of unequal length."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.arrays import shape_of
from rlx.core.errors import InputError
from rlx.core.pickles import unwrapped
from rlx.data.fields import Request, as_flags, by_part, stated_lengths
from rlx.data.names import FIELDS, FLAGS, MARKS, field_of, spelled
from rlx.envs import spaces
from rlx.envs.task import Task

ADD_LENGTHS = "add 'lengths', with the number of steps in each episode"
SAMPLE, SHORTEST = 100, 10
log = logging.getLogger(__name__)


def is_stacked(source: Mapping[str, Any], task: Task | None) -> bool:
    """The second axis counts steps if rewards or flags have it too, or else if the task's observations lack it."""
    shapes = {field: shape_of(source, key) for key, field in _fields(source).items()}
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


def _fields(source: Mapping[str, Any]) -> dict[str, str]:
    """The arrays that are read, and as what. Beside `obs`, neither `states` nor `obs_mean` is."""
    groups = {key: str(key).split("/")[0] for key in source}
    fields = {key: field for key in source if (field := field_of(key))}
    return {key: field for key, field in fields.items() if spelled(groups.values(), field) in (None, groups[key])}


def unstack(path: Path, source: Mapping[str, Any], request: Request) -> list[dict[str, Any]]:
    """A record for each episode, without padding."""
    wanted = [*_fields(source), *(key for key in request.obs_keys or () if key in source)]
    columns = {name: _rows(part) for key in wanted for name, part in by_part(source[key], f"{key}/").items()}
    lengths = stated_lengths(source)
    counts = {name: len(rows) for name, rows in (columns | ({} if lengths is None else {"lengths": lengths})).items()}
    if len(set(counts.values())) > 1:
        told = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        raise InputError(f"{path} has arrays with a row for each episode, but unequal numbers of rows ({told}).")
    obs = next(name for name in columns if field_of(name) == "observations")
    stacked = isinstance(columns[obs], np.ndarray)
    if stacked and lengths is None and "ep_rets" not in source:
        _check_axes(path, columns[obs], {field_of(name): rows for name, rows in columns.items()}, request.task)
    episodes, padding = [], 0
    for index in range(len(columns[obs])):
        row = {name: np.asarray(rows[index]) for name, rows in columns.items()}
        sizes = [len(each) for each in row.values() if each.ndim]
        steps = len(row[obs]) - (len(row[obs]) > 2 and len(row[obs]) - 1 in sizes)
        if lengths is not None and not 0 < lengths[index] <= steps:
            raise InputError(f"{path} gives episode {index} a length of {lengths[index]}, but has {steps} steps of it.")
        ends = [lengths[index]] if lengths is not None else _ends(path, row, obs, steps) if stacked else [steps]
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


def _check_axes(path: Path, obs: np.ndarray, fields: Mapping[str | None, np.ndarray], task: Task | None) -> None:
    """Vector environments are logged as steps by environments, which has the same shape."""
    flags = [each.reshape(each.shape[:2]) != 0 for name, each in fields.items() if name in FLAGS and each.ndim > 1]
    ended = np.any(flags, axis=0) if flags else np.zeros((1, 1), bool)
    whole = task and obs.shape[1] - task.horizon in (0, 1) and len(obs) != task.horizon
    if whole or 1 in obs.shape[:2] or (ended[:, -1].all() and not ended[:, :-1].any()):
        return
    causes = [obs, *(fields[name] for name in ("actions", "next_observations") if name in fields)]
    steps = min(SAMPLE, *(each.shape[1] for each in causes))
    samples = [np.nan_to_num(each[:SAMPLE, :steps].astype(np.float32), posinf=0, neginf=0) for each in causes]
    samples = [each.reshape(*each.shape[:2], -1)[..., :: 1 + each[0, 0].size // SAMPLE] for each in samples]
    down, along = _surprise(samples), _surprise([each.swapaxes(0, 1) for each in samples])
    # Above a half, a step follows better from the one beside it. Few environments for many steps is the usual log,
    # so that shape needs evidence to pass, where any other needs evidence to fail.
    score = (down / (down + along + 1e-30)).sum() / max(1, np.count_nonzero(down + along))
    needed = 0.35 if len(obs) <= obs.shape[1] else 0.55 if obs.shape[1] >= SHORTEST else np.inf
    if score < needed or (ended[-1].all() and not ended[:-1].any()):
        raise InputError(
            f"{path} has observations of shape {obs.shape}, which may be steps by environments, not episodes by "
            f"steps. If they are, swap the first two axes of each array. If not, {ADD_LENGTHS}."
        )


def _surprise(samples: list[np.ndarray]) -> np.ndarray:
    """How badly a linear fit foretells each observed value from the row above. A fast gait is not merely smooth."""
    before = np.concatenate([*samples, np.ones_like(samples[0][..., :1])], axis=2)[:-1]
    before, changes = (each.reshape(-1, each.shape[2]) for each in (before, np.diff(samples[0], axis=0)))
    if samples[0][..., 0].size > 5 * before.shape[1]:
        changes = changes - before @ np.linalg.lstsq(before, changes)[0]
    return np.abs(changes).mean(axis=0)


def _ends(path: Path, row: Mapping[str, np.ndarray], obs: str, steps: int) -> list[Any]:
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
    return [*np.flatnonzero(flagged[: last - 1]) + 1, last]
