"""The one reader of tables: CSV files as programs, people and spreadsheets save them."""

import csv
import io
import logging
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from rlx.core.errors import InputError, reading
from rlx.core.limits import TEXT_BYTES, check_file, within_memory
from rlx.core.text import read_text
from rlx.data.large_tables import Blocks, read_body
from rlx.data.layout import FLAGS, Ambiguous, HeaderTest, Layout, Rows, at_numbers, below_header, is_number, split_rows
from rlx.data.names import label, listed, plain

HEAD_LINES = 200
LARGE_BYTES = 2**22
COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
LIST = re.compile(r"(?s)^(?!\([^,]*$)(?:\w+\()?[\[(]+(.*?)[\])]+(?:, *dtype=[\w.]+\))?$")
"""As Python, NumPy and torch print one. To a spreadsheet, (0.5) is a negative number."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str] | None
    """In lower case, with underscores for spaces."""
    cells: pd.DataFrame
    """Columns are numbered from 0; each row's index is its line in the file."""
    decimal: str
    blocks: Blocks = field(default_factory=dict)
    """Columns that are already side by side."""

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
        codes, labels = self.coded(column)
        return np.array(labels, object)[codes].tolist()

    def coded(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Each label once, and which of them each row has."""
        codes, _ = pd.factorize(self.cells[column], use_na_sentinel=False)
        firsts = replace(self, cells=self.cells[[column]].iloc[np.unique(codes, return_index=True)[1]])
        return codes, [label(text) for text in firsts.texts(column)]

    def words(self, column: int, most: int | None = None) -> list[str]:
        """The cells that are not empty."""
        cells = self.cells[column]
        filled = cells.iloc[:most].dropna()  # usually enough, which spares a pass over a long column
        return (filled if most in (None, len(filled)) else cells.dropna().iloc[:most]).astype(str).str.strip().tolist()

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
        values = self.blocks[tuple(columns)] if tuple(columns) in self.blocks else self.values(columns)
        if not np.isfinite(values.sum(dtype=float)) and not np.isfinite(values).all():
            row, index = np.argwhere(~np.isfinite(values))[0].tolist()
            cell = self.cells[columns[index]].iloc[row]
            problem = "is empty" if pd.isna(cell) else f"holds '{cell}', which is not a finite number"
            mark = f" Write it with '{self.decimal}' for decimals and nothing between thousands."
            cure = mark if re.search(r"\d[.,' ]\d", str(cell)) else " Correct it or remove the row."
            raise InputError(f"{self.place(self.cells.index[row], columns[index])} {problem}.{cure}")
        return values

    def vectors(self, columns: Sequence[int]) -> np.ndarray:
        """Numbers, where a column's cells may be lists such as `[0.1, 0.2]`."""
        lists = [column for column in columns if any(map(LIST.match, self.words(column, 1)))]
        if not lists:
            return self.numbers(columns)
        return np.hstack([self._lists(column) if column in lists else self.numbers([column]) for column in columns])

    def _lists(self, column: int) -> np.ndarray:
        rows: list[np.ndarray] = []
        for line, cell in zip(self.cells.index, self.texts(column), strict=True):
            # In a file of decimal commas, [1,5] could be one number.
            match = None if self.decimal == "," and re.search(r"\d,\d", cell) else LIST.match(cell)
            items = re.sub(r"np\.\w+|[\[\](),;]", " ", match[1]).split() if match else []
            with suppress(ValueError):
                if items and len(items) == len(rows[0] if rows else items):
                    rows.append(np.array(items, float))
                    continue
            needed = f"{len(rows[0])} numbers, as in the rows above" if rows else "numbers such as [0.1, 0.2]"
            raise InputError(f"{self.place(line, column)} holds '{cell[:60]}', which is not a list of {needed}.")
        return np.array(rows)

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
        return replace(self, cells=self.cells.drop(index=lines), blocks={})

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
        layout = _layout(path, [line.decode() for line in islice(body, HEAD_LINES)], text, is_header, expected)
        del text
        body.seek(0)
        for _ in range(layout.skipped):
            body.readline()
        cells = pd.read_csv(
            body,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            names=range(layout.width),
            index_col=False,
            decimal=layout.decimal,
            # Names such as 007 or NA must stay as they are, and only the first two columns ever hold names.
            dtype=dict.fromkeys(range(min(2, layout.width)), str),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    return _table(path, layout, cells, {})


def read_large_table(
    path: Path, is_header: HeaderTest, groups: Callable[[list[str]], list[list[int]]], threads: int
) -> Table | None:
    """A large UTF-8 table, with `groups` of its columns in single precision. None leaves it to `read_table`."""
    check_file(path, TEXT_BYTES)
    if path.stat().st_size > LARGE_BYTES:
        with suppress(ValueError, InputError, csv.Error), path.open(encoding="utf-8-sig", newline="\n") as file:
            head = list(islice(file, HEAD_LINES))
            layout = _layout(path, head, "".join(head), is_header, "")
            if layout.header and layout.separator != " ":
                return _table(path, layout, *read_body(path, layout, groups(layout.header), threads))
    return None


def _layout(path: Path, head: list[str], text: str, is_header: HeaderTest | None, expected: str) -> Layout:
    separator, ending = split_rows([line.strip(" \n").removeprefix("# ") for line in head], is_header)
    rows = list(ending.values())
    try:
        start, written = below_header(rows, is_header) if is_header else at_numbers(rows)
    except Ambiguous as row:
        raise InputError(f"{path}, line {list(ending)[row.args[0]]}, {row.args[1]}") from None
    if start is None:
        raise InputError(f"{path} has no {expected or 'rows of numbers'}.")
    header, width, rows = None, max(map(len, rows[start - bool(written) :]), default=0), rows[start:]
    if written:
        header = [""] * _has_row_names(written, rows) + [plain(cell) for cell in written]
        header += [""] * (width - len(header))
    return Layout(separator, _decimal_mark(text, rows, separator), header, written, [0, *ending][start], width, rows)


def _table(path: Path, layout: Layout, cells: pd.DataFrame, blocks: Blocks) -> Table:
    header, empty = layout.header, np.ones(len(cells), bool)
    cells.index += layout.skipped + 1
    for column in cells:
        empty &= cells[column].isna().to_numpy()
        if not empty.any():
            break
    if empty.all():
        raise InputError(f"{path} has a header but no rows.")
    if empty.any():
        cells, blocks = cells[~empty], {}
    unused = [column for column in cells if not (header and header[column]) and cells[column].isna().all()]
    table = Table(path, header, cells.drop(columns=unused), layout.decimal, blocks)
    if not header or not layout.written or len(layout.written) < 2 or is_number(header[1]):
        return table
    # Files that were joined end to end keep their headers.
    repeats = cells[cells[1] == layout.written[1]]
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
        return "," if re.search(r"(?m)(^|;)[ \"]*[^\w\[(\"]?\d*,\d", text) else "."
    numbers = (cell for row in rows for cell in row if COMMA_NUMBER.fullmatch(cell))
    return "," if any(not THOUSANDS.fullmatch(cell) for cell in numbers) else "."
