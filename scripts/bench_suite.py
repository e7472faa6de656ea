"""GAIL, AIRL and cloning on the whole suite, with default settings. Repeating it runs only what is missing.

usage: python scripts/bench_suite.py [presets] [public] [sac] [pixels] [race] [ENV ...]
"""

import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import (
    OUTPUTS,
    fresh_folder,
    print_table,
    read_jsonl,
    report_target,
    run_parts,
    run_rlx,
    run_side_by_side,
    side_by_side,
    test_data,
)
from race import Curve, in_words, peer_curve, peer_seconds, seconds_to_target

FOLDER = OUTPUTS / "suite"
PRESETS = ("cartpole", "pendulum", "acrobot", "swimmer", "hopper", "walker2d", "ant")
PUBLIC = {
    "cartpole": "imitation_cartpole.npz",
    "pendulum": "sb2_pendulum.npz",
    "hopper": "expert_data_Hopper-v4.pkl",
    "walker2d": "expert_data_Walker2d-v4.pkl",
}
ADVERSARIAL = ("gail", "airl")
FROM_RANDOM = ("algo.clone_steps=0", "steps=800000")
SAC_STEPS = 150_000
CHOSEN = [name for name in sys.argv[1:] if name in PRESETS] or PRESETS

Results = dict[tuple[str, str], list[dict[str, Any]]]


def run_grid(title: str, tasks: dict[str, list[str]], algos: Sequence[str]) -> Results:
    """Train every algorithm on every task, print the table, and return the results by task and algorithm."""
    keys = [(task, algo, seed) for task in tasks for algo in algos for seed in range(2 if task == "ant" else 3)]
    commands = [
        ["train", f"algo={a}", *tasks[t], f"seed={s}", f"run={FOLDER / title / f'{t}_{a}_{s}'}"] for t, a, s in keys
    ]
    results: Results = {}
    for (task, algo, _), result in zip(keys, run_side_by_side(commands), strict=True):
        results.setdefault((task, algo), []).append(result)

    def cell(runs: list[dict[str, Any]]) -> str:
        scores = ", ".join(f"{run['normalized_score']:.2f}" for run in runs)
        return f"{scores} ({max(run['seconds'] for run in runs):.0f} s)"

    rows = [[t, f"{results[t, algos[0]][0]['demo_return']:,.0f}", *(cell(results[t, a]) for a in algos)] for t in tasks]
    print_table([title, "demonstrations", *algos], rows)
    return results


def scores_met(results: Results) -> list[bool]:
    judged = {key: [run["normalized_score"] for run in runs] for key, runs in results.items() if key[1] in ADVERSARIAL}
    return [report_target(f"lowest of {key}", min(scores), 0.9) for key, scores in judged.items()]


def return_at(result: dict[str, Any], score: float) -> float:
    return result["random_return"] + score * (result["demo_return"] - result["random_return"])


def presets() -> list[bool]:
    results = run_grid("presets", {env: [f"env={env}"] for env in CHOSEN}, [*ADVERSARIAL, "bc"])
    means = {
        algo: statistics.mean(statistics.mean(run["normalized_score"] for run in results[env, algo]) for env in CHOSEN)
        for algo in ADVERSARIAL
    }
    return scores_met(results) + [report_target(f"mean of {algo}", mean, 0.95) for algo, mean in means.items()]


def public() -> list[bool]:
    tasks = {
        env: [f"env={env}", f"demos={test_data(f'public/{name}')}"] for env, name in PUBLIC.items() if env in CHOSEN
    }
    return scores_met(run_grid("public", tasks, [*ADVERSARIAL, "bc"]))


def sac() -> list[bool]:
    tasks = {"halfcheetah": ["env=halfcheetah", "rl=sac", f"demos={test_data('public/halfcheetah_zoo_ppo.npz')}"]}
    results, needed = run_grid("sac", tasks, ["gail"]), []
    for run in results["halfcheetah", "gail"]:
        rows = read_jsonl(Path(run["run"], "metrics.jsonl"))
        needed.append(next((row["step"] for row in rows if row["eval_return"] >= return_at(run, 0.9)), float("inf")))
    print("steps to 0.9:", needed)
    return [*scores_met(results), report_target("most steps to 0.9", max(needed), SAC_STEPS, at_most=True)]


def pixels() -> list[bool]:
    from pixel_task import Demonstrator

    from rlx.data.record import record
    from rlx.data.write import write_flat
    from rlx.envs.gym import gym_task
    from rlx.envs.settings import GymEnv

    demos = FOLDER / "chase.npz"
    if not demos.exists():
        write_flat(demos, record([Demonstrator()], gym_task(GymEnv(id="Chase-v0")), 100, seed=0, sample=False))
    overrides = ["env=gym", "env.id=pixel_task:Chase-v0", f"demos={demos}", "steps=100000"]
    results = run_grid("pixels", {"chase": overrides}, ADVERSARIAL)
    return [
        report_target(f"lowest of {key}", min(r["normalized_score"] for r in runs), 0.5)
        for key, runs in results.items()
    ]


def race() -> list[bool]:
    """Hopper beside imitation's published settings, which are stopped once they have had ten times as long."""
    folder, rows, met = fresh_folder("race"), [], []
    demos = run_rlx("demos", "env=hopper", f"out={folder / 'hopper.npz'}")["out"]
    runs = {
        algo: [
            run_rlx("train", f"algo={algo}", "env=hopper", *FROM_RANDOM, f"seed={s}", f"run={folder}/{algo}_{s}")
            for s in range(3)
        ]
        for algo in ADVERSARIAL
    }
    target = return_at(runs["gail"][0], 0.9)
    own = {algo: [seconds_to_target(run, target) for run in each] for algo, each in runs.items()}

    def run_peer(job: tuple[str, int]) -> Curve:
        algo, seed = job
        # Its evaluations are not counted against it, so it gets a quarter longer on the clock.
        return peer_curve([algo, "Hopper", "published", demos], seed, target, 12.5 * statistics.median(own[algo]))

    finished = iter(side_by_side(run_peer, [(algo, seed) for algo in ADVERSARIAL for seed in range(3)]))
    for algo in ADVERSARIAL:
        curves = [next(finished) for _ in range(3)]
        (folder / f"{algo}_peer.json").write_text(json.dumps(curves))
        peer = [peer_seconds(curve, target) for curve in curves]
        best = ", ".join(f"{max(curve['eval_return']):,.0f}" for curve in curves)
        rows.append((algo, in_words([(each, True) for each in own[algo]]), in_words(peer), f"{best} of {target:,.0f}"))
        ratio = statistics.median(seconds for seconds, _ in peer) / statistics.median(own[algo])
        met.append(report_target(f"{algo} sooner", ratio, 10))
    print_table(["algorithm", "rlx, seconds to 0.9", "imitation", "its best returns"], rows)
    return met


if __name__ == "__main__":
    run_parts([presets, public, sac, pixels, race], [name for name in sys.argv[1:] if name not in PRESETS])
