"""Checks that any input file passes before it is opened, and the limits on size."""

from pathlib import Path

from rlx.core.errors import InputError

GIB = 2**30
ARRAY_BYTES = 16 * GIB
"""Of one input's arrays, once unpacked."""
TEXT_BYTES = 2 * GIB
"""Of a table or another text file."""
MOST_FEATURES = 2048

LFS_POINTER = b"version https://git-lfs"


def check_size(path: Path, size: float, limit: int = ARRAY_BYTES) -> None:
    if size > limit:
        raise InputError(f"{path} takes {size / GIB:,.1f} GiB, over the limit of {limit // GIB} GiB. Use a part of it.")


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
