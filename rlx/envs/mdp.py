"""A tabular MDP, and its file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse

from rlx.core.arrays import open_npz
from rlx.core.errors import InputError
from rlx.core.protocols import State

SUM_TOLERANCE = 1e-4
"""Rows may miss 1 by this much, as those saved in single precision do."""


@dataclass(frozen=True)
class TabularMdp:
    """The reward is that of the current state: its features times the weights."""

    transitions: sparse.csr_array
    """Row s * A + a is the distribution of the next state."""
    features: np.ndarray
    gamma: float
    start: np.ndarray
    true_weights: np.ndarray | None = None
    sink: int | None = None
    """The featureless state that terminal states lead to, where episodes end."""
    grid_size: int | None = None

    @property
    def states(self) -> int:
        return len(self.features)

    @property
    def actions(self) -> int:
        return self.transitions.shape[0] // self.states

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.concatenate([[0], self.transitions.data.cumsum()])

    def next_states(self, states: np.ndarray, actions: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Draw successors by inverting each row's distribution at `uniforms`."""
        rows = states * self.actions + actions
        first, end = self.transitions.indptr[rows], self.transitions.indptr[rows + 1]
        entries = np.searchsorted(self._cumulative, self._cumulative[first] + uniforms, side="right") - 1
        return self.transitions.indices[entries.clip(first, end - 1)].astype(np.int64)

    def state(self) -> State:
        table = self.transitions
        return {**{name: getattr(self, name) for name in self.__dataclass_fields__}} | {
            "transitions": {"data": table.data, "indices": table.indices, "indptr": table.indptr}
        }

    @classmethod
    def from_state(cls, state: State) -> TabularMdp:
        data, indices, indptr = (state["transitions"][name] for name in ("data", "indices", "indptr"))
        table = sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, len(state["features"])))
        table.check_format()
        return cls(**{**state, "transitions": table})


def read_mdp(path: Path) -> TabularMdp:
    """A user's own MDP, with every fault named."""
    with open_npz(path) as archive:
        arrays = {name.lower(): np.asarray(archive[name], np.float64) for name in archive if name.lower() in KEYS}
    for name in KEYS[:3]:
        if name not in arrays:
            raise InputError(f"{path} has no array '{name}'. It needs transitions[S, A, S], features[S, K] and gamma.")
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"{path}: {name}{np.argwhere(~np.isfinite(array))[0].tolist()} is not a finite number.")
    transitions, features, gamma = (arrays[name] for name in KEYS[:3])
    if transitions.ndim != 3 or transitions.shape[0] != transitions.shape[2] or not transitions.size:
        raise InputError(f"{path}: transitions has shape {transitions.shape}, but it must be [S, A, S].")
    states = len(transitions)
    if features.ndim != 2 or len(features) != states or not features.size:
        raise InputError(f"{path}: features has shape {features.shape}, but it must be [{states}, K].")
    if gamma.size != 1 or not 0 < gamma.item() < 1:
        raise InputError(f"{path}: gamma is {gamma}, but it must be one number between 0 and 1.")
    start = arrays.setdefault("start", np.full(states, 1 / states))
    for name, size in (("start", states), ("true_weights", features.shape[1])):
        if name in arrays and arrays[name].shape != (size,):
            raise InputError(f"{path}: {name} has shape {arrays[name].shape}, but it must be [{size}].")
    for name, rows in (("transitions", transitions), ("start", start)):
        _normalize(path, name, rows)
    table = sparse.csr_array(transitions.reshape(-1, states))
    return TabularMdp(table, features, gamma.item(), start, arrays.get("true_weights"))


KEYS = ("transitions", "features", "gamma", "start", "true_weights")


def _normalize(path: Path, name: str, rows: np.ndarray) -> None:
    sums, negative = rows.sum(axis=-1, keepdims=True), (rows < 0).any(axis=-1, keepdims=True)
    wrong = np.argwhere(negative | (np.abs(sums - 1) > SUM_TOLERANCE))
    if len(wrong):
        first = tuple(wrong[0])
        place = f"{name}[{first[0]}, {first[1]}] (state {first[0]}, action {first[1]})" if rows.ndim == 3 else name
        problem = "has a negative entry" if rows[first[:-1]].min() < 0 else f"sums to {sums[first]:.6g}"
        others = f" {len(wrong) - 1} more rows are wrong too." if len(wrong) > 1 else ""
        raise InputError(f"{path}: {place} {problem}, but probabilities must sum to 1.{others}")
    rows /= sums
