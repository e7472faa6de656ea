"""The preferences file while a person answers. They may edit it meanwhile, so it alone says what was answered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlx.core.text import read_text
from rlx.data.preferences import HEADER, keep_original, write_preferences
from rlx.inference.problem import Problem
from rlx.store.files import atomic_write

type Rows = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Change:
    rows: Rows
    before: bytes | None
    after: bytes | None


class Sheet:
    def __init__(self, path: Path, start: Path | None, pose: Callable[[Path | None], Problem]) -> None:
        """`start` has the rows that a new file begins with."""
        self.path, self.start, self.pose = path, None if path.exists() else start, pose
        self.changes: list[Change] = []
        self._read: tuple[object, Problem] | None = None

    def problem(self) -> Problem:
        """As the file stands now."""
        content = self._content()
        source = self.path if content is not None else None if self.changes else self.start
        if self._read is None or self._read[0] != (source, content):
            self._read = (source, content), self.pose(source if source and _has_rows(source) else None)
        return self._read[1]

    def add(self, rows: Rows) -> None:
        before = self._content()
        self._write([*self.problem().given_preferences(), *rows])
        self.changes.append(Change(rows, before, self._content()))

    def undo(self) -> None:
        """Put the file back byte for byte. If it was edited since, take out only what is left of the last rows."""
        change = self.changes[-1]
        if self._content() != change.after:
            present = self.problem().given_preferences()[::-1]
            if left := [row for row in change.rows if row in present]:
                for row in left:
                    present.remove(row)
                self._write(present[::-1])
        elif change.before is None:
            self.path.unlink()
        else:
            with atomic_write(self.path) as file:
                file.write(change.before)
        self.changes.pop()

    def _write(self, rows: Rows) -> None:
        keep_original(self.path, self.problem().given_preferences())
        write_preferences(self.path, rows)

    def _content(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None


def _has_rows(path: Path) -> bool:
    lines = read_text(path).strip().lower().splitlines()
    return len(lines) > 1 or any(HEADER[0] not in line for line in lines)
