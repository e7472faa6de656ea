"""Dict observations, whose parts a file holds by name, or side by side in an order that it does not state."""

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces

from rlx.core.errors import InputError
from rlx.data.names import listed, plain
from rlx.data.plausible import Habits, probe
from rlx.envs import spaces
from rlx.envs.endings import own_env
from rlx.envs.task import Task

MOST_PERMUTED = 6
log = logging.getLogger(__name__)


def join_parts(path: Path, parts: Mapping[str, np.ndarray], space: gym_spaces.Space) -> np.ndarray:
    """Parts by name, such as `speed` or `arm/angle`, side by side as the task has them."""
    found = {plain(name).replace(".", "/"): array.reshape(len(array), -1) for name, array in sorted(parts.items())}
    leaves = leaves_of(space)
    if missing := [name for name in leaves if name not in found]:
        raise InputError(
            f"{path} has observations in the parts {listed(list(found))}, but the environment needs {listed(missing)}."
        )
    for name, leaf in leaves.items():
        if found[name].shape[1] not in (_width(leaf, True), _width(leaf, False)):
            raise InputError(f"{path} has {found[name].shape[1]} values for '{name}', which is {leaf}. Check env=.")
        if not isinstance(leaf, gym_spaces.Box) and not _fits(found[name], leaf):
            raise InputError(f"{path} has values for '{name}' that are outside {leaf}. Check env=.")
    return np.hstack([_flat(found[name], leaf) for name, leaf in leaves.items()])


def leaves_of(space: gym_spaces.Space, prefix: str = "") -> dict[str, gym_spaces.Space]:
    if not isinstance(space, gym_spaces.Dict | gym_spaces.Tuple):
        return {prefix.removesuffix("/"): space}
    parts = space.items() if isinstance(space, gym_spaces.Dict) else enumerate(space)
    return {name: leaf for key, part in parts for name, leaf in leaves_of(part, f"{prefix}{plain(key)}/").items()}


def column_order(path: Path, task: Task, obs: np.ndarray, offsets: np.ndarray) -> Sequence[str] | None:
    """The order of the parts in flat observations, or None if their width is not the task's.

    Gymnasium sorts a Dict's keys, but whoever joins an observation's values gets them as the environment wrote them.
    """
    space = task.native_spaces[0]
    leaves = leaves_of(space)
    if obs.shape[1:] not in [(sum(_width(leaf, hot) for leaf in leaves.values()),) for hot in (True, False)]:
        return None
    if not isinstance(space, gym_spaces.Dict) or len(leaves) == 1:
        return list(leaves)
    with own_env(task) as env:
        usual = list(dict.fromkeys([tuple(leaves), tuple(_keys(env.reset(seed=0)[0], space))]))
    head = obs[:2000]

    def fitting(orders: Any) -> list[tuple[str, ...]]:
        readings = {order: split(head, order, space) for order in orders}
        return [order for order, parts in readings.items() if all(_fits(parts[name], leaves[name]) for name in order)]

    orders = fitting(usual) or fitting(permutations(leaves) if len(leaves) <= MOST_PERMUTED else []) or usual
    if len(orders) > 1:
        own = probe(task)
        readings = (join_parts(path, split(head, each, space), space) for each in orders)
        faults = np.array([Habits.of(each, offsets).differences(own) for each in readings])
        orders = [orders[index] for index in np.flatnonzero(faults == faults.min())]
    if len(orders) > 1:
        raise InputError(
            f"{path} has flat observations, whose parts could be in the order {listed(orders[0])} or "
            f"{listed(orders[1])}. Save each part under its name, as in obs_{orders[0][0]}."
        )
    log.info(f"{path}: each observation is read as {listed(orders[0])}, in that order.")
    return orders[0]


def split(obs: np.ndarray, order: Sequence[str], space: gym_spaces.Space) -> dict[str, np.ndarray]:
    leaves, hot = leaves_of(space), obs.shape[1] == gym_spaces.flatdim(space)
    cuts = np.cumsum([_width(leaves[name], hot) for name in order])[:-1]
    return dict(zip(order, np.split(obs, cuts, axis=1), strict=True))


def _keys(obs: Any, space: gym_spaces.Dict) -> list[str]:
    return [name for key in obs if key in space.spaces for name in leaves_of(space[key], f"{plain(key)}/")]


def _width(leaf: gym_spaces.Space, one_hot: bool) -> int:
    return gym_spaces.flatdim(leaf) if one_hot else math.prod(spaces.shape_of(leaf))


def _flat(values: np.ndarray, leaf: gym_spaces.Space) -> np.ndarray:
    one_hot = values.shape[1] == gym_spaces.flatdim(leaf)
    return (
        values.astype(np.float32, copy=False)
        if one_hot
        else spaces.convert_observations(gym_spaces.Tuple([leaf]), [values])
    )


def _fits(values: np.ndarray, leaf: Any) -> bool:
    flat = _flat(values, leaf)
    if isinstance(leaf, gym_spaces.Box):
        slack = 0.01 * (leaf.high.astype(float) - leaf.low).ravel()
        return bool(((flat >= leaf.low.ravel() - slack) & (flat <= leaf.high.ravel() + slack)).all())
    choices = isinstance(leaf, gym_spaces.MultiBinary) or (flat.sum(axis=1) == _width(leaf, False)).all()
    return bool(choices and np.isin(flat, (0, 1)).all())
