"""The Bayesian REX paper's whole recipe on Atari. Repeating it resumes, and larger budgets continue the same runs.

For each game: train a demonstrator on the score, rank games of twelve of its checkpoints unless rlx bundles some,
learn and sample the reward, train policies on its mean and MAP, and bound those beside four checkpoints and no-op.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from harness import OUTPUTS, print_table, read_jsonl, report_target, run_rlx

from rlx.demos.load import BUNDLED
from rlx.envs.atari import rom_name
from rlx.stages.saved_run import spread_snapshots

GAMES = ("beamrider", "breakout", "enduro", "seaquest", "spaceinvaders")
DEMONSTRATOR_SEED = 1000
Row = dict[str, Any]


def demonstrations(game: str, demonstrator: str, folder: Path) -> Path:
    path = BUNDLED / f"{rom_name(game)}.jsonl"
    if not path.exists() and not (path := folder / path.name).exists():
        run_rlx("demos", f"policy={demonstrator}", "checkpoints=12", f"out={path}")
    return path


def optimise(game: str, reward: str, estimate: str, steps: int, folder: Path) -> str:
    words = [f"env={game}", f"reward={reward}", f"reward_estimate={estimate}", f"steps={steps}"]
    result = run_rlx("train", "algo=rl", *words, f"run={folder / estimate}")
    curve = read_jsonl(folder / estimate / "metrics.jsonl")[3::4]
    print_table([f"{game}, {estimate}: steps", "score"], [[f"{r['step']:,}", f"{r['eval_return']:.1f}"] for r in curve])
    print(f"last policy: {result['return_mean']:.1f} (SD {result['return_std']:.1f}) after {result['seconds']:.0f} s")
    report_target("times the best demonstration", result["return_mean"] / result["best_demo_return"], 2)
    return result["run"]


def bound(game: str, reward: str, policies: dict[str, str], episodes: int) -> list[Row]:
    listed = json.dumps(list(policies.values()))
    rows = run_rlx("evaluate", f"run={reward}", f"policies={listed}", f"episodes={episodes}")["policies"]
    cells = [
        [name, *(f"{row[key]:,.1f}" for key in ("mean", "lower_bound", "return_mean", "length_mean")), row["reason"]]
        for name, row in zip(policies, rows, strict=True)
    ]
    print_table([game, "posterior mean", "5% bound", "true score", "length", "suspect because"], cells)
    return rows


def follow(game: str, options: argparse.Namespace) -> None:
    folder = OUTPUTS / "atari" / game
    training = ["algo=rl", f"env={game}", f"seed={DEMONSTRATOR_SEED}", f"steps={options.demonstrator_steps}"]
    demonstrator = run_rlx("train", *training, f"run={folder / 'demonstrator'}")["run"]
    demos = demonstrations(game, demonstrator, folder)
    print(f"\n{game}: demonstrations score", sorted(replay["score"] for replay in read_jsonl(demos)))
    reward = run_rlx("train", "algo=brex", f"env={game}", f"demos={demos}", f"run={folder / 'brex'}")["run"]
    run_rlx("mcmc", f"run={reward}")
    policies = dict(zip("ABCD", map(str, spread_snapshots(Path(demonstrator), 4)), strict=True)) | {"no-op": "noop"}
    for estimate in options.estimates:
        policies[estimate] = optimise(game, reward, estimate, options.policy_steps, folder)
    checkpoints = bound(game, reward, policies, options.episodes)[:4]
    by_bound, by_score = (sorted(checkpoints, key=lambda row, k=key: row[k]) for key in ("lower_bound", "return_mean"))
    print("The bounds order the checkpoints", "as" if by_bound == by_score else "OTHERWISE THAN", "their scores do.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=GAMES)
    parser.add_argument("--demonstrator-steps", type=int, default=2_000_000)
    parser.add_argument("--policy-steps", type=int, default=50_000_000)
    parser.add_argument("--estimates", nargs="*", default=["mean", "map"], choices=["mean", "map"])
    parser.add_argument("--episodes", type=int, default=30)
    arguments = parser.parse_args()
    for name in arguments.games:
        follow(name, arguments)
