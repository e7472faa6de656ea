"""CSV logs with a row per step, which include a tabular MDP's `state,action` files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from rlx.core.errors import InputError
from rlx.data.flat import read_flat
from rlx.data.raw import SPELLINGS, Raw
from rlx.data.tables import Table, read_table
from rlx.envs.task import Task

EPISODE_NAMES = ("episode", "episode_id", "episode_index", "ep", "trajectory", "trajectory_id", "traj")
STEP_NAMES = ("step", "t", "timestep")
HEADER = "header row with columns such as obs_0, obs_1, action (or state, action)"


def _columns(header: list[str], field: str) -> list[int]:
    """The columns of a field: `obs`, or `obs_0`, `obs1`, `obs[2]` by their numbers, or `obs_x` as they stand."""
    prefix = "|".join(SPELLINGS[field])
    suffix = r"(?:[_.\[]?(\d+)\]?|[_.]\w+)?" if field in ("observations", "next_observations", "actions") else "()"
    matches = [(column, re.fullmatch(f"(?:{prefix}){suffix}", name)) for column, name in enumerate(header)]
    found = [(column, match[1]) for column, match in matches if match]
    numbered = sorted((int(number), column) for column, number in found if number)
    plain = [column for column, _ in found if header[column] in SPELLINGS[field]]
    return [column for _, column in numbered] or plain or [column for column, _ in found]


def read_log(path: Path, task: Task | None) -> Raw:
    table = read_table(path, lambda row: len(row) > 1 and bool(_columns(row, "observations")), HEADER)
    assert table.header is not None
    arrays = {}
    for field in SPELLINGS:
        columns = _columns(table.header, field)
        if len({table.header[column] for column in columns}) < len(columns):
            raise InputError(f"{path} has two {field} columns of the same name. Keep one.")
        if columns:
            arrays[field] = table.numbers(columns)
    lines, names = table.cells.index.to_numpy(), None
    column = table.find(*EPISODE_NAMES)
    if column is not None:
        episode, labels = pd.factorize(np.array(table.texts(column)))
        # Vector environments log their episodes interleaved, and spreadsheets get sorted.
        order = np.lexsort([_step_numbers(table), episode])
        arrays, lines = {field: array[order] for field, array in arrays.items()}, lines[order]
        arrays["episode_terminals"] = np.diff(episode[order], append=-1) != 0
        # A numeric label would clash with the row numbers that preferences may use.
        names = None if all(label.isdigit() for label in labels) else tuple(labels.tolist())
    elif task and task.mdp and not {"terminals", "timeouts"} & set(arrays) and "actions" in arrays:
        arrays["episode_terminals"] = _impossible_moves(task, arrays["observations"][:, 0], arrays["actions"][:, 0])
    elif not {"terminals", "timeouts", "next_observations"} & set(arrays):
        arrays["episode_terminals"] = np.diff(_step_numbers(table), append=-np.inf) <= 0
    raw = read_flat(path, arrays, task)
    raw.lines, raw.names = lines, names if names and len(names) == len(raw.offsets) - 1 else None
    return raw


def _step_numbers(table: Table) -> np.ndarray:
    column = table.find("step") if "step" in (table.header or []) else table.find(*STEP_NAMES)
    return np.arange(len(table.cells)) if column is None else table.numbers([column])[:, 0]


def _impossible_moves(task: Task, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Rows that the next one cannot follow. Values out of range are left for the checks to name."""
    assert task.mdp is not None
    mdp = task.mdp
    states, actions = states.clip(0, mdp.states - 1).astype(int), actions.clip(0, mdp.actions - 1).astype(int)
    return mdp.transitions[states * mdp.actions + actions, np.roll(states, -1)] == 0
