"""Turning a user's file into text."""

from pathlib import Path

import charset_normalizer

from rlx.core.errors import InputError
from rlx.core.limits import TEXT_BYTES, check_file

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    check_file(path, TEXT_BYTES)
    # The library prefers whichever reading looks most like prose, which a table never does. With a sample of one
    # character it has nothing to judge, and takes the first encoding that decodes the whole file.
    decoded = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, threshold=100, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return str(decoded)
