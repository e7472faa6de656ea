"""The one reader of tables: CSV files as programs, people and spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from rlx.core.errors import InputError, reading
from rlx.core.text import read_text

SEPARATORS = "\t;,| "
HEAD_LINES = 200
COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
NUMBER = re.compile(r"[-+−]?((\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|nan|inf)", re.IGNORECASE)  # noqa: RUF001
FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str] | None
    """In lower case, with underscores for spaces."""
    cells: pd.DataFrame
    """Columns are numbered from 0; each row's index is its line in the file."""
    decimal: str

    def find(self, *names: str) -> int | None:
        """The column with any of these names."""
        found = [column for column, name in enumerate(self.header or []) if name in names]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns for '{names[0]}'. Keep one.")
        return found[0] if found else None

    def texts(self, column: int) -> list[str]:
        cells = self.cells[column]
        if cells.isna().any():
            raise InputError(f"{self.place(cells.isna().idxmax(), column)} is empty. Fill it in or remove the row.")
        return cells.astype(str).str.strip().tolist()

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Finite numbers, one row per line; true and false count as 1 and 0."""
        values = np.empty((len(self.cells), len(columns)))
        for index, column in enumerate(columns):
            cells = self.cells[column]
            values[:, index] = cells if pd.api.types.is_numeric_dtype(cells) else self._parse(cells)
        if not np.isfinite(values).all():
            row, index = np.argwhere(~np.isfinite(values))[0].tolist()
            cell = self.cells[columns[index]].iloc[row]
            problem = "is empty" if pd.isna(cell) else f"holds '{cell}', which is not a finite number"
            mark = f" Write it with '{self.decimal}' for decimals and nothing between thousands."
            cure = mark if re.search(r"\d[.,' ]\d", str(cell)) else " Correct it or remove the row."
            raise InputError(f"{self.place(self.cells.index[row], columns[index])} {problem}.{cure}")
        return values

    def _parse(self, cells: pd.Series) -> pd.Series:
        text = cells.astype(str).str.strip().str.lower().replace(FLAGS).str.replace("\N{MINUS SIGN}", "-")
        # Beside decimal commas a point may mark thousands, so such a cell is made unreadable rather than guessed at.
        if self.decimal == ",":
            unparsed = cells.map(type) == str  # noqa: E721 (a long column may be parsed in part)
            text = text.mask(unparsed, text.str.replace(".", "?").str.replace(",", "."))
        return pd.to_numeric(text, errors="coerce")

    def place(self, line: object, column: int) -> str:
        name = self.header[column] if self.header and self.header[column] else column + 1
        return f"{self.path}, line {line}, column {name}"


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def read_table(path: Path, is_header: Callable[[list[str]], bool] | None = None, expected: str = "") -> Table:
    """Read the rows under the first one that `is_header`; `expected` describes that row for the error.

    With no such test the table is one of numbers, where a header and a first column of names are optional.
    """
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    body = io.BytesIO(text.encode())
    head = [line.decode().strip(" \n").removeprefix("# ") for line in islice(body, HEAD_LINES)]
    cure = "Is it a CSV table, with as many cells in each row as in the first?"
    with reading(path, cure), warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        separator = max(SEPARATORS, key=lambda each: (_shows_header(head, each, is_header), _regular_rows(head, each)))
        ending = _split(head, separator)
        rows = list(ending.values())
        start, header = _below_header(rows, is_header) if is_header else _at_numbers(rows)
        if start is None:
            raise InputError(f"{path} has no {expected or 'rows of numbers'}.")
        width = max(map(len, rows[start - bool(header) :]), default=0)
        if header:
            header = [_column_name(cell) for cell in header] + [""] * (width - len(header))
        decimal = _decimal_mark(text, rows[start:], separator)
        del text
        skipped = [0, *ending][start]
        body.seek(0)
        for _ in range(skipped):
            body.readline()
        cells = pd.read_csv(
            body,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            index_col=False,
            decimal=decimal,
            # Names such as 007 or NA must stay as they are, and only the first two columns ever hold names.
            dtype=dict.fromkeys(range(min(2, width)), str),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    cells.index += skipped + 1
    cells = cells.dropna(how="all")
    if cells.empty:
        raise InputError(f"{path} has a header but no rows.")
    unused = [column for column in cells if not (header and header[column]) and cells[column].isna().all()]
    return Table(path, header, cells.drop(columns=unused), decimal)


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows, by the line that each ends on: a quoted cell may hold line breaks."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return {reader.line_num: [cell.strip() for cell in row] for row in reader}  # noqa: B035


def _shows_header(head: list[str], separator: str, is_header: Callable[[list[str]], bool] | None) -> bool:
    return is_header is not None and _below_header(list(_split(head, separator).values()), is_header)[0] is not None


def _regular_rows(head: list[str], separator: str) -> bool:
    """Whether `separator` splits the table's rows, which titles and notes may surround."""
    rows = [row for row in _split(head, separator).values() if any(row)]
    split = sum(len(row) > 1 for row in rows)
    return split > len(rows) / 2 or (split >= 2 and len(rows[-1]) > 1 and len(rows[-1]) == len(rows[-2]))


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.casefold())


def _below_header(rows: list[list[str]], is_header: Callable[[list[str]], bool]) -> tuple[int | None, list[str] | None]:
    for index, row in enumerate(rows):
        if is_header([_column_name(cell) for cell in row]):
            return index + 1, row
    return None, None


def _at_numbers(rows: list[list[str]]) -> tuple[int | None, list[str] | None]:
    filled = [[cell for cell in row if cell] for row in rows]
    width = int(np.median([len(row) for row in filled if row] or [0]))
    above = None
    for index, row in enumerate(filled):
        values = row[1:] or row
        # pandas heads unnamed columns 0, 1, 2, ...; among fractions that is no row of data.
        counting = (
            index == 0
            and len(values) > 1
            and [int(cell) if cell.isdigit() else None for cell in values]
            in (
                list(range(len(values))),
                list(range(1, len(row))) if row[0] == "0" else None,
            )
        )
        if counting and (
            not is_number(rows[0][0]) or re.search(r"[.,]\d", " ".join(filled[-1] + filled[len(filled) // 2]))
        ):
            above = rows[index]
        elif len(row) > width / 2 and sum(map(is_number, values)) >= len(values) / 2:
            return index, above
        elif row:
            above = rows[index] if len(row) >= max(width - 1, min(width, 2)) else None
    return None, None


def _decimal_mark(text: str, rows: list[list[str]], separator: str) -> str:
    """A comma if some number can only be read that way. 1,234 alone could be either, and is left to fail."""
    if separator == ";":
        return "," if re.search(r"(?m)(^|;)[ \"]*\W?\d*,\d", text) else "."
    numbers = (cell for row in rows for cell in row if COMMA_NUMBER.fullmatch(cell))
    return "," if any(not THOUSANDS.fullmatch(cell) for cell in numbers) else "."
