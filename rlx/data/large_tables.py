"""The body of a long, regular table, parsed by Arrow in pieces and on every core.

pandas reads any table, but on a million steps it takes one core, and eight times the memory of the arrays.
"""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from rlx.data.layout import Layout, is_number

PIECE_BYTES = 2**20
NAME = re.compile(r"0\d+|\d{15,}")
"""Digits that a float would not keep."""

type Blocks = dict[tuple[int, ...], np.ndarray]


def read_body(path: Path, layout: Layout, groups: Sequence[Sequence[int]], threads: int) -> tuple[pd.DataFrame, Blocks]:
    """The cells, and the arrays that those with numbers are views of: one in single precision for each group.

    Raises ValueError for whatever the first rows did not foretell, such as a word among numbers or a short row.
    """
    pieces = list(_pieces(path, layout.skipped))
    starts = np.cumsum([0, *(lines for _, _, lines in pieces)])
    packed, columns = {column for group in groups for column in group}, range(layout.width)
    types = {str(column): pa.float32() if column in packed else _type(layout, column) for column in columns}
    blocks = {tuple(group): np.empty((starts[-1], len(group)), np.float32) for group in groups}
    texts = [name for name in types if types[name] == pa.string()]
    for name in set(types).difference(texts, map(str, packed)):
        blocks[int(name),] = np.empty((starts[-1], 1), np.float32 if types[name] == pa.bool_() else float)
    options = (
        csv.ReadOptions(use_threads=False, block_size=2 * PIECE_BYTES, column_names=list(types)),
        csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True, decimal_point=layout.decimal
        ),
    )

    def parse(index: int) -> pa.Table:
        offset, size, lines = pieces[index]
        with path.open("rb") as file:
            file.seek(offset)
            table = csv.read_csv(pa.py_buffer(file.read(size)), *options, pa.system_memory_pool())
        if table.num_rows != lines:
            raise ValueError("a row is not one line")
        for group, block in blocks.items():
            rows = block[starts[index] : starts[index + 1]]
            for place, column in enumerate(group):
                rows[:, place] = _floats(table[column])
        return table.select(texts)

    with ThreadPoolExecutor(threads) as pool:
        rest = pa.concat_tables(pool.map(parse, range(len(pieces))))
    cells = {int(name): rest[name].to_pandas() for name in texts}
    cells |= {column: block[:, index] for group, block in blocks.items() for index, column in enumerate(group)}
    return pd.DataFrame({column: cells[column] for column in columns}, copy=False), blocks


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return (column.cast(pa.float32()) if column.type == pa.bool_() else column).to_numpy()


def _pieces(path: Path, skipped: int) -> Iterator[tuple[int, int, int]]:
    """Each piece's offset, size and number of lines."""
    with path.open("rb") as file:
        for _ in range(skipped):
            file.readline()
        while piece := file.read(PIECE_BYTES) + file.readline():
            size, piece = len(piece), piece if file.peek(1) else piece.rstrip(b"\r\n") + b"\n"
            yield file.tell() - size, len(piece), int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))


def _type(layout: Layout, column: int) -> pa.DataType:
    cells = [row[column] for row in layout.rows if column < len(row) and row[column]]
    if cells and all(cell.lower() in ("true", "false") for cell in cells):
        return pa.bool_()
    return (
        pa.float64() if cells and all(is_number(cell) and not NAME.fullmatch(cell) for cell in cells) else pa.string()
    )
