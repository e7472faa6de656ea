"""Checks that any input file passes before it is opened, and the limits on size."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlx.core.errors import InputError

GIB = 2**30
ARRAY_BYTES = 16 * GIB
"""Of one input's arrays, once unpacked."""
TEXT_BYTES = 2 * GIB
"""Of a table or another text file."""
MOST_FEATURES = 2048
MOST_PACKING = 4000
"""Compression gains about 1,000 times at best, so a file that declares more than this does not hold it."""
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

LFS_POINTER = b"version https://git-lfs"


def check_size(path: Path, size: float, limit: int = ARRAY_BYTES) -> None:
    if size > limit:
        raise InputError(f"{path} takes {size / GIB:,.1f} GiB, over the limit of {limit // GIB} GiB. Use a part of it.")
    if size > (memory := _memory()):
        raise InputError(
            f"{path} takes {size / GIB:,.1f} GiB, but there are {memory / GIB:,.1f} GiB of memory. Use a part of it."
        )


def check_features(count: int) -> None:
    if count > MOST_FEATURES:
        raise InputError(f"there are {count:,} features, over the limit of {MOST_FEATURES:,}. Use fewer.")


def check_declared(path: Path, arrays: Iterable[tuple[tuple[int, ...], Any]]) -> None:
    """Refuse a file by the shapes and dtypes that it declares, before any of its arrays is read."""
    # An empty axis must not hide the length of the others.
    size = sum(math.prod(max(1, side) for side in shape) * max(1, dtype.itemsize) for shape, dtype in arrays)
    if MOST_PACKING * (stored := path.stat().st_size) < size <= ARRAY_BYTES:
        raise InputError(
            f"{path} declares {size:,} bytes of arrays, but has only {stored:,}. Were they filled in? Write it again."
        )
    check_size(path, size)


@contextmanager
def within_memory(path: Path) -> Iterator[None]:
    """A file may pass every check on its size and still not fit, as under `ulimit`."""
    try:
        yield
    except MemoryError:
        raise InputError(f"{path} does not fit in the memory that rlx may use. Use a part of it.") from None


def _memory() -> float:
    """Past this the system kills the process, and there is no error to catch."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf]
    for name in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(name).read_text()))
    return min(sizes)


def check_file(path: Path, limit: int = ARRAY_BYTES) -> None:
    """Refuse a file that is missing, empty, too large, or only a stand-in for its data."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path} is empty. Copy or write it again.")
    check_size(path, size, limit)
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
