"""Opening NumPy archives and HDF5 files from outside, which may be huge or hold pickles."""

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
            if not self.headers[name][1].hasobject:
                return np.lib.format.read_array(stream, allow_pickle=False)
            _header(stream)
            return unwrapped(unpickle(self.path, stream))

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
