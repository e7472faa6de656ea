"""Parquet tables, alone or as a LeRobot data set."""

import logging
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rlx.core.arrays import from_arrow
from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file, check_size
from rlx.data.boundaries import Numbering
from rlx.data.fields import Request
from rlx.data.flat import read_arrays
from rlx.data.logs import read_rows
from rlx.data.names import field_of, listed, natural, plain
from rlx.data.raw import Raw
from rlx.data.tables import Table
from rlx.store.files import read_json, visible_files

log = logging.getLogger(__name__)


def read_parquet(path: Path, request: Request) -> Raw:
    with reading(path):
        return _read(path, [path], request, [])


def read_lerobot(folder: Path, request: Request) -> Raw:
    """Version 2 has a table for each episode and version 3 has many in each, but the columns are the same."""
    info = read_json(folder / "meta/info.json")
    files = sorted((file for file in visible_files(folder / "data") if file.suffix == ".parquet"), key=natural)
    if not files:
        raise InputError(
            f"{folder} has LeRobot's meta/info.json, but no .parquet files under data/. Download them too."
        )
    with reading(folder):
        videos = [name for name, about in info.get("features", {}).items() if about["dtype"] == "video"]
        raw = _read(folder, files, request, videos)
        if raw.offsets[-1] != (stated := info.get("total_frames", raw.offsets[-1])):
            log.warning(f"{folder} holds {raw.offsets[-1]:,} frames, but states {stated:,}. Is the download complete?")
    return raw


def _read(path: Path, files: list[Path], request: Request, images: list[str]) -> Raw:
    tables, size = [], 0
    for file in files:
        check_file(file)
        with reading(file), pq.ParquetFile(file) as stored:
            encoded = [field.name for field in stored.schema_arrow if "binary" in str(field.type)]
            chunks = (each for group in stored.metadata.to_dict()["row_groups"] for each in group["columns"])
            check_size(path, size := size + 4 * sum(chunk["num_values"] for chunk in chunks))
            tables.append(stored.read([name for name in stored.schema_arrow.names if name not in encoded]))
    table = pa.concat_tables(tables, promote_options="permissive")
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    if images := images + encoded:
        log.warning(f"{path}: rlx decodes no images or videos, and leaves out {listed(images)}.")
    if not table.num_rows:
        raise InputError(f"{path} holds no steps.")
    if path in files and not any(pa.types.is_nested(field.type) for field in table.schema):
        cells = table.to_pandas(ignore_metadata=True).set_axis(range(table.num_columns), axis=1)
        cells.index += 1
        return read_rows(Table(path, [plain(name) for name in table.column_names], cells, "."), request)
    numbering, columns = Numbering.among(table.column_names).columns, dict[str, Any]()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in numbering and column.null_count:
            raise InputError(f"{path}: column {name} has empty cells. Fill them in or remove the rows.")
        if name in numbering or "string" not in str(column.type):
            columns[name] = from_arrow(column.combine_chunks())
    used = [*numbering, *filter(field_of, columns), *(request.obs_keys or ())]
    if unused := [name for name in table.column_names if name not in used]:
        log.info(f"{path}: not used: {listed(unused)}.")
    return read_arrays(path, columns, request)
