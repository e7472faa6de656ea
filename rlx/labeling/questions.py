"""What the two ways of asking a person see of the questions."""

from pathlib import Path
from typing import Any, Protocol

CHOICES = ("left", "right", "equal", "skip")


class Questions(Protocol):
    names: list[str]
    pair: tuple[int, int] | None
    """The left and the right item; None once there is nothing more to ask."""
    number: int
    rows: list[dict[str, Any]]
    """Each item's bound, given the answers so far."""
    path: Path

    def clip(self, index: int, /) -> Path | None: ...

    def answer(self, choice: str) -> None: ...
