"""A user's own feature sums: a CSV or `.npy` file with one row per episode or policy."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rlx.core.errors import InputError, reading
from rlx.core.limits import MOST_FEATURES, check_declared, check_file, within_memory
from rlx.data import names as words
from rlx.data.layout import FLAGS, is_value
from rlx.data.names import is_a, listed, plain
from rlx.data.tables import Table, read_table

AMOUNT = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,'\s]*([eE][-+]?\d+)?\s?\D{0,5}")
"""A number with a sign or a unit about it, which must be mended, not passed over as text."""
FEWEST_COUNTED = 5
"""In fewer rows, a feature may well go 1, 2, 3."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FeatureTable:
    rows: np.ndarray
    names: list[str] | None = None
    columns: list[str] | None = None
    returns: np.ndarray | None = None


def read_features(path: Path) -> FeatureTable:
    return _read(path, None, None)


def read_matching_features(path: Path, size: int, columns: list[str] | None) -> FeatureTable:
    """Rows of the same `size` features as a run's. Where both name their columns, the names decide the order."""
    table = _read(path, size, columns)
    if table.rows.shape[1] != size:
        raise InputError(f"{path} has {table.rows.shape[1]} features a row, but the posterior has {size}.")
    if not columns or not table.columns or table.columns == columns or set(columns).isdisjoint(table.columns):
        return table
    for name in columns:
        if table.columns.count(name) != 1:
            raise InputError(f"{path} needs one column named '{name}', as the run's features have.")
    return replace(table, rows=table.rows[:, [table.columns.index(name) for name in columns]], columns=columns)


def _read(path: Path, size: int | None, known: list[str] | None) -> FeatureTable:
    with within_memory(path):
        table = FeatureTable(_read_npy(path)) if path.suffix.lower() == ".npy" else _read_csv(path, size, known or [])
    if table.rows.shape[1] > MOST_FEATURES:
        raise InputError(
            f"{path} has {table.rows.shape[1]:,} features, over the limit of {MOST_FEATURES:,}. Use fewer."
        )
    return table


def _read_npy(path: Path) -> np.ndarray:
    check_file(path)
    with reading(path, "Is it one array of numbers, written by numpy.save?"):
        stored = np.lib.format.open_memmap(path, "r")
        check_declared(path, [(stored.shape, np.dtype(float))])
        rows = np.array(stored, np.float64, ndmin=2)
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"{path} has shape {rows.shape}, but it must be [episodes, features].")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(f"{path}, row {row}, column {column} is {rows[row, column]}. Correct it or remove the row.")
    return rows


def _read_csv(path: Path, size: int | None, known: list[str]) -> FeatureTable:
    """`size` and `known` are a run's features, where the table is of policies to judge by them."""
    table = read_table(path)
    everything = list(table.cells.columns)
    texts = [column for column in everything if _holds_text(table, column)]
    features = [column for column in everything if column not in texts and not _is_bookkeeping(table, column)]
    if known and set(known) <= set(table.header or []):
        features = [column for column in everything if table.name(column) in known]
    table = _without_summaries(table, features, [column for column in everything if column not in features])
    if len(features) != size:
        features = [column for column in features if not _numbers_the_rows(table, column, features)]
    if not features:
        raise InputError(
            f"{path} has no columns of features, only {listed([table.name(each) for each in everything])}."
        )
    others = [column for column in everything if column not in features]
    label, returned = _label_column(table, others, texts), None if size else _return_column(table, others, texts)
    found = FeatureTable(
        table.numbers(features),
        None if label is None else table.labels(label),
        table.header and [table.header[column] for column in features],
        None if returned is None else table.numbers([returned])[:, 0],
    )
    table.report({"features": features, "names": [label], "returns": [returned]})
    return found


def _holds_text(table: Table, column: int) -> bool:
    cells = table.words(column)
    numbers = sum(is_value(cell) or cell.lower() in FLAGS or bool(AMOUNT.fullmatch(cell)) for cell in cells)
    # Among names, a few may look like numbers.
    return numbers < len(cells) / 2 if column == table.cells.columns[0] else bool(cells) and not numbers


def _is_bookkeeping(table: Table, column: int) -> bool:
    if table.header is None or not is_a(name := table.header[column], *words.BOOKKEEPING):
        return False
    values = table.values([column])[:, 0]
    values = values[np.isfinite(values)]
    if not name and column != table.cells.columns[0]:
        return not (values % 1).any() and len(set(values)) == len(values) and values.min(initial=0) >= 0
    # `flight` or `run` may name a measurement too, but nothing is numbered in fractions.
    return not (is_a(name, words.TRIAL, words.SOURCE, words.POLICY) and (values % 1).any())


