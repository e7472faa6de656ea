"""Drawing the clips of questions: both sides alike, and with nothing on them that could sway the answer."""

import logging
import secrets
import tempfile
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from rlx.core.errors import InputError
from rlx.data.questions import Question
from rlx.data.record import Footage
from rlx.envs.task import Task
from rlx.report.clips import MOST_FRAMES, SIDE, Look, encode, frames

PAINTED_FRAMES, PAINTED_SIDE = 250, 256
"""Frames of a robot are the slowest to make, and come at this size."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Clip:
    path: Path
    ending: str
    """What to say while its last frame is held."""


class Studio:
    """One thread at a time may draw."""

    def __init__(self, task: Task | None) -> None:
        self.task, self.scratch = task, tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.files = WeakKeyDictionary[Footage, dict[Look, Path]]()
        self.note = ""
        self.must_stop: Callable[[], bool] = lambda: False
        """It is asked at each frame."""

    def close(self) -> None:
        self.scratch.cleanup()

    def pair(self, question: Question) -> list[Clip | None]:
        sides = question.left, question.right
        clips = iter(self.clips([each for each in sides if each]))
        return [next(clips) if each else None for each in sides]

    def clips(self, shown: list[Footage]) -> list[Clip]:
        if not shown:
            return []
        assert self.task
        look = Look.of(self.task, shown, PAINTED_FRAMES if self.task.paint else MOST_FRAMES)
        try:
            return [Clip(self._file(self.task, each, look), _ending(each, shown)) for each in shown]
        except InputError as error:
            if self.note:
                raise
            self.note = f"The clips show only what is observed, since {error}"
            log.warning(self.note)
            self.task = replace(self.task, paint=None, make_screen=None)
            return self.clips(shown)

    def _file(self, task: Task, footage: Footage, look: Look) -> Path:
        made = self.files.setdefault(footage, {})
        if look not in made:
            path = Path(self.scratch.name, f"{secrets.token_hex(8)}.mp4")
            side = PAINTED_SIDE if task.paint else SIDE
            with closing(frames(task, footage, look, side)) as images:
                encode(path, map(self._unless_stopped, images), (side, side), "ultrafast")
            made[look] = path
        return made[look]

    def _unless_stopped[T](self, image: T) -> T:
        if self.must_stop():
            raise CancelledError
        return image


def _ending(footage: Footage, shown: list[Footage]) -> str:
    if footage.episode.terminated[0]:
        return "The episode ended here"
    shorter = any(each.episode.steps - each.start > footage.episode.steps - footage.start for each in shown)
    return "The recording stops here" if shorter else ""
