"""Logs whose episodes end on a row with an observation and no action."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rlx.core.errors import InputError
from rlx.data.boundaries import Numbering
from rlx.data.fields import Request, read_fields
from rlx.data.names import FIELDS
from rlx.data.raw import Raw
from rlx.data.tables import Table

type Roles = Mapping[str, list[int]]


def without_final_rows(table: Table, roles: Roles, numbering: Numbering) -> tuple[Table, Table | None]:
    """The steps, and the rows that follow episodes' last steps, each under its step's line.

    Where any blank action is not plainly at an episode's end, all stay, and are refused as gaps.
    """
    cells = table.cells
    if "actions" not in roles or not cells[roles["actions"][0]].hasnans:
        return table, None
    rows = np.flatnonzero(cells[roles["actions"]].isna().all(axis=1))
    if not len(rows) or rows[0] == 0 or (np.diff(rows) == 1).any():
        return table, None

    def near(columns: list[int], offset: int) -> np.ndarray:
        return np.nan_to_num(replace(table, cells=cells.iloc[(rows + offset) % len(cells)]).values(columns))

    flags = [columns[0] for role, columns in roles.items() if role.split("/")[0] not in (*FIELDS, "starts")]
    last, follows = rows == len(cells) - 1, np.ones(len(rows), bool)
    if numbering.episode:
        episodes = cells[table.find(numbering.episode)].to_numpy()
        last |= episodes[rows] != episodes[(rows + 1) % len(cells)]
        follows &= episodes[rows] == episodes[rows - 1]
    if numbering.step and (step := table.find(numbering.step)) is not None:
        before, own, after = (near([step], offset)[:, 0] for offset in (-1, 0, 1))
        last |= after < own
        follows &= before < own
    ended = np.maximum(near(flags, -1), near(flags, 0))
    last |= ended.any(axis=1) | near(roles.get("starts", []), 1).any(axis=1)
    if not (last & follows).all():
        return table, None
    if (rewarded := near(roles.get("rewards", []), 0).any(axis=1)).any():
        raise InputError(
            f"{table.path}, line {cells.index[rows[rewarded.argmax()]]}, has a reward but no action. "
            "Put each reward in the row of the action that earned it."
        )
    steps = cells.copy()
    for index, column in enumerate(flags):  # a flag may stand on either row
        values = table.values([column])[:, 0]
        values[rows - 1] = ended[:, index]
        steps[column] = values
    finals = replace(table, cells=cells.iloc[rows].set_axis(cells.index[rows - 1]), blocks={})
    return replace(table, cells=steps).without(cells.index[rows], "has no action, and ends its episode"), finals


def add_finals(raw: Raw, finals: Table, roles: Roles, request: Request) -> None:
    """They serve only where every episode has one."""
    lines = raw.lines[raw.offsets[1:] - 1]
    if len(inside := finals.cells.index.difference(lines)):
        raise InputError(f"{finals.path}: the row after line {inside[0]} has no action, but its episode goes on.")
    if len(lines) == len(finals.cells):
        finals = replace(finals, cells=finals.cells.loc[lines])
        observed = {role: finals.vectors(columns) for role, columns in roles.items() if role.startswith("observations")}
        raw.final_observations = read_fields(finals.path, observed, request)[0]["observations"]
