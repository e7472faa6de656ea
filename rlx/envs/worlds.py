"""Tabular MDPs from their settings. In a generated one, each state has one of K one-hot features.

The true weights come from the default prior, the unit sphere, so that posterior and true returns share their units.
"""

from pathlib import Path

import numpy as np
from scipy import sparse

from rlx.core.errors import InputError
from rlx.core.seeding import stream
from rlx.envs.mdp import TabularMdp, read_mdp
from rlx.envs.settings import FileMdp, Gridworld, RandomMdp
from rlx.envs.tabular import tabular_task
from rlx.envs.task import Task

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
"""Up, down, left and right, as (row, column)."""


def gridworld_task(settings: Gridworld, threads: int) -> Task:
    return tabular_task(settings, gridworld(settings))


def random_task(settings: RandomMdp, threads: int) -> Task:
    return tabular_task(settings, random_mdp(settings))


def file_task(settings: FileMdp, threads: int) -> Task:
    if settings.file is None:
        raise InputError("env=tabular needs env.file: an .npz with transitions[S, A, S], features[S, K] and gamma.")
    return tabular_task(settings, read_mdp(Path(settings.file)))


def gridworld(settings: Gridworld) -> TabularMdp:
    """Cells are numbered row by row. With probability `slip` a move goes sideways, to either side alike."""
    size, cells = settings.size, settings.size**2
    for cell in settings.terminals:
        if cell >= cells:
            raise InputError(f"env.terminals has {cell}, but a {size} x {size} grid has cells 0 to {cells - 1}.")
    positions = np.stack(np.divmod(np.arange(cells), size), axis=1)
    reached = (positions[:, None] + MOVES).clip(0, size - 1) @ [size, 1]
    features, weights = _rewards(cells, settings.features, stream(settings.seed, "world"))
    start, sink = np.ones(cells), None
    if settings.terminals:
        sink = cells
        reached = np.vstack([reached, np.full(len(MOVES), sink)])
        reached[settings.terminals] = sink
        features, start = np.vstack([features, np.zeros(settings.features)]), np.append(start, 0)
    alignment = MOVES @ MOVES.T
    chances = (alignment == 1) * (1 - settings.slip) + (alignment == 0) * settings.slip / 2
    transitions = _table(np.repeat(reached, len(MOVES), axis=0), np.tile(chances, (len(reached), 1)), len(reached))
    return TabularMdp(transitions, features, settings.gamma, start / cells, weights, sink, size)


def random_mdp(settings: RandomMdp) -> TabularMdp:
    """Each action leads to a few random states, with chances drawn uniformly from the simplex."""
    rng, states = stream(settings.seed, "world"), settings.states
    features, weights = _rewards(states, settings.features, rng)
    reached = rng.integers(states, size=(states * settings.actions, settings.successors))
    transitions = _table(reached, rng.dirichlet(np.ones(settings.successors), len(reached)), states)
    return TabularMdp(transitions, features, settings.gamma, np.full(states, 1 / states), weights)


def _rewards(states: int, kinds: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    weights = rng.normal(size=kinds)
    return np.eye(kinds)[rng.integers(kinds, size=states)], weights / np.linalg.norm(weights)


def _table(reached: np.ndarray, chances: np.ndarray, states: int) -> sparse.csr_array:
    rows = np.repeat(np.arange(len(reached)), reached.shape[1])
    table = sparse.csr_array((chances.ravel(), (rows, reached.ravel())), shape=(len(reached), states))
    table.eliminate_zeros()
    return table
