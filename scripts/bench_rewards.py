"""Learned rewards under optimisation by a new policy, with default settings. Repeating it runs only what is missing.

usage: bench_rewards.py [maze] [ant] [halfcheetah] [unseen] [drex] [exploit] [--seeds N ...]
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness import OUTPUTS, print_table, report_target, run_parts, run_rlx, side_by_side

FOLDER = OUTPUTS / "rewards"
RECORDING_SEED = 2100
Result = dict[str, Any]
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])


def rlx(*overrides: object) -> Result:
    return run_rlx(*overrides, "threads=1")


def train(name: str, seed: int, *overrides: object) -> Result:
    return rlx("train", *overrides, f"seed={seed}", f"run={FOLDER / name}/seed_{seed}")


def optimise(name: str, seed: int, learning: Sequence[str], env: str, *overrides: str) -> Result:
    """Learn a reward, and train a new policy on it in `env`."""
    learned = train(name, seed, *learning)["run"]
    if "algo=brex" in learning:
        rlx("mcmc", f"run={learned}")
    return train(f"{name}_policy", seed, "algo=rl", f"env={env}", f"reward={learned}", *overrides)


def reuse(name: str, seed: int, learning: Sequence[str], env: str) -> Result:
    policy = train(name, seed, *learning)["run"]
    return rlx("evaluate", f"env={env}", f"policies=[{policy}]")["policies"][0]


def over_seeds(title: str, rows: dict[str, Callable[[int], Result]], field: str = "return_mean") -> list[list[Result]]:
    results = [side_by_side(row, arguments.seeds) for row in rows.values()]
    cells = [[", ".join(f"{run[field]:,.{2 * (abs(run[field]) < 100)}f}" for run in runs)] for runs in results]
    print_table([title, f"{field} by seed"], [[name, *cell] for name, cell in zip(rows, cells, strict=True)])
    return results


def mean_return(runs: Sequence[Result]) -> float:
    return statistics.mean(run["return_mean"] for run in runs)


def maze() -> list[bool]:
    left, right = "env=pointmaze_left", "pointmaze_right"
    rows = {
        "true reward": lambda s: train("maze_true", s, "algo=rl", f"env={right}"),
        "state-only g": lambda s: optimise("maze", s, ["algo=airl", left], right),
        "state-action g": lambda s: optimise(
            "maze_actions", s, ["algo=airl", left, "algo.state_only=false"], right, "algo.any_dynamics=true"
        ),
        "GAIL's policy": lambda s: reuse("maze_gail", s, ["algo=gail", left], right),
    }
    true, moved, *_ = over_seeds("right maze", rows)
    return [report_target("maze: cost over the true reward's", mean_return(moved) / mean_return(true), 1.1, True)]


def ant() -> list[bool]:
    rows = {
        "true reward": lambda s: train("ant_true", s, "algo=rl", "env=disabled_ant"),
        "state-only g": lambda s: optimise("ant", s, ["algo=airl", "env=transfer_ant"], "disabled_ant"),
        "AIRL's policy": lambda s: reuse("ant", s, ["algo=airl", "env=transfer_ant"], "disabled_ant"),
    }
    true, moved, _ = over_seeds("disabled ant", rows)
    return [report_target("ant: share of the true reward's return", mean_return(moved) / mean_return(true), 0.6)]


def halfcheetah() -> list[bool]:
    learning = ["algo=airl", "env=halfcheetah", "algo.state_only=true"]
    rows = {"state-only g": lambda s: optimise("cheetah", s, learning, "halfcheetah")}
    (runs,) = over_seeds("HalfCheetah", rows, "normalized_score")
    return [report_target("HalfCheetah: lowest score", min(run["normalized_score"] for run in runs), 0.7)]


def beats_the_best(title: str, env: str, algos: Sequence[str], demos: Callable[[int], list[str]]) -> list[bool]:
    def row(algo: str) -> Callable[[int], Result]:
        return lambda s: optimise(f"{title}_{algo}", s, [f"algo={algo}", f"env={env}", *demos(s)], env)

    met = []
    for algo, runs in zip(algos, over_seeds(title, {algo: row(algo) for algo in algos}), strict=True):
        ratios = [run["return_mean"] / run["best_demo_return"] for run in runs]
        print(f"{algo}: best demonstrations", [round(run["best_demo_return"]) for run in runs])
        met += [report_target(f"{algo}: median over the best", statistics.median(ratios), 1.5)]
        met += [report_target(f"{algo}: lowest over the best", min(ratios), 1)]
    return met


def recorded(name: str, seed: int, steps: int, *overrides: str) -> list[str]:
    """Episodes of a learner that is stopped early, on a seed that no tuning has used."""
    path = FOLDER / f"{name}_{seed}.npz"
    if not path.exists():
        run = train(f"{name}_demonstrator", RECORDING_SEED + seed, "algo=rl", "env=halfcheetah", f"steps={steps}")
        rlx("demos", f"policy={run['run']}", *overrides, f"out={path}")
    return [f"demos={path}"]


def unseen() -> list[bool]:
    def ranked(seed: int) -> list[str]:
        return recorded("unseen", seed, 70_000, "checkpoints=12", "sample=true")

    return beats_the_best("unseen", "halfcheetah", ["trex", "brex"], ranked)


def drex() -> list[bool]:
    return beats_the_best("novice", "halfcheetah", ["drex"], lambda s: recorded("novice", s, 60_000, "episodes=4"))


def exploit() -> list[bool]:
    """With the safeguards off, a policy exploits the reward. Rank it last, sample again, and train another."""
    reward = train("loose", 0, "algo=brex", "env=halfcheetah", "pretrain=self_supervised")["run"]
    preferences, rows, given = Path(reward, "exploit.csv"), [], []
    for name in ("before", "after"):
        rlx("mcmc", f"run={reward}", *given)
        overrides = [
            "algo=rl",
            "env=halfcheetah",
            f"reward={reward}",
            "algo.clone_steps=0",
            "steps=400000",
            "reward_estimate=mean",
            *given,
        ]
        row = rlx("evaluate", f"run={train(f'loose_{name}', 0, *overrides)['run']}")["policies"][0]
        rows.append(row)
        if not given:
            preferences.write_text("better,worse\n" + "".join(f"{demo},{row['name']}\n" for demo in range(12)))
            given = [f"preferences={preferences}"]
    cells = [[*(f"{row[key]:,.0f}" for key in ("mean", "lower_bound", "return_mean")), row["reason"]] for row in rows]
    print_table(["posterior mean", "5% bound", "true return", "suspect because"], cells)
    return [
        rows[0]["suspect"],
        report_target("gain in true return", rows[1]["return_mean"] - rows[0]["return_mean"], 0),
    ]


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([maze, ant, halfcheetah, unseen, drex, exploit], arguments.parts)
