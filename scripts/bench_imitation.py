"""GAIL, AIRL and cloning with default settings, on twelve tasks that have no tuned file. Repeating it resumes.

A score is 0 for random actions and 1 for the demonstrator. LunarLander needs gymnasium[box2d].

usage: bench_imitation.py [scores] [single] [rewards] [gaps] [--tasks NAME ...] [--seeds N ...] [--algos NAME ...]
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from demonstrators import IMITATED, returns_of, save
from harness import OUTPUTS, print_table, read_jsonl, report_target, run_parts, run_rlx, side_by_side, test_data
from scipy.stats import spearmanr

FOLDER, DEMONSTRATIONS, REFERENCE_EPISODES = OUTPUTS / "imitation", 10, 30
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--tasks", nargs="+", default=[*IMITATED, "lander"])
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
parser.add_argument("--algos", nargs="+", default=["gail", "airl"])


def env_of(name: str) -> list[str]:
    return ["env=gym", f"env.id={IMITATED[name].env_id if name in IMITATED else 'LunarLander-v3'}", "threads=1"]


@cache
def demonstrations(name: str, seed: int) -> Path:
    if name not in IMITATED:
        return test_data("own/lander/expert.npz")
    FOLDER.mkdir(parents=True, exist_ok=True)
    return save(FOLDER / f"{name}-{seed}.npz", IMITATED[name].record([1] * DEMONSTRATIONS, seed))


@cache
def expert_return(name: str) -> float:
    return returns_of(IMITATED[name].record([1] * REFERENCE_EPISODES, 1000)).mean()


@cache
def train(name: str, algo: str, seed: int, single: bool) -> dict[str, Any]:
    keys = [*env_of(name), f"seed={seed}", f"demos={demonstrations(name, seed)}", *["demo_episodes=1"] * single]
    return run_rlx("train", f"algo={algo}", *keys, f"run={FOLDER / f'{name}-{algo}-{seed}{"-single" * single}'}")


def score(name: str, seed: int, returned: Any) -> Any:
    scale = train(name, "bc", seed, False)
    best = expert_return(name) if name in IMITATED else scale["demo_return"]
    return (returned - scale["random_return"]) / (best - scale["random_return"])


def grid(title: str, single: bool) -> np.ndarray:
    """Scores as [task, algorithm, seed], with cloning last."""
    axes = arguments.tasks, [*arguments.algos, "bc"], arguments.seeds
    for name, seed in product(arguments.tasks, arguments.seeds):
        demonstrations(name, seed)
    results = side_by_side(lambda case: train(*case, single), cases := list(product(*axes)))
    found = [
        (score(case[0], case[2], each["return_mean"]), each["seconds"])
        for case, each in zip(cases, results, strict=True)
    ]
    values = np.reshape(found, (*map(len, axes), 2))
    cells = [
        [f"{', '.join(f'{x:.2f}' for x in each[:, 0])} ({each[:, 1].max():.0f} s)" for each in row] for row in values
    ]
    print_table([title, *axes[1]], [[name, *row] for name, row in zip(arguments.tasks, cells, strict=True)])
    return values[..., 0]


def scores() -> list[bool]:
    means = grid("ten demonstrations", single=False).mean(axis=2)
    met = [report_target("worst lead over cloning", (means[:, :-1] - means[:, -1:]).min(), -0.05)]
    for algo, own in zip(arguments.algos, means.T, strict=False):
        met.append(report_target(f"share of tasks on which {algo} has 0.9", np.mean(own >= 0.9), 10 / 12))
    return met


def single() -> list[bool]:
    means = grid("one demonstration", single=True).mean(axis=2)
    hard = means[means[:, -1] < 0.6]
    return [report_target("least lead where cloning has under 0.6", (hard[:, :-1] - hard[:, -1:]).min(initial=1), 0.3)]


def rewards() -> list[bool]:
    def optimise(case: tuple[str, int]) -> float:
        (name, seed), reward = case, train(case[0], "airl", case[1], False)["run"]
        result = run_rlx("train", "algo=rl", *env_of(name), f"seed={seed}", f"reward={reward}", f"run={reward}-rl")
        return score(name, seed, result["return_mean"])

    found = np.reshape(side_by_side(optimise, product(arguments.tasks, arguments.seeds)), (len(arguments.tasks), -1))
    rows = [[name, ", ".join(f"{x:.2f}" for x in row)] for name, row in zip(arguments.tasks, found, strict=True)]
    print_table(["task", "a new policy on AIRL's reward"], rows)
    return [report_target("mean score", found.mean(), 0.8)]


def gaps() -> list[bool]:
    """Over every checkpoint of the default runs, which are nearly all skilled, and then with a run from random too."""

    def correlations(case: tuple[str, int]) -> list[float]:
        name, seed = case
        keys = [
            *env_of(name),
            f"seed={seed}",
            f"demos={demonstrations(name, seed)}",
            "algo.clone_steps=0",
            "steps=80000",
        ]
        runs = [train(name, algo, seed, False) for algo in (*arguments.algos, "bc")]
        runs.append(run_rlx("train", "algo=gail", *keys, f"run={FOLDER / f'{name}-random-{seed}'}"))
        curves = [read_jsonl(Path(each["run"], "metrics.jsonl")) for each in runs]
        points = (
            [(row["imitation_gap"], row["eval_return"]) for rows in some for row in rows]
            for some in (curves[:-1], curves)
        )
        return [-spearmanr(each).statistic for each in points]

    cases = list(product(arguments.tasks, arguments.seeds))
    found = np.array(side_by_side(correlations, cases))
    rows = [[*case, *(f"{x:.2f}" for x in row)] for case, row in zip(cases, found, strict=True)]
    print_table(["task", "seed", "default runs", "with a run from random"], rows)
    return [report_target("mean rank correlation of the gap with the return, negated", found[:, 1].mean(), 0.8)]


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([scores, single, rewards, gaps], arguments.parts)
