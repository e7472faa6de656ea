"""A user's own feature sums: a CSV or `.npy` file with one row per episode or policy."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlx.core.errors import InputError, reading
from rlx.core.limits import MOST_FEATURES, check_file
from rlx.data.tables import Table, is_number, read_table

NAME_COLUMNS = ("name", "names", "episode", "policy", "id")
SUMMARY_ROWS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class FeatureTable:
    rows: np.ndarray
    names: list[str] | None = None
    columns: list[str] | None = None


def read_features(path: Path) -> FeatureTable:
    table = FeatureTable(_read_npy(path)) if path.suffix.lower() == ".npy" else _read_csv(path)
    if table.rows.shape[1] > MOST_FEATURES:
        raise InputError(
            f"{path} has {table.rows.shape[1]:,} features, over the limit of {MOST_FEATURES:,}. Use fewer."
        )
    return table


def read_matching_features(path: Path, size: int, columns: list[str] | None) -> FeatureTable:
    """Rows of the same `size` features as a run's. Where both name their columns, the names decide the order."""
    table = read_features(path)
    if table.rows.shape[1] != size:
        raise InputError(f"{path} has {table.rows.shape[1]} features a row, but the posterior has {size}.")
    if not columns or not table.columns or table.columns == columns or set(columns).isdisjoint(table.columns):
        return table
    for name in columns:
        if table.columns.count(name) != 1:
            raise InputError(f"{path} needs one column named '{name}', as the run's features have.")
    return FeatureTable(table.rows[:, [table.columns.index(name) for name in columns]], table.names, columns)


def _read_npy(path: Path) -> np.ndarray:
    check_file(path)
    with reading(path, "Is it one array of numbers, written by numpy.save?"):
        rows = np.array(np.lib.format.open_memmap(path, "r"), np.float64, ndmin=2)
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"{path} has shape {rows.shape}, but it must be [episodes, features].")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(f"{path}, row {row}, column {column} is {rows[row, column]}. Correct it or remove the row.")
    return rows


def _read_csv(path: Path) -> FeatureTable:
    table = read_table(path)
    columns, names = list(table.cells.columns), None
    header = table.header or ["?"] * (columns[-1] + 1)
    if header[columns[0]] == "" and len(columns) > 1 and header[columns[1]] == "name":
        columns = columns[1:]  # pandas' row index
    first = table.cells[columns[0]].dropna().astype(str).str.strip()
    label = table.find("name")
    if label is None and (header[columns[0]] in ("", *NAME_COLUMNS) or first.map(is_number).mean() < 0.5):
        label = columns[0]
    if label is not None:
        names = table.texts(label)
        columns.remove(label)
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path} has {count} rows named '{name}'. Give each its own name.")
        if names[-1].casefold().rstrip(":") in SUMMARY_ROWS:
            raise InputError(f"{path} ends with a row named '{names[-1]}', which is no episode. Remove or rename it.")
    columns = [column for column in columns if not (table.header and _holds_remarks(table, column))]
    if not columns:
        raise InputError(f"{path} has no columns of numbers.")
    return FeatureTable(table.numbers(columns), names, table.header and [table.header[column] for column in columns])


def _holds_remarks(table: Table, column: int) -> bool:
    words = table.cells[column].dropna()
    return len(words) > 0 and not any(
        re.search(r"\d|^(true|false|yes|no|nan|inf)$", str(word).lower()) for word in words
    )
