"""What the benchmarks and recipes share: running rlx as a user does, and printing tables."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
OUTPUTS = ROOT / "outputs" / "benchmarks"
PEER_PYTHON = "python3.11"
"""The one that the peers' pinned versions have builds for."""
ENVIRONMENT = os.environ | {
    "WANDB_MODE": "disabled" if os.environ.get("WANDB_MODE") == "disabled" else "offline",
    "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "scripts"), *filter(None, [os.environ.get("PYTHONPATH")])]),
}


def test_data(relative: str) -> Path:
    path = Path(os.environ.get("RLX_TEST_DATA", "."), relative).resolve()
    if not path.exists():
        sys.exit(f"This needs {relative}. Set RLX_TEST_DATA to the folder that holds it.")
    return path


def run_rlx(*overrides: object, typed: bytes = b"") -> dict[str, Any]:
    """The command's result, with its whole wall clock and its peak memory added."""
    command = [sys.executable, "-m", "rlx", *map(str, overrides), "json=true"]
    started = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as process:
        assert process.stdin is not None and process.stdout is not None
        process.stdin.write(typed)
        process.stdin.close()
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: rlx {' '.join(map(str, overrides))}")
    return json.loads(output) | {"wall_seconds": time.monotonic() - started, "peak_mb": usage.ru_maxrss / 1024}


def side_by_side(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """One item on each core, which finishes many runs sooner than giving each of them every core."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))


def run_side_by_side(commands: Sequence[Sequence[object]]) -> list[dict[str, Any]]:
    return side_by_side(lambda overrides: run_rlx(*overrides, "threads=1"), commands)


def steps_per_second(simulator: Any, actions: Any) -> float:
    """Of a simulator alone, on an array of actions[tick, environment]."""
    started = time.monotonic()
    for row in actions:
        simulator.step(row)
    return actions.shape[0] * actions.shape[1] / (time.monotonic() - started)


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, as the manual shows it."""
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def report_target(name: str, measured: float, target: float, at_most: bool = False) -> bool:
    met = measured <= target if at_most else measured >= target
    verdict, bound = "met   " if met else "MISSED", "at most" if at_most else "at least"
    print(f"{verdict} {name}: {measured:.3g} (target: {bound} {target:g})", flush=True)
    return met


def peer_python(name: str) -> str:
    """The interpreter of a peer's own environment, made from `peers/<name>.txt` on first use."""
    home = ROOT / f".venv-{name}"
    if not (home / "installed").exists():
        if shutil.which(PEER_PYTHON) is None:
            sys.exit(f"The peer {name} needs {PEER_PYTHON} on the PATH.")
        subprocess.run([PEER_PYTHON, "-m", "venv", "--clear", home], check=True)
        subprocess.run([home / "bin/pip", "install", "-qr", ROOT / "scripts/peers" / f"{name}.txt"], check=True)
        (home / "installed").touch()
    return str(home / "bin/python")


def fresh_folder(name: str) -> Path:
    """An empty folder, since a timed command must not find its result already there."""
    shutil.rmtree(OUTPUTS / name, ignore_errors=True)
    (OUTPUTS / name).mkdir(parents=True)
    return OUTPUTS / name


def run_parts(parts: Sequence[Callable[[], list[bool]]], names: Sequence[str]) -> None:
    """Run the named parts of a benchmark, or all of them, and fail at the end if any missed a target."""
    by_name = {part.__name__: part for part in parts}
    met = [each for name in names or by_name for each in by_name[name]()]
    sys.exit(not all(met))
