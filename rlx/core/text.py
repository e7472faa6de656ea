"""Turning a user's file into text."""

from pathlib import Path

import charset_normalizer

from rlx.core.errors import InputError
from rlx.core.limits import TEXT_BYTES, check_file


def read_text(path: Path) -> str:
    check_file(path, TEXT_BYTES)
    # A table of numbers looks like noise to the library, so it must not reject any text for being messy.
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if decoded is None:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return str(decoded)
