"""GAIL and AIRL on HalfCheetah: time to a normalised score of 0.9 beside `imitation`, and where default runs end.

The peer's curves are kept in peers/imitation_curves.json, since they take half an hour. `--peer` makes them again,
which any other machine needs before its ratios mean anything.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import (
    ROOT,
    fresh_folder,
    peer_python,
    print_table,
    read_jsonl,
    report_target,
    run_rlx,
    run_side_by_side,
    test_data,
)

SEEDS = (0, 1, 2)
RANDOM_RETURN, DEMO_RETURN = -278, 5891
TARGET = RANDOM_RETURN + 0.9 * (DEMO_RETURN - RANDOM_RETURN)
PEER_LIMITS = {"published": 600, "retuned": 240}
SPEEDUPS = {"published": 25, "retuned": 6}
CURVES = ROOT / "scripts/peers/imitation_curves.json"
FEW = ("demo_episodes=4", "demo_stride=20")


def run_peer(demos: Path) -> None:
    curves: dict[str, list] = {name: [] for name in PEER_LIMITS}
    command = [peer_python("imitation"), ROOT / "scripts/peers/imitation_airl.py"]
    for name, limit in PEER_LIMITS.items():
        for seed in SEEDS:
            options = [f"--seed={seed}", f"--target={TARGET}", f"--limit={limit}", f"--started={time.time()}"]
            with tempfile.TemporaryDirectory() as scratch:
                output = subprocess.check_output([*command, name, demos, *options], cwd=scratch, text=True)
            rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
            curves[name].append({key: [row[key] for row in rows] for key in rows[0]})
    CURVES.write_text(json.dumps(curves, separators=(",", ":")) + "\n")


def peer_seconds(curve: dict[str, list[float]]) -> tuple[float, bool]:
    """In the peer's favour: without its evaluations, and by its CPU time where that is less than the wall clock.

    A run that never got there counts as if it had when it was stopped.
    """
    spent = min(curve["seconds"][-1], curve["cpu_seconds"][-1]) - curve["evaluation_seconds"][-1]
    return spent, curve["eval_return"][-1] >= TARGET


def seconds_to_target(result: dict[str, Any]) -> float:
    rows = read_jsonl(Path(result["run"], "metrics.jsonl"))
    # rlx's clock starts at its first import, so the interpreter's own start-up is added.
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    start_up = time.monotonic() - started
    return next((row["seconds"] + start_up for row in rows if row["eval_return"] >= TARGET), float("inf"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="store_true", help="run imitation again")
    arguments = parser.parse_args()
    demos, folder = test_data("public/halfcheetah_zoo_ppo.npz"), fresh_folder("adversarial")
    if arguments.peer:
        run_peer(demos)

    sets = {"Zoo": [f"demos={demos}"], "bundled": [], "Zoo, 200 steps": [f"demos={demos}", *FEW]}
    plan = [(algo, name) for name in ("Zoo", "bundled") for algo in ("airl", "gail")]
    runs = {}
    for index, (algo, name) in enumerate([*plan, ("gail", "Zoo, 200 steps"), ("bc", "Zoo, 200 steps"), ("bc", "Zoo")]):
        words = ["train", f"algo={algo}", "env=halfcheetah", *sets[name]]
        runs[algo, name] = [[*words, f"seed={seed}", f"run={folder}/{index}_{seed}"] for seed in SEEDS]
    # The timed runs have the machine to themselves. Scores do not depend on threads, so the others go side by side.
    timed = [run_rlx(*words) for words in runs.pop(("airl", "Zoo"))]
    times = {"rlx": [(seconds_to_target(each), True) for each in timed]}
    results = iter(run_side_by_side([words for each in runs.values() for words in each]))
    runs = {("airl", "Zoo"): timed} | {key: [next(results) for _ in SEEDS] for key in runs}
    times |= {name: list(map(peer_seconds, curves)) for name, curves in json.loads(CURVES.read_text()).items()}
    medians = {name: statistics.median(seconds for seconds, _ in each) for name, each in times.items()}
    listed = {name: [f"{'' if ok else 'over '}{seconds:.1f}" for seconds, ok in each] for name, each in times.items()}
    print_table(
        ["program", "seconds to 0.9", "median"], [(k, ", ".join(v), f"{medians[k]:.1f}") for k, v in listed.items()]
    )
    print_table(
        ["algorithm", "demonstrations", "final scores", "lowest in the second half", "seconds", "peak MB"],
        [(*key, *_describe(results)) for key, results in runs.items()],
    )
    met = [report_target(f"sooner than {k}", medians[k] / medians["rlx"], goal) for k, goal in SPEEDUPS.items()]
    for key, goal in [*((key, 0.95) for key in plan), (("gail", "Zoo, 200 steps"), 0.9)]:
        met.append(report_target(f"lowest of {key}", min(each["normalized_score"] for each in runs[key]), goal))
    sys.exit(not all(met))


def _describe(results: list[dict[str, Any]]) -> list[str]:
    lowest = []
    for each in results:
        rows = read_jsonl(Path(each["run"], "metrics.jsonl"))
        worst = min(row["eval_return"] for row in rows if row["step"] > each["steps"] / 2)
        lowest.append((worst - each["random_return"]) / (each["demo_return"] - each["random_return"]))
    scores = ", ".join(f"{each['normalized_score']:.3f}" for each in results)
    return [
        scores,
        f"{min(lowest):.2f}",
        *(f"{max(r[key] for r in results):.0f}" for key in ("wall_seconds", "peak_mb")),
    ]


if __name__ == "__main__":
    main()
