"""Bayesian REX on Atari, from ranked games to policies and bounds. Repeating it resumes, and a larger budget goes on.

  policies     train on the learned reward, and for as long on a constant one
  checkpoints  bound four checkpoints of the latter, the former and no-op; rank the last two by score, and bound again
  styles       bound four styles of play, by scripted players (Breakout)
  answers      algo=prefs with 300 answers from the oracle, beside the constant reward

usage: atari_recipe.py [PART ...] [--games NAME ...] [--steps N] [--seed N] [--episodes N] [--set KEY=VALUE ...]
"""

import argparse
import json
from pathlib import Path
from typing import Any

from atari_players import ranked_games, run_folder
from harness import print_table, read_jsonl, report_target, run_parts, run_rlx

from rlx.methods.base.run import Run
from rlx.store.runs import snapshot_path
from rlx.store.sheets import as_csv

CHECKPOINTS = {"A": 25, "B": 325, "C": 800, "D": 1450}
"""The paper's, in its updates. Here they set the shares of training."""
STYLES = ("good", "bad", "deceptive", "pessimal")
type Row = dict[str, Any]
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--games", nargs="+", default=["breakout", "enduro", "freeway", "qbert"])
parser.add_argument("--steps", type=int, default=2_000_000, help="of each policy; the paper has 50 million")
parser.add_argument("--seed", type=int, default=0, help="of the reward and of the policies")
parser.add_argument("--episodes", type=int, default=20, help="of each policy that is bounded")
parser.add_argument("--set", nargs="+", default=[], help="overrides for the policies")


def place(game: str, name: str) -> list[str]:
    return [f"seed={arguments.seed}", run_folder(game, name, arguments.seed)]


def learned_reward(game: str) -> str:
    run = run_rlx("train", "algo=brex", *ranked_games(game), *place(game, "brex"))["run"]
    run_rlx("mcmc", f"run={run}")
    return run


def policy(game: str, name: str) -> Row:
    keys = ["algo=prefs", "algo.teacher=oracle", "algo.labels=300"] if name == "answers" else ["algo=rl"]
    keys += [] if name == "answers" else [f"reward={learned_reward(game) if name == 'learned' else name}"]
    keys += ["env=atari", f"env.game={game}", f"steps={arguments.steps}", *arguments.set]
    return run_rlx("train", *keys, *place(game, name))


def beside_constant(game: str, name: str, factor: float) -> bool:
    results = {each: policy(game, each) for each in (name, "constant")}
    rows = []
    for each, result in results.items():
        curve = ", ".join(f"{row['eval_return']:.0f}" for row in read_jsonl(Path(result["run"], "metrics.jsonl")))
        rows.append([each, *(f"{result[key]:.1f}" for key in ("return_mean", "return_std")), result["episodes"], curve])
    print_table([f"{game}, {arguments.steps:,} steps", "score", "SD", "games", "along the way"], rows)
    own, control = (each["return_mean"] for each in results.values())
    return report_target(f"{game}, score", own, factor * control) and own > control


def bound(title: str, run: list[str], listed: dict[str, str]) -> dict[str, Row]:
    """Without episodes=, a game that stalls is played only a few times."""
    own = {name: each for name, each in listed.items() if each != "noop"}
    judged = run_rlx("evaluate", *run, f"policies={json.dumps([*own.values()])}", f"episodes={arguments.episodes}")
    stalled = run_rlx("evaluate", *run, "policies=[noop]")["policies"] if len(own) < len(listed) else []
    rows = dict(zip(listed, judged["policies"] + stalled, strict=True))
    keys = ("mean", "lower_bound", "return_mean", "length_mean")
    cells = [[name, *(f"{row[key]:,.2f}" for key in keys), row["reason"] or ""] for name, row in rows.items()]
    print_table([title, "posterior mean", "5% bound", "true score", "length", "suspect because"], cells)
    return rows


def policies() -> list[bool]:
    return [beside_constant(game, "learned", 1.5) for game in arguments.games]


def answers() -> list[bool]:
    return [beside_constant("breakout", "answers", 1)]


def checkpoints() -> list[bool]:
    for game in arguments.games:
        reward, control = learned_reward(game), Path(policy(game, "constant")["run"])
        saved = [row["step"] for row in read_jsonl(control / "metrics.jsonl")]
        wanted = {name: saved[-1] * update / CHECKPOINTS["D"] for name, update in CHECKPOINTS.items()}
        steps = {name: min(saved, key=lambda step, goal=goal: abs(step - goal)) for name, goal in wanted.items()}
        listed = {name: str(snapshot_path(control, step)) for name, step in steps.items()}
        listed |= {"learned": policy(game, "learned")["run"], "no-op": "noop"}
        rows = bound(game, [f"run={reward}"], listed)
        # No-op is the worse even where neither scores.
        pairs = [
            (rows[name]["name"], row) if rows[name]["return_mean"] > score else (row, rows[name]["name"])
            for name in ("learned", "no-op")
            for row, score in enumerate(Run(Path(reward)).on_basis().demonstrations.returns)
        ]
        (preferences := control.parent / "preferences.csv").write_text(as_csv([["better", "worse"], *pairs]))
        run_rlx("mcmc", *(again := [f"run={reward}", f"preferences={preferences}"]))
        bound("with those preferences", again, listed)
    return []


def styles() -> list[bool]:
    bound("style", [f"run={learned_reward('breakout')}"], {name: f"atari_players:{name}" for name in STYLES})
    return []


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([policies, checkpoints, styles, answers], arguments.parts)
