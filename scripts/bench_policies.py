"""Policies from poor, ranked episodes: the cautious one, the mean's, and a clone of the best three episodes.

A score is 0 for the ranked episodes' mean return and 1 for a scripted expert's.

usage: bench_policies.py [scripted] [running] [--tasks NAME ...] [--seeds N ...]
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from demonstrators import TASKS, returns_of, save
from harness import fresh_folder, print_table, report_target, run_parts, run_rlx, side_by_side

EXPERT_EPISODES, CLONED = 100, 3
RUNNING = {"halfcheetah": 3, "hopper": 1.5, "walker2d": 1.5}
"""The multiple of the best bundled episode's return that each should reach."""
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--tasks", nargs="+", default=[*(name for name in TASKS if TASKS[name].set_aside), *RUNNING])
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
parser.add_argument("--estimates", nargs="+", default=["cvar", "mean"])
parser.add_argument("--algo", default="brex", choices=["brex", "trex"])


def optimise(folder: Path, env: list[str], *demos: str) -> dict[str, dict[str, Any]]:
    run_rlx("train", f"algo={arguments.algo}", *env, *demos, f"run={folder / 'reward'}")
    if arguments.algo == "brex":
        run_rlx("mcmc", f"run={folder / 'reward'}", "threads=1")
    keys = ("train", "algo=rl", *env, f"reward={folder / 'reward'}")
    return {each: run_rlx(*keys, f"reward_estimate={each}", f"run={folder / each}") for each in arguments.estimates}


def scripted_trial(home: Path, case: tuple[str, int]) -> dict[str, dict[str, Any]]:
    (name, seed), task = case, TASKS[case[0]]
    folder, ranked = home / f"{name}-{seed}", task.ranked(seed)
    folder.mkdir()
    env, returns = ["env=gym", f"env.id={task.env_id}", f"seed={seed}", "threads=1"], returns_of(ranked)
    results = optimise(folder, env, f"demos={save(folder / 'ranked.npz', ranked)}")
    best = save(folder / "best.npz", [ranked[row] for row in returns.argsort()[-CLONED:]])
    results["clone"] = run_rlx("train", "algo=bc", *env, f"demos={best}", f"run={folder / 'clone'}")
    span = returns_of(task.record([1] * EXPERT_EPISODES, seed + 1000)).mean() - returns.mean()
    return {key: each | {"score": (each["return_mean"] - returns.mean()) / span} for key, each in results.items()}


def tabulate(names: list[str], trials: list[dict[str, dict[str, Any]]], field: str) -> dict[str, np.ndarray]:
    """Print a field for every seed, and return it as [task, seed] for each policy that has it."""
    found = {key: [each[key][field] for each in trials] for key in trials[0] if trials[0][key].get(field) is not None}
    found = {key: np.reshape(np.array(values, float), (len(names), -1)) for key, values in found.items()}
    cells = [[", ".join(f"{value:.2f}" for value in each[row]) for each in found.values()] for row in range(len(names))]
    print_table([field, *found], [[name, *row] for name, row in zip(names, cells, strict=True)])
    return found


def scripted() -> list[bool]:
    names = [name for name in arguments.tasks if name in TASKS]
    trials = side_by_side(partial(scripted_trial, fresh_folder("policies")), product(names, arguments.seeds))
    scores, bounds, seconds = (tabulate(names, trials, field) for field in ("score", "lower_bound", "seconds"))
    own = scores[arguments.estimates[0]]
    met = [
        report_target("mean score", own.mean(), 0.7),
        report_target("score on the worst task", own.mean(axis=1).min(), 0),
        report_target("lead over cloning", own.mean() - scores["clone"].mean(), 0),
    ]
    if {"cvar", "mean"} <= set(bounds):
        met.append(report_target("lead of the cautious bound", np.mean(bounds["cvar"] - bounds["mean"]), 0))
        met.append(report_target("cost of caution", seconds["cvar"].sum() / seconds["mean"].sum(), 1.3, at_most=True))
    return met


def running() -> list[bool]:
    names, home = [name for name in arguments.tasks if name in RUNNING], fresh_folder("running")

    def trial(case: tuple[str, int]) -> dict[str, dict[str, Any]]:
        results = optimise(home / f"{case[0]}-{case[1]}", [f"env={case[0]}", f"seed={case[1]}", "threads=1"])
        return {
            key: each | {"multiple": each["return_mean"] / each["best_demo_return"]} for key, each in results.items()
        }

    trials = side_by_side(trial, product(names, arguments.seeds))
    multiples, _ = (tabulate(names, trials, field) for field in ("multiple", "seconds"))
    own = multiples[arguments.estimates[0]].mean(axis=1)
    return [report_target(f"{name}, over its best episode", own[row], RUNNING[name]) for row, name in enumerate(names)]


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([scripted, running], arguments.parts)
