"""Opening NumPy archives from outside, which may be huge or hold pickles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rlx.core.errors import reading
from rlx.core.limits import check_file, check_size

PLAIN_ARRAYS = "Is it a whole .npz file of plain arrays? Write it again with numpy.savez."


@contextmanager
def open_npz(path: Path, cure: str = PLAIN_ARRAYS) -> Iterator[Mapping[str, np.ndarray]]:
    """Arrays load when they are looked up, and one that needs pickle is refused."""
    check_file(path)
    with reading(path, cure), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip is not None
        check_size(path, sum(entry.file_size for entry in archive.zip.infolist()))
        yield archive
