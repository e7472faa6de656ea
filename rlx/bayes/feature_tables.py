"""A user's own feature sums: a CSV or `.npy` file with one row per episode or policy."""

from collections import Counter
from pathlib import Path

import numpy as np

from rlx.bayes.ranking import MOST_FEATURES
from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file
from rlx.core.tables import is_number, read_table

NAME_COLUMNS = ("name", "names", "episode", "policy", "id")


def read_features(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """The rows, and their names if the file has any."""
    rows, names = (_read_npy(path), None) if path.suffix.lower() == ".npy" else _read_csv(path)
    if rows.shape[1] > MOST_FEATURES:
        raise InputError(f"{path} has {rows.shape[1]:,} features, over the limit of {MOST_FEATURES:,}. Use fewer.")
    return rows, names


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


def _read_csv(path: Path) -> tuple[np.ndarray, list[str] | None]:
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
    if not columns:
        raise InputError(f"{path} has names but no columns of features.")
    return table.numbers(columns), names
