"""Files that appear whole or not at all, and digests of their content."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rlx.core.errors import NewerFormatError, reading

FORMAT_VERSION = 2
"""Of run folders and posteriors."""
ARRAYS_VERSION = 1
"""Of the files of tensors and of episodes. It stands in their bytes, so raising it changes their digests."""


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename, so that a crash or a full disk leaves the old file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any, allow_nan: bool = False) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=allow_nan) + "\n")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormatError(f"{path} has format {version}, but this rlx reads up to {FORMAT_VERSION}. Upgrade rlx.")


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, without hidden ones, in an order that is the same everywhere."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def digest_path(path: Path) -> str:
    """The SHA-256 of a file, or of the names and content of a folder's files."""
    if path.is_dir():
        return digest_values([(each.relative_to(path).as_posix(), digest_path(each)) for each in visible_files(path)])
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_values(value: Any) -> str:
    """The SHA-256 of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
