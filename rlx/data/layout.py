"""Where a table lies in its file: its separator, its header and its first row, from the file's first lines."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from rlx.data.names import BOOKKEEPING, is_a, plain

SEPARATORS = "\t;,| "
NUMBER = re.compile(r"[-+−]?((\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|nan|inf)", re.IGNORECASE)  # noqa: RUF001
MISSING = re.compile(r"n/?a|<na>|null|none|#\w[\w/]+[!?]?|[-?]", re.IGNORECASE)
FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}

type Rows = list[list[str]]
type HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    header: list[str] | None
    """In lower case, with underscores for spaces."""
    written: list[str] | None
    """The header as the file has it."""
    skipped: int
    """The lines above the first row."""
    width: int
    rows: Rows
    """The first few."""


class Ambiguous(Exception):
    """The index of a row that could be read two ways, and what to do about it."""


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """A number, or what stands in for one."""
    return is_number(cell) or bool(MISSING.fullmatch(cell)) or cell.lower() in ("true", "false")


def split_rows(lines: list[str], is_header: HeaderTest | None) -> tuple[str, dict[int, list[str]]]:
    """The separator, and the rows by the line that each ends on: a quoted cell may hold line breaks."""
    splits = {}
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        splits[separator] = {reader.line_num: [cell.strip() for cell in row] for row in reader}  # noqa: B035

    def merit(separator: str) -> tuple[bool, bool]:
        rows = [row for row in splits[separator].values() if any(row)]
        split = sum(len(row) > 1 for row in rows)
        # Titles and notes may surround the rows.
        regular = split > len(rows) / 2 or (split >= 2 and len(rows[-1]) > 1 and len(rows[-1]) == len(rows[-2]))
        return is_header is not None and below_header(rows, is_header)[0] is not None, regular

    best = max(SEPARATORS, key=merit)
    return best, splits[best]


def below_header(rows: Rows, is_header: HeaderTest) -> tuple[int | None, list[str] | None]:
    for index, row in enumerate(rows):
        if is_header([plain(cell) for cell in row]):
            return index + 1, row
    return None, None


def at_numbers(rows: Rows) -> tuple[int | None, list[str] | None]:
    """Where a table of numbers starts, and its header if it has one. Every row under a header is data."""
    filled = [sum(map(bool, row)) for row in rows]
    values = [sum(map(is_value, row)) for row in rows]
    if not any(values):
        return None, None
    usual, width = median(filter(None, values)), median(wide for wide, some in zip(filled, values, strict=True) if some)
    first = next(index for index in range(len(rows)) if values[index] > usual / 2 and filled[index] > width / 2)
    wide = [index for index in range(first) if filled[index] >= max(width - 1, min(width, 2))]
    headers = [index for index in wide if not values[index] or _has_heading(rows[index])]
    under_title = first and not filled[first - 1] and not rows[first][0] and _counts(rows[first], 0)
    if headers and not under_title and not _has_heading(rows[first], rows[first + 1 :]):
        last = headers[-1]
        if last - 1 in headers and filled[last - 1] >= max(filled[last], 3) and not _has_heading(rows[last]):
            raise Ambiguous(last, "could be a second header or an episode with no numbers. Correct it or remove it.")
        return last + 1, rows[last]
    if _is_numbered_header(rows, first):
        return first + 1, rows[first]
    while first and values[first - 1] and len(rows[first - 1]) == len(rows[first]) and not headers:
        first -= 1  # a row with gaps, which the reader will name
    return first, None


def _has_heading(row: list[str], below: Rows | None = None) -> bool:
    """Whether a cell is a word such as `episode`; with `below`, in a row that goes on 0, 1 or 1, 2."""
    counts = below is None or _counts(row, 0) or _counts(row, 1)
    return counts and any(cell and not is_value(cell) and is_a(plain(cell), *BOOKKEEPING) for cell in row)


def _counts(row: list[str], start: int) -> bool:
    numbers = [cell for cell in row if is_value(cell)]
    return len(numbers) > 1 and numbers == [str(start + index) for index in range(len(numbers))]


def _is_numbered_header(rows: Rows, first: int) -> bool:
    """pandas heads unnamed columns 0, 1, 2, ..., which a row of counts could hold too."""
    row, below = rows[first], [each for each in rows[first + 1 :] if any(each)]
    if not below or _has_heading(row, below) or not _counts(row, 0):
        return bool(below) and _has_heading(row, below)
    fractions = any(re.search(r"[.,]\d|e-", cell) for each in below for cell in each if is_number(cell))
    if not row[0] or (row[0] == "0" and (fractions or len(row) > 4)):
        return True
    if row[0] == "0" or fractions:
        raise Ambiguous(first, "could be a header or an episode. Put the columns' names there, or in a row above it.")
    return False
