"""Preferences as rows of (better, worse), from a ranking or from a user's file."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from rlx.core.errors import InputError
from rlx.data.names import label
from rlx.store.files import atomic_write, digest_path, write_text
from rlx.store.sheets import as_csv

MOST_PAIRS = 2_000_000
MOST_RANKED = 2000
TIE = 1e-9
HEADER = ("better", "worse")


def ranked_pairs(scores: np.ndarray) -> np.ndarray:
    """Every pair that the scores order. Ties give none."""
    if len(scores) > MOST_RANKED:
        raise InputError(
            f"ranking {len(scores):,} episodes gives over {MOST_PAIRS:,} pairs, which is the limit. "
            f"Use at most {MOST_RANKED:,} episodes, or choose the pairs with preferences=FILE."
        )
    return np.argwhere(scores[:, None] - scores > TIE * np.abs(scores).max())


def read_preferences(path: Path, names: Sequence[str], numbered: int) -> np.ndarray:
    """Pairs of indices into `names`, of which the first `numbered` are episodes.

    Those also answer to their row numbers, unless their own file numbered them.
    """
    from rlx.data.tables import read_table

    table = read_table(path, lambda row: set(HEADER) <= set(row), "header row with columns better,worse")
    if len(table.cells) > MOST_PAIRS:
        raise InputError(f"{path} has {len(table.cells):,} preferences, over the limit of {MOST_PAIRS:,}.")
    cells = {column: table.texts(column) for name in HEADER if (column := table.find(name)) is not None}
    index, columns = _Index(names, numbered, {cell for each in cells.values() for cell in each}), []
    for column, texts in cells.items():
        found: dict[str, int] = {}
        for line, cell in zip(table.cells.index, texts, strict=True):
            if cell not in found:
                found[cell] = index.find(cell, table.place(line, column))
        columns.append([found[cell] for cell in texts])
    pairs = np.array(columns).T
    if (same := pairs[:, 0] == pairs[:, 1]).any():
        line, name = table.cells.index[same.argmax()], names[int(pairs[same.argmax(), 0])]
        raise InputError(f"{path}, line {line}, prefers {name} to itself. Correct it or remove the row.")
    if len(table.cells.columns) > len(HEADER):
        table.report({"preferences": list(cells)})
    return pairs


def write_preferences(path: Path, pairs: Sequence[tuple[str, str]]) -> None:
    write_text(path, as_csv([HEADER, *pairs]))


def keep_original(path: Path, pairs: Sequence[tuple[str, str]]) -> None:
    """Copy a file that `write_preferences` would change by more than new rows: it may hold notes, or other columns."""
    if path.exists() and path.read_bytes() != as_csv([HEADER, *pairs]).encode():
        with atomic_write(path.with_stem(f"{path.stem}.original-{digest_path(path)[:6]}")) as file:
            file.write(path.read_bytes())


def _loosely(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFKC", name).casefold()


def _number(cell: str) -> int | None:
    return int(label(cell)) if label(cell).isdecimal() else None


class _Index:
    """Finds an episode by its exact name, then by its number, then by a looser spelling."""

    def __init__(self, names: Sequence[str], numbered: int, cells: set[str]) -> None:
        self.names = names
        self.spellings: list[dict[str, list[int]]] = [{}, {}, {}, {}]
        for row, name in enumerate(names):
            loose = _loosely(name)
            for known, key in zip(
                self.spellings, (name, loose, PurePath(loose).name, PurePath(loose).stem), strict=True
            ):
                known.setdefault(key, []).append(row)
        own: dict[int, list[int]] = {}
        parts = [match for name in names[:numbered] if (match := re.fullmatch(r"(\D*)(\d+)(#\d+)?", name))]
        if len(parts) == numbered and len({match[1] for match in parts}) == 1:
            for row, match in enumerate(parts):
                own.setdefault(int(match[2]), []).append(row)
        rows = {row: [row] for row in range(numbered)}
        # Beside names such as flight_07, a 7 could be that one or row 7, unless only one reading fits the whole file.
        used = {number for cell in cells if (number := _number(cell)) is not None}
        readings = [own] if own and not parts[0][1] else [each for each in (rows, own) if used <= set(each)] or [rows]
        self.numbers = {key: sorted({row for each in readings for row in each.get(key, [])}) for key in readings[0]}
        self.known = f"a row number from 0 to {numbered - 1}"
        if readings[0] is own and own:
            self.known = f"one of the episodes' numbers (from {min(own)} to {max(own)})"

    def find(self, cell: str, place: str) -> int:
        # This is how `as_csv` writes a name that begins like a formula.
        if cell.startswith("'") and cell[1:] in self.spellings[0]:
            cell = cell[1:]
        number = _number(cell)
        by_number = None if number is None else self.numbers.get(number)
        for rows in (
            self.spellings[0].get(cell),
            by_number,
            *(each.get(_loosely(cell)) for each in self.spellings[1:]),
        ):
            if rows and len(rows) > 1:
                listed = " or ".join(self.names[each] for each in rows[:3])
                raise InputError(f"{place}: '{cell}' could be {listed}. Use its full name.")
            if rows:
                return rows[0]
        close = difflib.get_close_matches(cell, self.names[-1000:], n=1, cutoff=0.8)
        hint = f"Did you mean {close[0]}?" if close else "To rank a policy, first run `rlx evaluate` on it."
        raise InputError(f"{place}: '{cell}' is neither {self.known} nor a known name. {hint}")
