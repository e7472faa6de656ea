"""The Bayesian REX paper's whole recipe on Atari. Repeating it resumes, and larger budgets continue the same runs.

For each game: train a demonstrator on the score, rank games of twelve of its checkpoints unless rlx bundles some,
learn and sample the reward, train policies on its mean and MAP, and bound those beside four checkpoints and no-op.
Then rank those policies and no-op against the demonstrations, by score, and bound them all again.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from harness import OUTPUTS, print_table, read_jsonl, report_target, run_rlx

from rlx.data.sources import BUNDLED
from rlx.envs.atari import rom_name
from rlx.store.runs import snapshot_path
from rlx.store.sheets import as_csv

GAMES = ("beamrider", "breakout", "enduro", "seaquest", "spaceinvaders")
DEMONSTRATOR_SEED = 1000
CHECKPOINTS = {"A": 25, "B": 325, "C": 800, "D": 1450}
"""The paper's, in its updates. Here they set the shares of the demonstrator's training."""
Row = dict[str, Any]


def demonstrations(game: str, demonstrator: str, folder: Path) -> Path:
    path = BUNDLED / f"{rom_name(game)}.jsonl"
    if not path.exists() and not (path := folder / path.name).exists():
        run_rlx("demos", f"policy={demonstrator}", "checkpoints=12", f"out={path}")
    return path


def checkpoints(demonstrator: Path) -> dict[str, str]:
    saved = np.array([row["step"] for row in read_jsonl(demonstrator / "metrics.jsonl")])
    shares = {name: update / CHECKPOINTS["D"] for name, update in CHECKPOINTS.items()}
    steps = {name: int(saved[np.abs(saved - share * saved[-1]).argmin()]) for name, share in shares.items()}
    print("Checkpoints at steps", steps)
    return {name: str(snapshot_path(demonstrator, step)) for name, step in steps.items()}


def optimise(game: str, reward: str, estimate: str, settings: list[str], folder: Path) -> str:
    words = [f"env={game}", f"reward={reward}", f"reward_estimate={estimate}", *settings]
    result = run_rlx("train", "algo=rl", *words, f"run={folder / estimate}")
    curve = read_jsonl(folder / estimate / "metrics.jsonl")[3::4]
    print_table([f"{game}, {estimate}: steps", "score"], [[f"{r['step']:,}", f"{r['eval_return']:.1f}"] for r in curve])
    print(f"last policy: {result['return_mean']:.1f} (SD {result['return_std']:.1f}) after {result['seconds']:.0f} s")
    report_target("times the best demonstration", result["return_mean"] / result["best_demo_return"], 2)
    return result["run"]


def bound(title: str, run: list[str], policies: dict[str, str], episodes: int) -> dict[str, Row]:
    listed = json.dumps(list(policies.values()))
    played = run_rlx("evaluate", *run, f"policies={listed}", f"episodes={episodes}")["policies"]
    # Without episodes=, a stalled game is played only a few times.
    played += run_rlx("evaluate", *run, "policies=[noop]")["policies"]
    rows = dict(zip([*policies, "no-op"], played, strict=True))
    keys = ("mean", "lower_bound", "return_mean", "length_mean")
    cells = [[name, *(f"{row[key]:,.1f}" for key in keys), row["reason"] or ""] for name, row in rows.items()]
    print_table([title, "posterior mean", "5% bound", "true score", "length", "suspect because"], cells)
    by_bound, by_score = ("".join(sorted(CHECKPOINTS, key=lambda name: rows[name][key])) for key in keys[1:3])
    print(f"The bounds order the checkpoints {by_bound}, and their scores {by_score}.")
    return rows


def ranked_against(scores: list[float], policies: list[Row]) -> list[tuple[object, object]]:
    """Better and worse, for each policy and demonstration. No-op is the worse even where neither scores."""
    return [
        (policy["name"], row) if policy["return_mean"] > score else (row, policy["name"])
        for policy in policies
        for row, score in enumerate(scores)
    ]


def follow(game: str, options: argparse.Namespace) -> None:
    folder = OUTPUTS / "atari" / game
    training = ["algo=rl", f"env={game}", f"seed={DEMONSTRATOR_SEED}", f"steps={options.demonstrator_steps}"]
    demonstrator = run_rlx("train", *training, f"run={folder / 'demonstrator'}")["run"]
    demos = demonstrations(game, demonstrator, folder)
    scores = [replay["score"] for replay in read_jsonl(demos)]
    print(f"\n{game}: demonstrations score", sorted(scores))
    own = [] if demos.parent == BUNDLED else [f"demos={demos}"]
    reward = run_rlx("train", "algo=brex", f"env={game}", *own, "algo.beta=1", f"run={folder / 'brex'}")["run"]
    run_rlx("mcmc", f"run={reward}")
    policies = checkpoints(Path(demonstrator))
    for estimate in options.estimates:
        policies[estimate] = optimise(game, reward, estimate, [f"steps={options.policy_steps}", *options.set], folder)
    rows = bound(game, [f"run={reward}"], policies, options.episodes)
    preferences = folder / "preferences.csv"
    judged = [rows[name] for name in (*options.estimates, "no-op")]
    preferences.write_text(as_csv([["better", "worse"], *ranked_against(scores, judged)]))
    again = [f"run={reward}", f"preferences={preferences}"]
    run_rlx("mcmc", *again)
    bound("with those preferences", again, policies, options.episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=GAMES)
    parser.add_argument("--demonstrator-steps", type=int, default=2_000_000)
    parser.add_argument("--policy-steps", type=int, default=50_000_000)
    parser.add_argument("--estimates", nargs="*", default=["mean", "map"], choices=["mean", "map"])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="settings for those policies")
    arguments = parser.parse_args()
    for name in arguments.games:
        follow(name, arguments)
