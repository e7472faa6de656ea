"""CSV logs with a row per step, which include a tabular MDP's `state,action` files."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from rlx.core.errors import InputError
from rlx.data.boundaries import Numbering
from rlx.data.fields import Request, as_flags
from rlx.data.final_rows import add_finals, without_final_rows
from rlx.data.flat import read_flat
from rlx.data.layout import is_number, is_value
from rlx.data.names import FIELDS, FLAGS, MARKS, SPELLINGS, SUMMARY, is_a, listed, plain
from rlx.data.parts import leaves_of
from rlx.data.raw import Raw
from rlx.data.tables import LIST, Table, read_large_table, read_table
from rlx.envs.task import Task

HEADER = "header row with columns such as obs_0, obs_1, action (or state, action)"
NUMBERED = r"[_.]?[\[(]?(\d+)[\])]?"
NAMED = r"[_./](?!(.*_)?(next|id|idx|index|name|label|value|probs?|logp|logprob|mask|time)$|next)\w+"
log = logging.getLogger(__name__)


def _columns(header: list[str], prefixes: tuple[str, ...], suffixes: tuple[str, ...]) -> list[int]:
    """The columns of a field: `obs_0`, `obs1`, `obs[2]` by their numbers, or else `obs`, or `obs_x` as they stand."""
    for suffix in suffixes:
        for prefix in prefixes:
            pattern = re.compile(f"{prefix.replace('_', '_?')}{suffix}")
            found = [(match, column) for column, name in enumerate(header) if (match := pattern.fullmatch(name))]
            if found:
                found.sort(key=lambda each: int(each[0][1]) if suffix == NUMBERED else 0)
                return [column for _, column in found]
    return []


def _roles(header: list[str], request: Request) -> dict[str, list[int]]:
    """The columns of each field, and of each part of a Dict observation where all are named."""
    roles = {
        field: _columns(header, spellings, (NUMBERED, "", NAMED) if field in FIELDS and field != "rewards" else ("",))
        for field, spellings in SPELLINGS.items()
    }
    space, keys = request.task and request.task.native_spaces[0], [plain(key) for key in request.obs_keys or ()]
    for field, bare in (("observations", ""), ("next_observations", "next_")):
        starts = (*(f"{each}[_./]" for each in FIELDS[field]), bare)
        parts = {
            name: _columns(header, tuple(f"{start}{part}" for start in starts), ("", NUMBERED, NAMED))
            for name in keys or (leaves_of(space) if isinstance(space, Dict) else ())
            for part in [re.escape(name).replace("/", "[_./]")]
        }
        if parts and all(parts.values()):
            roles |= {field: []} | {f"{field}/{name}": columns for name, columns in parts.items()}
        elif keys:
            roles[field] = []
    return {field: columns for field, columns in roles.items() if columns}


def read_log(path: Path, request: Request) -> Raw:
    def is_header(row: list[str]) -> bool:
        return len(row) > 1 and bool(_observed(_roles(row, request)))

    def groups(header: list[str]) -> list[list[int]]:
        return [
            columns for role, columns in _roles(header, request).items() if "observations" in role or role == "actions"
        ]

    table = read_large_table(path, is_header, groups, request.threads)
    return read_rows(table or read_table(path, is_header, _expected(request)), request)


def _observed(roles: dict[str, list[int]]) -> list[int]:
    return [column for role, columns in roles.items() if role.startswith("observations") for column in columns]


def _expected(request: Request) -> str:
    return f"header row with columns for obs_keys={listed(request.obs_keys)}" if request.obs_keys else HEADER


def read_rows(table: Table, request: Request) -> Raw:
    assert table.header is not None
    path, task, roles = table.path, request.task, _roles(table.header, request)
    if not _observed(roles):
        raise InputError(f"{path} has no {_expected(request)}. It has: {listed(table.header, 12)}.")
    for field, columns in roles.items():
        if len({table.header[column] for column in columns}) < len(columns):
            raise InputError(f"{path} has two {field} columns of the same name. Keep one.")
    table = _without_summaries(_without_units(table))
    used = {column for columns in roles.values() for column in columns}
    spare = {table.name(column): column for column in table.cells if column not in used and table.words(column, 1)}
    numbering = Numbering.among(spare)
    table, finals = without_final_rows(table, roles, numbering)
    arrays: dict[str, Any] = {}
    for field, columns in roles.items():
        values = table.vectors(columns)
        arrays[field] = as_flags(path, field, values) if field in FLAGS | MARKS else values
    for name in numbering.columns:
        if name not in numbering.groups or table.cells[spare[name]].notna().all():
            arrays[name] = _numbering(table, name, counts=name == numbering.step)
            roles.setdefault("step" if name == numbering.step else "episode", []).append(spare.pop(name))
    restarts = numbering.step and (np.diff(arrays[numbering.step], axis=0) <= 0).any()
    if not (numbering.episode or restarts or {*FLAGS, *MARKS, "next_observations"} & set(roles)):
        _ask_about_runs(table, spare)
        if task and task.mdp and "actions" in arrays:
            arrays["episode_terminals"] = _impossible_moves(path, task, arrays["observations"], arrays["actions"])
    table.report(roles)
    raw = read_flat(path, arrays, request, table.cells.index)
    if finals is not None:
        add_finals(raw, finals, roles, request)
    if raw.unmarked:
        log.info(f"{path} has no column that marks episodes, so its rows are read as {len(raw.endings):,}.")
    return raw


def _numbering(table: Table, name: str, counts: bool) -> np.ndarray:
    """A column of numbers must hold nothing else: a slip in it would pass for an episode of its own."""
    column = table.find(name)
    assert column is not None
    if not counts:
        codes, labels = table.coded(column)
        whole = np.array([label.isascii() and label.lstrip("-").isdecimal() for label in labels])
        if not 0 < np.count_nonzero(~whole[codes]) == np.count_nonzero(~whole) < len(codes) / 2:
            return np.array(labels)[codes]
    return table.numbers([column])


def _without_units(table: Table) -> Table:
    """Instruments write a row such as `m, m/s, rad` under the header."""
    cells = [str(cell).strip() for cell in table.cells.iloc[0].dropna()]
    numbers = any(is_number(cell) or (LIST.match(cell) and re.search(r"(?<![\w^-])\d", cell)) for cell in cells)
    units = not numbers and any(cell == "-" or not is_value(cell) for cell in cells) and len(table.cells) > 1
    return table.without(table.cells.index[: int(units)], "holds units")


def _without_summaries(table: Table) -> Table:
    """A last row such as `Total` is no step: its first cell says so, and no other row's does."""
    firsts = table.cells.iloc[-8:].apply(lambda row: str(row.dropna().iloc[0]), axis=1)
    summaries = firsts.map(lambda cell: is_a(plain(cell), SUMMARY)) & ~firsts.duplicated(keep=False)
    return table.without(firsts.index[summaries[::-1].cummin()[::-1]], "sums up the others")


def _ask_about_runs(table: Table, spare: dict[str, int]) -> None:
    """Where nothing else marks the episodes, a column that holds each value for a while may do so."""
    for name, column in spare.items():
        cells = table.cells[column]
        if 1 < cells.nunique() == (cells != cells.shift()).sum() <= len(cells) / 2:
            raise InputError(
                f"{table.path}: column {name} could number the episodes. If it does, name it 'episode'. "
                "If not, remove it."
            )


def _impossible_moves(path: Path, task: Task, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Rows that the next one cannot follow. Values out of range are left for the checks to name."""
    assert task.mdp is not None
    mdp = task.mdp
    states, actions = (
        states[:, 0].clip(0, mdp.states - 1).astype(int),
        actions[:, 0].clip(0, mdp.actions - 1).astype(int),
    )
    ends = mdp.transitions[states * mdp.actions + actions, np.roll(states, -1)] == 0
    log.info(f"{path} numbers no episodes, so one ends at each of {ends[:-1].sum():,} moves that the model forbids.")
    return ends
