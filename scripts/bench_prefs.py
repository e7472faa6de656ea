"""`algo=prefs` with the oracle's answers. A score is 0 for random actions and 1 for `algo=rl` on the true reward.

Repeating it resumes. LunarLander needs gymnasium[box2d]. Docking and pursuit played no part in the design.

usage: bench_prefs.py [hundred] [mistaken] [fifty] [questions] [peer] [--tasks NAME ...] [--seeds N ...]
                      [--true-seeds N ...] [--set KEY=VALUE ...]
"""

import argparse
import json
import subprocess
import tempfile
from itertools import product

import numpy as np
from harness import OUTPUTS, ROOT, peer_python, print_table, report_target, run_parts, run_rlx, side_by_side
from race import seconds_to_target

from rlx.methods.preferences.clips import SHORT

GYM = {
    "reacher": "Reacher-v5",
    "lander": "LunarLander-v3",
    "reactor": "control_tasks:Reactor-v0",
    "ferry": "control_tasks:Ferry-v0",
    "docking": "control_tasks:Docking-v0",
    "pursuit": "control_tasks:Pursuit-v0",
}
TAUGHT = ("algo=prefs", "algo.teacher=oracle")
PEER_IDS = {"halfcheetah": "HalfCheetah-v4", "pendulum": "Pendulum-v1"}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--tasks", nargs="+", default=["halfcheetah", "hopper", "pendulum", *GYM])
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
parser.add_argument("--true-seeds", nargs="+", type=int, help="for algo=rl; by default the same")
parser.add_argument("--set", nargs="+", default=[])


def env_of(name: str) -> list[str]:
    return [*(["env=gym", f"env.id={GYM[name]}"] if name in GYM else [f"env={name}"]), "threads=1"]


def train(name: str, seed: int, own: tuple[str, ...]) -> dict:
    folder = OUTPUTS / "prefs" / ",".join([name, *own, *arguments.set, str(seed)])
    return run_rlx("train", *own, *env_of(name), *arguments.set, f"seed={seed}", f"run={folder}")


def measure(names: list[str], *keys: str) -> np.ndarray:
    """Each task's mean score."""
    taught = product(names, arguments.seeds, [(*TAUGHT, *keys)])
    cases = [*taught, *product(names, arguments.true_seeds or arguments.seeds, [("algo=rl",)])]
    results = [(each["return_mean"], each["seconds"]) for each in side_by_side(lambda case: train(*case), cases)]
    kinds = (
        each.reshape(len(names), -1, 2) for each in np.split(np.array(results), [len(names) * len(arguments.seeds)])
    )
    rows, means = [], []
    for name, own, true in zip(names, *kinds, strict=True):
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


def peer() -> list[bool]:
    """imitation gets as many answers and steps, and clips as long. It is charged CPU time, without its evaluation."""
    met, rows, script = [], [], ROOT / "scripts/peers/imitation_prefs.py"
    for name, seed in product([name for name in arguments.tasks if name in PEER_IDS], arguments.seeds):
        own = train(name, seed, (*TAUGHT, "algo.labels=100"))
        command = [peer_python("imitation"), script, PEER_IDS[name], *map(str, (100, own["steps"], SHORT, seed))]
        with tempfile.TemporaryDirectory() as scratch:
            other = json.loads(subprocess.check_output(command, cwd=scratch).splitlines()[-1])
        sooner = other["seconds"] / seconds_to_target(own, other["return_mean"])
        figures = (f"{each[key]:.0f}" for each in (own, other) for key in ("return_mean", "seconds"))
        rows.append([name, seed, *figures, f"{sooner:.1f}"])
        met += [report_target(f"{name}, return", own["return_mean"], other["return_mean"])]
        met += [report_target(f"{name}, times sooner to imitation's return", sooner, 10)]
    print_table(["task", "seed", "rlx", "seconds", "imitation", "seconds", "times sooner to that"], rows)
    return met


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([hundred, mistaken, fifty, questions, peer], arguments.parts)
