"""GAIL and AIRL on HalfCheetah: time to a normalised score of 0.9 beside `imitation`, and where default runs end.

usage: bench_adversarial.py [peer] [headline] [scores]

`peer` runs imitation, and keeps its curves in peers/halfcheetah_curves.json for `headline`. That takes an hour or two,
and any other machine needs it before its ratios mean anything.
"""

import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any

from harness import (
    ROOT,
    fresh_folder,
    print_table,
    read_jsonl,
    report_target,
    run_parts,
    run_rlx,
    run_side_by_side,
    test_data,
)
from race import in_words, peer_curve, peer_seconds, seconds_to_target

SEEDS, TIMED_SEEDS = (0, 1, 2), range(3, 8)
RANDOM_RETURN, DEMO_RETURN = -278, 5891
TARGET = RANDOM_RETURN + 0.9 * (DEMO_RETURN - RANDOM_RETURN)
PEER_LIMITS = {"published": 600, "retuned": 900}
SPEEDUPS = {"published": 50, "retuned": 25}
CURVES = ROOT / "scripts/peers/halfcheetah_curves.json"
FROM_RANDOM = ("algo.clone_steps=0", "steps=320000")
FEW = ("demo_episodes=4", "demo_stride=20")


def zoo() -> Path:
    return test_data("public/halfcheetah_zoo_ppo.npz")


def peer() -> list[bool]:
    curves = {
        name: [peer_curve(["airl", "HalfCheetah", name, zoo()], seed, TARGET, limit) for seed in TIMED_SEEDS]
        for name, limit in PEER_LIMITS.items()
    }
    CURVES.write_text(json.dumps(curves, separators=(",", ":")) + "\n")
    return []


def headline() -> list[bool]:
    overrides, folder = (
        ("train", "algo=airl", "env=halfcheetah", f"demos={zoo()}", *FROM_RANDOM),
        fresh_folder("headline"),
    )
    timed = [run_rlx(*overrides, f"seed={seed}", f"run={folder}/{seed}") for seed in TIMED_SEEDS]
    times = {"rlx": [(seconds_to_target(each, TARGET), True) for each in timed]}
    for name, curves in json.loads(CURVES.read_text()).items():
        times[name] = [peer_seconds(curve, TARGET) for curve in curves]
    medians = {name: statistics.median(seconds for seconds, _ in each) for name, each in times.items()}
    print_table(
        ["program", "seconds to 0.9", "median"], [(k, in_words(v), f"{medians[k]:.1f}") for k, v in times.items()]
    )
    ratios = {name: medians.get(name, math.nan) / medians["rlx"] for name in SPEEDUPS}  # no curves, no pass
    return [report_target(f"sooner than {name}", ratios[name], goal) for name, goal in SPEEDUPS.items()]


def scores() -> list[bool]:
    demos, folder = zoo(), fresh_folder("adversarial")
    sets = {"Zoo": [f"demos={demos}"], "bundled": [], "Zoo, 200 steps": [f"demos={demos}", *FEW]}
    plan = [(algo, name) for name in ("Zoo", "bundled") for algo in ("airl", "gail")]
    runs = {}
    for index, (algo, name) in enumerate([*plan, ("gail", "Zoo, 200 steps"), ("bc", "Zoo, 200 steps"), ("bc", "Zoo")]):
        overrides = ["train", f"algo={algo}", "env=halfcheetah", *sets[name]]
        runs[algo, name] = [[*overrides, f"seed={seed}", f"run={folder}/{index}_{seed}"] for seed in SEEDS]
    results = iter(run_side_by_side([overrides for each in runs.values() for overrides in each]))
    runs = {key: [next(results) for _ in SEEDS] for key in runs}
    print_table(
        ["algorithm", "demonstrations", "final scores", "lowest in the second half", "seconds", "peak MB"],
        [(*key, *_describe(results)) for key, results in runs.items()],
    )
    goals = [*((key, 0.95) for key in plan), (("gail", "Zoo, 200 steps"), 0.9)]
    return [
        report_target(f"lowest of {k}", min(each["normalized_score"] for each in runs[k]), goal) for k, goal in goals
    ]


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
    run_parts([peer, headline, scores], sys.argv[1:])
