"""Opening NumPy, HDF5 and Arrow arrays from outside, which may be huge or hold pickles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from rlx.core.errors import reading
from rlx.core.limits import check_declared, check_file, check_size, within_memory
from rlx.core.pickles import unpickle, unwrapped

PLAIN_ARRAYS = "Is it a whole .npz file of plain arrays? Write it again with numpy.savez."


class _Archive(Mapping[str, Any]):
    def __init__(self, path: Path, archive: ZipFile) -> None:
        self.path, self.archive = path, archive
        check_size(path, sum(entry.file_size for entry in archive.infolist()))
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        self.headers = {name.removesuffix(".npy"): _header(archive.open(name)) for name in names}
        check_declared(path, self.headers.values())

    def __getitem__(self, name: str) -> Any:
        with self.archive.open(f"{name}.npy") as stream:
            return _read_array(self.path, stream, self.headers[name][1])

    def __contains__(self, name: object) -> bool:
        return name in self.headers

    def __iter__(self) -> Iterator[str]:
        return iter(self.headers)

    def __len__(self) -> int:
        return len(self.headers)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    old = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
    return shape, dtype


def _read_array(path: Path, stream: IO[bytes], dtype: np.dtype) -> Any:
    if not dtype.hasobject:
        return np.lib.format.read_array(stream, allow_pickle=False)
    _header(stream)
    return unwrapped(unpickle(path, stream))


def load_npy(path: Path) -> Any:
    """An array, or the plain values that one of objects holds."""
    check_file(path)
    with reading(path), within_memory(path), path.open("rb") as file:
        check_declared(path, [header := _header(file)])
        file.seek(0)
        return _read_array(path, file, header[1])


def shape_of(source: Mapping[str, Any], name: str) -> tuple[Any, ...]:
    """Without reading the array, where its file allows. The second axis is None if the rows differ in length."""
    if isinstance(source, _Archive) and not source.headers[name][1].hasobject:
        return source.headers[name][0]
    return _shape(source[name])


def _shape(values: Any, ragged: bool = True) -> tuple[Any, ...]:
    values = unwrapped(values)
    if isinstance(values, Mapping):
        return _shape(next(iter(values.values()), 0), ragged)
    if not isinstance(values, list | tuple) and not (getattr(values, "dtype", None) == "O" and values.ndim):
        return np.shape(values)
    first = _shape(values[0], False) if len(values) else ()
    if ragged and first and any(_shape(row, False)[:1] != first[:1] for row in values):
        return len(values), None, *first[1:]
    return len(values), *first


def from_arrow(values: Any) -> Any:
    """Nested Arrow lists as one array, without a Python object per number; or a list, if they differ in length."""
    values = getattr(values, "storage", values)
    if not hasattr(values, "value_lengths"):
        return values.to_numpy(zero_copy_only=False)
    lengths, inner = values.value_lengths().fill_null(0).to_numpy(), from_arrow(values.flatten())
    if isinstance(inner, np.ndarray) and len(lengths) and not np.ptp(lengths):
        return inner.reshape(len(lengths), lengths[0], *inner.shape[1:])
    return [inner[end - length : end] for end, length in zip(lengths.cumsum(), lengths, strict=True)]


@contextmanager
def open_npz(path: Path, cure: str = PLAIN_ARRAYS) -> Iterator[Mapping[str, Any]]:
    """Arrays load when they are looked up. One of objects becomes plain values, as any other pickle does."""
    check_file(path)
    with reading(path, cure), within_memory(path), ZipFile(path) as archive:
        yield _Archive(path, archive)


@contextmanager
def open_hdf5(path: Path) -> Iterator[Mapping[str, Any]]:
    """Every array by its whole name, such as `observations/speed`. Each loads when it is converted."""
    import h5py

    with reading(path), within_memory(path), h5py.File(path, "r") as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        # HDF5 can point into other files on the machine, which a data set has no business reading.
        if any(isinstance(link, h5py.ExternalLink) for link in links.values()):
            raise ValueError("it links to other files")
        arrays = {name: array for name in links if isinstance(array := file.get(name), h5py.Dataset)}
        if any(array.external or array.is_virtual for array in arrays.values()):
            raise ValueError("it keeps arrays in other files")
        check_declared(path, ((array.shape or (), array.dtype) for array in arrays.values()))
        yield arrays
