"""Reading data out of other programs' pickles without running anything that they name.

Not even NumPy's own classes are handed out: a forged dtype can make an array treat bytes as object pointers.
"""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file, within_memory


class Inert:
    """Stands in for an object, and only remembers how it was to be built."""

    args: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(Inert):
    def numbers(self) -> np.dtype | None:
        dtype = np.dtype(str(self.args[0]))
        return dtype.newbyteorder(self.state[1]) if dtype.kind in "biuf" else None


class _Array(Inert):
    axes: Any = None
    """NumPy pickles a transposed array as it lies in memory, with the order of its axes."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        shape, kind, fortran, data = self.state[-4:]
        if kind.numbers() is None:
            raise ValueError("it holds an array of objects where numbers should be")
        raw = data.encode("latin-1") if isinstance(data, str) else data
        array = np.frombuffer(raw, kind.numbers()).reshape(shape, order="F" if fortran else "C")
        return array if self.axes is None else array.transpose(self.axes)


def unwrapped(value: Any) -> Any:
    """What a pickled array of objects holds: a list, or the one object that `numpy.savez` wrapped."""
    if not isinstance(value, _Array) or value.state[-3].numbers() is not None:
        return value
    return value.state[-1] if value.state[-4] else value.state[-1][0]


def _from_buffer(data: bytes, kind: _Dtype, shape: tuple[int, ...], order: str = "C", axes: Any = None) -> _Array:
    array = _Array()
    array.state, array.axes = (shape, kind, order == "F", data), axes
    return array


def _scalar(kind: _Dtype, data: bytes) -> Any:
    return np.asarray(_from_buffer(data, kind, ())).item() if kind.numbers() else None


NUMPY = {"dtype": _Dtype, "ndarray": _Array, "_reconstruct": _Array, "_frombuffer": _from_buffer, "scalar": _scalar}
PLAIN = {
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "defaultdict"): lambda *_: {},
    ("collections", "deque"): lambda items=(), *_: [*items],
    # A defaultdict names the type of its values.
    **{(module, kind): Inert for module in ("builtins", "__builtin__") for kind in ("list", "dict")},
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
    ("__builtin__", "bytes"): lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    path: Path
    inert: tuple[str, ...]
    allowed: Mapping[tuple[str, str], Any] = PLAIN
    storage: Callable[[Any], Any] | None = None

    def persistent_load(self, about: Any) -> Any:
        if self.storage is None:
            raise ValueError("it refers to data outside itself")
        return self.storage(about)

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in NUMPY:
            return NUMPY[name]
        if (module, name) in self.allowed:
            return self.allowed[module, name]
        if module.startswith(self.inert):
            return Inert
        raise InputError(
            f"{self.path} asks to run {module}.{name}, and rlx runs no code from files. "
            "Save plain lists, dictionaries and NumPy arrays instead."
        )


def load_pickle(path: Path, inert: tuple[str, ...] = ()) -> Any:
    """Plain values, with arrays that `np.asarray` opens. Classes from the `inert` modules become `Inert`."""
    check_file(path)
    with reading(path), within_memory(path), path.open("rb") as file:
        return unpickle(path, file, inert)


def unpickle(
    path: Path,
    file: IO[bytes],
    inert: tuple[str, ...] = (),
    stand_ins: Mapping[tuple[str, str], Any] | None = None,
    storage: Callable[[Any], Any] | None = None,
) -> Any:
    """`storage` finds the data that a format keeps beside its pickle."""
    unpickler = _Unpickler(file, encoding="latin-1")
    unpickler.path, unpickler.inert, unpickler.storage = path, inert, storage
    unpickler.allowed = {**PLAIN, **(stand_ins or {})}
    return unpickler.load()