def _numbers_the_rows(table: Table, column: int, features: list[int]) -> bool:
    """Whether a column that goes 0, 1, 2, ... or 1, 2, 3, ... under no telling name is an index."""
    values, name = table.values([column])[:, 0], table.name(column)
    if len(features) == 1 or len(values) < 3 or values[0] not in (0, 1) or (np.diff(values) != 1).any():
        return False
    if table.header is None and column == table.cells.columns[0] and (table.values(features) % 1 > 0).any():
        return True
    if len(values) < FEWEST_COUNTED or name.startswith("feature"):
        return False
    raise InputError(
        f"{table.path}: column {name} goes {values[0]:g}, {values[1]:g}, {values[2]:g}, ..., so it could number the "
        f"rows or be a feature. In a header, name it 'episode' or 'feature_{name}'."
    )


def _label_column(table: Table, others: list[int], texts: list[int]) -> int | None:
    """The first column that tells the rows apart: of names, else of episode numbers, else an index."""
    kinds = (re.compile("names?"), words.EPISODE, words.POLICY, words.NAME, words.TRIAL)
    stated = [column for kind in kinds for column in others if is_a(table.name(column), kind)]
    leading = [column for column in others[:2] if column in texts and not is_a(table.name(column), words.ASIDE)]
    indices = [column for column in others if table.header is None or is_a(table.header[column], words.ROW)]
    for column in stated + leading + indices:
        if len(set(table.words(column))) == len(table.words(column)) > 0:
            return column
    for column in stated[:1]:
        if is_a(table.name(column), *kinds[:2]) and table.words(column):
            name, count = Counter(table.labels(column)).most_common(1)[0]
            raise InputError(f"{table.path} has {count} rows named '{name}'. Give each its own name.")
    return None


def _return_column(table: Table, others: list[int], texts: list[int]) -> int | None:
    found = [
        each for each in others if is_a(table.name(each), words.RETURN) and table.words(each) and each not in texts
    ]
    found.sort(key=lambda column: table.name(column) not in ("return", "returns"))
    for column in found[1:]:
        first, other = (table.name(each) for each in (found[0], column))
        settled = first in ("return", "returns") and "score" not in other
        if not settled and np.ptp(table.values([found[0], column]).argsort(axis=0, stable=True), axis=1).any():
            raise InputError(
                f"{table.path}: the return could be column {first} or {other}. Name it 'return', and remove the "
                "other or, if that is a feature, begin its name with 'feature_'."
            )
    return found[0] if found else None


def _without_summaries(table: Table, features: list[int], others: list[int]) -> Table:
    """Leave out rows such as `Total` or `Average`. A policy may be called that too, so the numbers must bear it out."""
    values, labels = table.values(features), table.cells[others].astype(object).fillna("").astype(str).to_numpy()
    called = [next((cell for cell in row if is_a(plain(cell), words.SUMMARY)), "") for row in labels]
    marked = np.array([bool(name) for name in called])
    marked[-1] |= bool(others) and not any(labels[-1])
    body, summaries = np.flatnonzero(~marked), []
    if len(body) < 2 or not features:
        return table
    for row in np.flatnonzero(marked):
        outside, total = not body[0] < row < body[-1], is_a(plain(called[row]), words.TOTAL)
        if outside and _sums_up(values[row], values[body], 0.05):
            summaries.append(row)
        elif total or (outside and called[row] and _sums_up(values[row], values[body], 0.5)):
            raise InputError(
                f"{table.path}, line {table.cells.index[row]}, has a row named '{called[row]}', which does not quite "
                "sum up the others. Remove it, or rename it if it is an episode."
            )
    # Under any other name, or none, only numbers that are too many or too fine to agree by chance give one away.
    last, above = values[body[-1]], values[body[:-1]]
    telling = (
        len(above) > 2 and len(last) > 1 and ((above % 1 > 0).any() or above.size > 20) and np.ptp(above, axis=0).any()
    )
    if telling and any(
        (np.abs(last - each) <= 0.005 * above.std(0) + 1e-9 * np.abs(each)).all()
        for each in (above.sum(0), above.mean(0))
    ):
        raise InputError(
            f"{table.path}, line {table.cells.index[body[-1]]}, is the sum or the mean of the rows above it. "
            "Remove it, or move it up if it is an episode."
        )
    return table.without(table.cells.index[summaries], "sums up the others")


def _sums_up(row: np.ndarray, body: np.ndarray, slack: float) -> bool:
    """Whether each cell is a statistic of its column, within `slack` of its spread, or rounded to a whole number."""
    statistics = [each(body, axis=0) for each in (np.sum, np.mean, np.median, np.min, np.max, np.std)]
    statistics += [body.std(axis=0, ddof=1), np.full(len(row), len(body))]
    tolerance = np.maximum(slack * body.std(axis=0), 0.5 * (row % 1 == 0) * (body % 1 == 0).all(axis=0))
    return any(not (np.abs(row - each) > tolerance + 1e-6 * np.abs(each)).any() for each in statistics)
