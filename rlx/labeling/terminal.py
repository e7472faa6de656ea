"""Asking for preferences in a terminal, which can also play the clips, coarsely."""

import sys
import time
from itertools import zip_longest
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from rlx.labeling.interview import CHOICES, Interview
from rlx.report import summaries

PROMPT = "Which is better? [l]eft, [r]ight, [e]qual, [s]kip, [w]atch, [q]uit: "


def ask(questions: Interview) -> None:
    while questions.pair:
        clips = [questions.clip(index) for index in questions.pair]
        _say(f"\nQuestion {questions.number}")
        for side, index, clip in zip(CHOICES, questions.pair, clips, strict=False):
            _say(f"  {side:<6}{summaries.printable(questions.names[index])}" + (f"  ({clip})" if clip else ""))
        choice = _read_choice([clip for clip in clips if clip])
        if choice == "quit":
            return
        questions.answer(choice)
        if choice != "skip":
            _say(f"Saved to {questions.path}.", *summaries.policy_table({"policies": questions.rows}))


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def _read_choice(clips: list[Path]) -> str:
    while True:
        print(PROMPT, end="", file=sys.stderr, flush=True)
        typed = (sys.stdin.readline() or "quit").strip().lower()
        choice = next((each for each in (*CHOICES, "watch", "quit") if typed and each.startswith(typed)), None)
        if choice == "watch":
            _watch(clips)
        elif choice:
            return choice


def _watch(clips: list[Path]) -> None:
    """Side by side, two pixels to a character. Ctrl-C ends the showing, not the questions."""
    from rlx.report.clips import FRAME_RATE, read_clip

    console = Console(stderr=True)
    side = max(2, min((console.width - 4) // 2, 2 * console.height - 4) // 2 * 2)
    try:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            for frames in zip_longest(*map(read_clip, clips)):
                shown = time.monotonic()
                images = [np.array(each.resize((side, side))) if each else np.zeros((side, side, 3)) for each in frames]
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
