"""Asking for preferences in a terminal, which can also play the clips, coarsely."""

import sys
import time
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from rlx.core.errors import InputError
from rlx.data.questions import Desk, Progress, Question
from rlx.envs.task import Task
from rlx.labeling.studio import Studio
from rlx.report import summaries
from rlx.report.clips import FRAME_RATE, read_clip

PROMPT = "Which is better? [l]eft, [r]ight, [e]qual, [s]kip, [w]atch, [u]ndo, [b]ounds, [q]uit: "
WORDS = ("left", "right", "equal", "skip", "watch", "undo", "bounds", "quit")


def ask(desk: Desk, task: Task | None) -> None:
    with closing(Studio(task)) as studio:
        _say(desk.progress().note)
        while not desk.progress().done:
            if questions := desk.questions():
                _ask(desk, questions[0], studio)
            else:
                time.sleep(0.05)


def _ask(desk: Desk, question: Question, studio: Studio) -> None:
    clips = studio.pair(question)
    _say(f"\nAnswers so far: {desk.progress().answered}")
    for side, name, clip in zip(WORDS, question.names or ("", ""), clips, strict=False):
        _say(f"  {side:<6}" + "  ".join(filter(None, [summaries.printable(name), str(clip.path) if clip else ""])))
    while (word := _read_word()) in ("watch", "bounds"):
        _watch([clip.path for clip in clips if clip]) if word == "watch" else _show_bounds(desk.progress())
    try:
        if word == "quit":
            desk.finish()
        elif word == "undo":
            _say("The last answer is undone." if desk.undo() else "There is nothing to undo.")
        else:
            desk.answer(question.id, "tie" if word == "equal" else word)
    except InputError as error:
        _say(f"Nothing was changed: {summaries.printable(str(error))}")


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def _read_word() -> Any:
    while True:
        print(PROMPT, end="", file=sys.stderr, flush=True)
        typed = (sys.stdin.readline() or "quit").strip().lower()
        if word := next((each for each in WORDS if typed and each.startswith(typed)), None):
            return word


def _show_bounds(progress: Progress) -> None:
    _say(*summaries.policy_table({"policies": progress.bounds}) if progress.bounds else [], progress.bounds_note)


def _watch(clips: list[Path]) -> None:
    """Side by side, two pixels to a character. Ctrl-C ends the showing, not the questions."""
    console = Console(stderr=True)
    side = max(2, min((console.width - 4) // 2, 2 * console.height - 4) // 2 * 2)
    try:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            frames: list[Any] = [None] * len(clips)
            for fresh in zip_longest(*map(read_clip, clips)):
                frames = [new or held for new, held in zip(fresh, frames, strict=True)]
                shown = time.monotonic()
                images = [np.array(each.resize((side, side))) for each in frames]
                live.update(
                    _blocks(np.hstack([np.pad(each, [(0, 0), (0, 2), (0, 0)]) for each in images])), refresh=True
                )
                time.sleep(max(0, shown + console.is_terminal / FRAME_RATE - time.monotonic()))
    except KeyboardInterrupt:
        return


def _blocks(image: np.ndarray) -> Text:
    colours = [["#{:02x}{:02x}{:02x}".format(*pixel) for pixel in row] for row in (image.astype(int) & 0xF0).tolist()]
    lines = (zip(upper, lower, strict=True) for upper, lower in zip(colours[::2], colours[1::2], strict=True))
    return Text("\n").join(Text.assemble(*(("▀", f"{top} on {bottom}") for top, bottom in line)) for line in lines)
