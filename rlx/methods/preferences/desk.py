"""The questions that wait for a teacher, and the answers, each of which is saved at once with its clips."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlx.core.episodes import Episodes
from rlx.core.errors import reading
from rlx.data.questions import Choice, Progress, Question
from rlx.data.record import Footage
from rlx.store.files import write_text
from rlx.store.tensors import load_state, save_state

FINISHED, DRAWN = "finished", 3


@dataclass(frozen=True)
class Pair:
    question: Question
    left: Episodes
    right: Episodes


@dataclass(frozen=True)
class Answer:
    id: str
    left: Episodes
    right: Episodes
    choice: Choice
    round: int


class ClipDesk:
    """A `Desk`. A page's threads answer, while training poses."""

    def __init__(self, folder: Path, wanted: int) -> None:
        self.folder, self.wanted, self.lock = folder, wanted, threading.Lock()
        self.answers = [_read(path) for path in sorted(folder.glob("*.safetensors"))]
        self.waiting: list[Pair] = []
        self.asked: deque[Pair] = deque(maxlen=DRAWN)
        self.round, self.finished = 0, (folder / FINISHED).exists()
        self.policy: Footage | None = None

    @property
    def left_to_ask(self) -> int:
        return 0 if self.finished else self.wanted - len(self.answers)

    def pose(self, pairs: Sequence[Pair]) -> None:
        """These replace those that wait, but for the first few, which are being looked at or drawn."""
        with self.lock:
            known = {each.id for each in self.answers} | {each.question.id for each in self.waiting[:DRAWN]}
            self.waiting[DRAWN:] = {each.question.id: each for each in pairs if each.question.id not in known}.values()

    def questions(self) -> list[Question]:
        return [each.question for each in self.waiting[: max(self.left_to_ask, 0)]]

    def answer(self, id: str, choice: Choice) -> bool:
        with self.lock:
            if [id] != [each.id for each in self.questions()[:1]]:
                return False
            pair = self.waiting[0]
            answer = Answer(id, pair.left, pair.right, choice, self.round)
            save_state(
                self._path(len(self.answers)), vars(answer) | {"left": vars(pair.left), "right": vars(pair.right)}
            )
            self.answers = [*self.answers, answer]
            self.asked.append(self.waiting.pop(0))
            return True

    def undo(self) -> bool:
        with self.lock:
            if not self.answers or self.finished:
                return False
            last = self.answers[-1]
            self._path(len(self.answers) - 1).unlink()
            self.answers = self.answers[:-1]
            again = Pair(Question(last.id, Footage(last.left), Footage(last.right)), last.left, last.right)
            self.waiting.insert(0, self.asked.pop() if self.asked else again)
            return True

    def finish(self) -> None:
        write_text(self.folder / FINISHED, "Remove this file to be asked the rest of the questions.\n")
        self.finished = True

    def progress(self) -> Progress:
        return Progress(len(self.answers), self.wanted, self.left_to_ask <= 0, self.policy)

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:06d}.safetensors"


def _read(path: Path) -> Answer:
    saved = load_state(path)
    with reading(path):
        return Answer(
            saved["id"], Episodes(**saved["left"]), Episodes(**saved["right"]), saved["choice"], saved["round"]
        )
