"""Questions for a person, as whoever needs the answers hands them to the page or the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from rlx.data.record import Footage

type Choice = Literal["left", "right", "tie", "skip"]
CHOICES: tuple[Choice, ...] = ("left", "right", "tie", "skip")


@dataclass(frozen=True)
class Question:
    id: str
    """It always stands for the same two clips, on the same sides."""
    left: Footage | None
    right: Footage | None
    names: tuple[str, str] | None = None
    """Only where a side has nothing to watch, since a name sways the answer."""


@dataclass(frozen=True)
class Progress:
    answered: int
    wanted: int | None
    done: bool = False
    policy: Footage | None = None
    """How the policy behaves now; a new object when it changes."""
    note: str = ""
    bounds: Sequence[Mapping[str, Any]] = ()
    """Rows as `rlx evaluate` gives them. They show only on request, or at the end."""
    bounds_note: str = ""
    """Why they are missing, or out of date."""


class Desk(Protocol):
    """It is called from several threads, and each call returns at once. An RlxError is shown to the person."""

    def questions(self) -> list[Question]:
        """The one to ask, and then those that will probably follow. Empty if there is none yet, or no more."""

    def answer(self, id: str, choice: Choice) -> bool:
        """False if that question is stale."""

    def undo(self) -> bool:
        """False if there is nothing to take back."""

    def finish(self) -> None:
        """Ask no more."""

    def progress(self) -> Progress: ...
