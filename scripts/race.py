"""Timing rlx and `imitation` to the same return."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import ROOT, peer_python, read_jsonl

Curve = dict[str, list[float]]


def peer_curve(arguments: list[Any], seed: int, target: float, limit: float) -> Curve:
    """Run imitation until it reaches the target or the limit in seconds."""
    command = [peer_python("imitation"), ROOT / "scripts/peers/imitation_run.py", *arguments]
    options = [f"--seed={seed}", f"--target={target}", f"--limit={limit}", f"--started={time.time()}"]
    with tempfile.TemporaryDirectory() as scratch:
        output = subprocess.check_output([*command, *options], cwd=scratch, text=True)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {key: [row[key] for row in rows] for key in rows[0]}


def peer_seconds(curve: Curve, target: float) -> tuple[float, bool]:
    """The time taken, and whether the target was reached by then.

    It is counted in the peer's favour: without its evaluations, and as CPU time where that is less than the clock.
    """
    spent = min(curve["seconds"][-1], curve["cpu_seconds"][-1]) - curve["evaluation_seconds"][-1]
    return spent, curve["eval_return"][-1] >= target


def seconds_to_target(result: dict[str, Any], target: float) -> float:
    """rlx's clock starts at its first import, so the interpreter's own start-up is added."""
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    start_up, rows = time.monotonic() - started, read_jsonl(Path(result["run"], "metrics.jsonl"))
    return next((row["seconds"] + start_up for row in rows if row["eval_return"] >= target), float("inf"))


def in_words(times: list[tuple[float, bool]]) -> str:
    return ", ".join(f"{'' if reached else 'over '}{seconds:.1f}" for seconds, reached in times)
