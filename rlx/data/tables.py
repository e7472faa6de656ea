"""The one reader of tables: CSV files as programs, people and spreadsheets save them."""

import io
import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from rlx.core.errors import InputError, reading
from rlx.core.limits import within_memory
from rlx.core.text import read_text
from rlx.data.layout import FLAGS, Ambiguous, HeaderTest, Rows, at_numbers, below_header, is_number, split_rows
from rlx.data.names import label, listed, plain

HEAD_LINES = 200
COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
log = logging.getLogger(__name__)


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

    def labels(self, column: int) -> list[str]:
        texts = self.texts(column)
        return list(map({text: label(text) for text in set(texts)}.__getitem__, texts))

    def words(self, column: int, most: int | None = None) -> list[str]:
        """The cells that are not empty."""
        return self.cells[column].dropna().iloc[:most].astype(str).str.strip().tolist()

    def values(self, columns: Sequence[int]) -> np.ndarray:
        """One row per line, with NaN for what is no number; true and false count as 1 and 0."""
        values = np.empty((len(self.cells), len(columns)))
        for index, column in enumerate(columns):
            cells = self.cells[column]
            values[:, index] = cells if pd.api.types.is_numeric_dtype(cells) else self._parse(cells)
        values[np.isinf(values)] = np.nan
        return values

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Values that must all be finite."""
        values = self.values(columns)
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

    def name(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else str(column + 1)

    def place(self, line: object, column: int) -> str:
        return f"{self.path}, line {line}, column {self.name(column)}"

    def without(self, lines: pd.Index, reason: str) -> Table:
        """The only way that a row is left out, and it is never in silence."""
        if not len(lines):
            return self
        log.info(f"{self.path}: left out line {listed([str(line) for line in lines])}, which {reason}.")
        return replace(self, cells=self.cells.drop(index=lines))

    def report(self, roles: Mapping[str, Sequence[int | None]]) -> None:
        """Say which columns were used as what."""
        used = {role: [column for column in columns if column is not None] for role, columns in roles.items()}
        used["not used"] = sorted(set(self.cells.columns).difference(*used.values()))
        told = (f"{role}: {listed([self.name(each) for each in columns])}" for role, columns in used.items() if columns)
        log.info(f"{self.path}, by column. {'; '.join(told)}.")


def read_table(path: Path, is_header: HeaderTest | None = None, expected: str = "") -> Table:
    """Read the rows under the first one that `is_header`; `expected` describes that row for the error.

    With no such test the table is one of numbers, where a header and a first column of names are optional.
    """
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
    cure = "Is it a CSV table, with as many cells in each row as in the first?"
    with (
        reading(path, cure),
        within_memory(path),
        warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
    ):
        text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
        body = io.BytesIO(text.encode())
        head = [line.decode().strip(" \n").removeprefix("# ") for line in islice(body, HEAD_LINES)]
        separator, ending = split_rows(head, is_header)
        rows = list(ending.values())
        try:
            start, header = below_header(rows, is_header) if is_header else at_numbers(rows)
        except Ambiguous as row:
            raise InputError(f"{path}, line {list(ending)[row.args[0]]}, {row.args[1]}") from None
        if start is None:
            raise InputError(f"{path} has no {expected or 'rows of numbers'}.")
        width = max(map(len, rows[start - bool(header) :]), default=0)
        if header:
            header = [""] * _has_row_names(header, rows[start:]) + [plain(cell) for cell in header]
            header += [""] * (width - len(header))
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
    table = Table(path, header, cells.drop(columns=unused), decimal)
    if not header or width < 2 or is_number(header[1]):
        return table
    # Files that were joined end to end keep their headers.
    repeats = cells[cells[1] == rows[start - 1][1]]
    again = [
        line for line, row in repeats.astype(object).fillna("").iterrows() if [plain(cell) for cell in row] == header
    ]
    return table.without(pd.Index(again), "repeats the header")


def _has_row_names(header: list[str], rows: Rows) -> bool:
    """R leaves its column of row names out of the header."""
    rows = [row for row in rows if any(row)]
    longer = bool(rows) and all(len(row) == len(header) + 1 and row[-1] for row in rows)
    names = {row[0] for row in rows if row[0].isdecimal() or not is_number(row[0])}
    return longer and len(names) == len(rows) and not any(re.search(r"[^\d.,eE+-]", row[-1]) for row in rows)


def _decimal_mark(text: str, rows: Rows, separator: str) -> str:
    """A comma if some number can only be read that way. 1,234 alone could be either, and is left to fail."""
    if separator == ";":
        return "," if re.search(r"(?m)(^|;)[ \"]*\W?\d*,\d", text) else "."
    numbers = (cell for row in rows for cell in row if COMMA_NUMBER.fullmatch(cell))
    return "," if any(not THOUSANDS.fullmatch(cell) for cell in numbers) else "."
