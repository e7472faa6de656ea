"""`algo=prefs` with the oracle's answers. A score is 0 for random actions and 1 for `algo=rl` on the true reward.

Repeating it resumes. Other arguments are overrides for both, such as steps=300000. LunarLander needs gymnasium[box2d].

usage: bench_prefs.py [hundred] [mistaken] [fifty] [questions] [--tasks NAME ...] [--seeds N ...] [--set KEY=VALUE ...]
"""

import argparse
from itertools import product

import numpy as np
from harness import OUTPUTS, print_table, report_target, run_parts, run_rlx, side_by_side

GYM = {
    "reacher": "Reacher-v5",
    "lander": "LunarLander-v3",
    "reactor": "control_tasks:Reactor-v0",
    "ferry": "control_tasks:Ferry-v0",
}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--tasks", nargs="+", default=["halfcheetah", "hopper", "pendulum", *GYM])
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
parser.add_argument("--set", nargs="+", default=[])


def env_of(name: str) -> list[str]:
    return [*(["env=gym", f"env.id={GYM[name]}"] if name in GYM else [f"env={name}"]), "threads=1"]


def measure(names: list[str], *keys: str) -> np.ndarray:
    """Each task's mean score."""

    def train(case: tuple[str, int, tuple[str, ...]]) -> dict:
        name, seed, own = case
        folder = OUTPUTS / "prefs" / ",".join([name, *own, *arguments.set, str(seed)])
        return run_rlx("train", *own, *env_of(name), *arguments.set, f"seed={seed}", f"run={folder}")

    cases = product(names, arguments.seeds, [("algo=prefs", "algo.teacher=oracle", *keys), ("algo=rl",)])
    results = [(each["return_mean"], each["seconds"]) for each in side_by_side(train, cases)]
    rows, means = [], []
    for name, (own, true) in zip(names, np.reshape(results, (len(names), -1, 2, 2)).swapaxes(1, 2), strict=True):
        random = run_rlx("evaluate", *env_of(name), "policies=[random]")["policies"][0]["return_mean"]
        scores = (own[:, 0] - random) / (true[:, 0].mean() - random)
        cells = (", ".join(f"{x:{form}}" for x in each) for each, form in ((true[:, 0], ".4g"), (scores, ".2f")))
        rows.append([name, *cells, f"{own[:, 1].max():.0f}"])
        means.append(scores.mean())
    print_table([" ".join(keys), "true reward's return", "score", "seconds on one core"], rows)
    return np.array(means)


def hundred() -> list[bool]:
    return [report_target("worst task", measure(arguments.tasks, "algo.labels=100").min(), 0.9)]


def mistaken() -> list[bool]:
    return [report_target("worst task", measure(arguments.tasks, "algo.labels=200", "algo.mistakes=0.1").min(), 0.8)]


def fifty() -> list[bool]:
    names = [name for name in arguments.tasks if name in ("halfcheetah", "pendulum")]
    return [report_target("worst task", measure(names, "algo.labels=50").min(), 0.8)]


def questions() -> list[bool]:
    chosen, random = (
        measure(arguments.tasks, "algo.labels=25"),
        measure(arguments.tasks, "algo.labels=50", "algo.questions=random"),
    )
    return [report_target("lead of 25 chosen questions over 50 random ones", np.mean(chosen - random), 0)]


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([hundred, mistaken, fifty, questions], arguments.parts)
