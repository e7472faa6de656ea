"""Failures that rlx explains in a line or two, without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class RlxError(Exception):
    """A run cannot go on, through no fault in its input."""

    exit_status = 1


class InputError(RlxError):
    """Bad input or config. The message says what is wrong, where, and what to do."""

    exit_status = 2


class NewerFormatError(InputError):
    """A file is from a later rlx. Unlike a damaged one, it must never be made again over the top."""


class FolderBusy(InputError):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"another process is using {folder}. Wait for it to end, or choose another place.")
        self.folder = folder


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, and what was done is saved. It ends a whole sweep, not just one job."""


def printable(text: str) -> str:
    """A user's text with nothing in it that a terminal would obey."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones."""
    valid = list(choices)
    close = difflib.get_close_matches(str(name), valid, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    listed = ", ".join(valid[:40]) + (", ..." if len(valid) > 40 else "")
    return InputError(f"unknown {kind} '{name}'.{hint} Choose from: {listed}.")


@contextmanager
def reading(path: Path, cure: str = "Is it cut short or damaged? Copy or write it again.") -> Iterator[None]:
    """Blame the file for whatever its format's library raises, since each library has its own exceptions."""
    try:
        yield
    except RlxError, MemoryError:
        raise
    except Exception as error:
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:160]
        raise InputError(f"{path} cannot be read ({reason}). {cure}") from error
