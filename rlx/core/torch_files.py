"""The tensors and plain values in a file from `torch.save`, through the same allow-list as any other pickle.

`torch.load(weights_only=True)` refuses NumPy arrays and every file from before torch 1.6, which many published
demonstrations are.
"""

import math
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from rlx.core.errors import reading
from rlx.core.limits import MOST_PACKING, check_declared, check_file, check_size, within_memory
from rlx.core.pickles import Inert, unpickle

OLD_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")
DTYPES = {
    **{"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": "<u2", "Bool": "?"},
    **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1"},
}


class _Tensor(Inert):
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        (kind, data), offset, shape, strides = self.args[:4]
        width = np.dtype(DTYPES[kind]).itemsize
        if math.prod(shape) * width > MOST_PACKING * len(data):
            raise ValueError("a tensor is far larger than its storage")
        # Unlike `as_strided`, this checks that the view lies inside the buffer.
        array = np.ndarray(shape, DTYPES[kind], data, offset * width, [stride * width for stride in strides])
        return (array.astype(np.uint32) << 16).view(np.float32) if kind == "BFloat16" else array


STAND_INS = {
    ("torch._utils", "_rebuild_tensor_v2"): _Tensor,
    ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
    ("torch", "Size"): lambda sides: sides,
    **{("torch", f"{kind}Storage"): kind for kind in DTYPES},
}


def load_torch(path: Path) -> Any:
    """Plain values, with tensors that `np.asarray` opens."""
    check_file(path)
    with reading(path), within_memory(path), path.open("rb") as file:
        return _load_zip(path, ZipFile(file)) if file.peek(2)[:2] == b"PK" else _load_old(path, file)


def _load_zip(path: Path, archive: ZipFile) -> Any:
    check_size(path, sum(entry.file_size for entry in archive.infolist()))
    names, storages = {name.partition("/")[2]: name for name in archive.namelist()}, {}
    if "byteorder" in names and archive.read(names["byteorder"]) != b"little":
        raise ValueError("it is from a big-endian machine")

    def storage(about: Any) -> tuple[str, bytes]:
        _, kind, key, *_ = about
        if key not in storages:
            storages[key] = archive.read(names[f"data/{key}"])
        return kind, storages[key]

    return unpickle(path, archive.open(names["data.pkl"]), stand_ins=STAND_INS, storage=storage)


def _load_old(path: Path, file: IO[bytes]) -> Any:
    """Three pickles of headers, the content, the storages' keys, and then each storage after its length."""
    storages: dict[str, tuple[str, bytearray]] = {}

    def storage(about: Any) -> tuple[str, bytearray]:
        return storages.setdefault(about[2], (about[1], bytearray()))

    for _ in range(3):
        unpickle(path, file)
    content = unpickle(path, file, stand_ins=STAND_INS, storage=storage)
    for kind, data in map(storages.pop, unpickle(path, file)):
        count, dtype = int.from_bytes(file.read(8), "little"), np.dtype(DTYPES[kind])
        check_declared(path, [((count,), dtype)])
        data += file.read(count * dtype.itemsize)
        if len(data) != count * dtype.itemsize:
            raise EOFError("it ends inside a tensor")
    return content
