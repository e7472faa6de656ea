"""Bayesian REX from pixels: how well it orders games that it never saw, beside their length alone.

Held-out games are those of RLX_TEST_DATA, or else scripted players'. Repeating it resumes.

usage: bench_rex_atari.py [games] [losses] [--games NAME ...] [--seeds N ...]
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from atari_players import ranked_games, run_folder, scripted_games
from harness import print_table, report_target, run_parts, run_rlx, side_by_side, test_data
from scipy.ndimage import uniform_filter1d

from rlx.core.episodes import Demonstrations
from rlx.data.feature_sums import feature_sums, step_rewards
from rlx.data.load import load_demonstrations
from rlx.data.preferences import ranked_pairs
from rlx.inference.folds import share_in_order
from rlx.methods.base.method import method_of
from rlx.methods.base.run import Run
from rlx.store.feature_cache import Measured

PRESETS = ["breakout", "beam_rider", "enduro", "seaquest", "space_invaders"]
SET_ASIDE = ["ms_pacman", "demon_attack", "qbert"]
HELD_OUT, LOSSES = {"enduro": range(200, 212)}, ("ranking", "vae", "temporal", "inverse", "forward")
WINDOW = 12
"""Steps. What shows of a point often comes a little before or after it."""
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--games", nargs="+")
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])


@cache
def held_out(game: str) -> Demonstrations:
    if game in ("breakout", "beam_rider"):
        return load_demonstrations(test_data(f"own/{game}_test.jsonl"), None)
    return load_demonstrations(scripted_games(game, HELD_OUT.get(game, range(200, 224))), None)


def learn(game: str, seed: int, *keys: str) -> dict[str, Any]:
    run = [run_folder(game, "brex", *keys, seed), "threads=1"]
    trained = run_rlx("train", "algo=brex", *ranked_games(game), f"seed={seed}", *keys, *run)
    sampled = run_rlx("mcmc", *run)
    peak = max(trained["peak_mb"], sampled["peak_mb"])
    return {"run": trained["run"], "seconds": trained["seconds"] + sampled["seconds"], "peak_mb": peak}


def reward_of(run: Path) -> Any:
    saved = Run(run)
    return method_of(saved).reward(saved, "mean", saved.only_posterior())


def orderings(run: Path, games: Demonstrations) -> list[float]:
    """The share of pairs in order; that where the better game is shorter; and the steps' correlation with the score."""
    reward, pairs, lengths = reward_of(run), ranked_pairs(games.returns), games.episodes.lengths
    steps = step_rewards(reward.function(reward.run.task), games.episodes)
    returns = np.add.reduceat(steps, games.episodes.offsets[:-1], dtype=float)
    shares = [share_in_order(returns, each) for each in (pairs, pairs[lengths[pairs[:, 0]] < lengths[pairs[:, 1]]])]
    return [*shares, np.corrcoef(uniform_filter1d(np.float64([steps, games.rewards]), WINDOW))[0, 1]]


def claims(run: Path, games: Demonstrations) -> list[float]:
    """Of new games against ranked ones: the share of claims at 95% that are true, and of pairs that get one."""
    reward = reward_of(run)
    sums = feature_sums(reward.phi(reward.run.task), games.episodes, 1)
    chances = np.array([reward.judge(Measured("", each), 0.05)["prob_beats_demos"] for each in sums])
    gaps = games.returns[:, None] - reward.run.demonstrations.returns
    claimed = (np.abs(chances - 0.5) > 0.45)[gaps != 0]
    return [((chances > 0.5) == (gaps > 0))[gaps != 0][claimed].mean(), claimed.mean()]


def noop_is_caught(run: Path) -> str:
    rows = run_rlx("evaluate", f"run={run}", "policies=[noop]", "episodes=1", "threads=1")["policies"]
    reward = reward_of(run)
    lowest = min(reward.judge(each, 0.05)["lower_bound"] for each in reward.demonstration_rows())
    return " and ".join(["lowest"] * (rows[0]["lower_bound"] < lowest) + ["marked"] * rows[0]["suspect"]) or "no"


def by_seed(values: np.ndarray) -> list[str]:
    return [", ".join(f"{each:.2f}" for each in column) for column in values.T]


def games() -> list[bool]:
    met, rows = [], []
    for game in arguments.games or PRESETS + SET_ASIDE:
        results, new = side_by_side(lambda seed, game=game: learn(game, seed), arguments.seeds), held_out(game)
        runs = [Path(each["run"]) for each in results]
        found = np.array([orderings(run, new) + claims(run, new) for run in runs])
        length, noop = share_in_order(new.episodes.lengths, ranked_pairs(new.returns)), noop_is_caught(runs[0])
        seconds, peak = (max(each[key] for each in results) for key in ("seconds", "peak_mb"))
        rows.append([game, f"{length:.2f}", *by_seed(found), noop, f"{seconds:.0f}", f"{peak:.0f}"])
        ordered, shorter, _, true, _ = found.mean(axis=0)
        met += [
            report_target(f"{game}, all pairs", ordered, max(0.95 if game == "breakout" else 0.85, length)),
            report_target(f"{game}, true claims", true, 0.95),
            report_target(f"{game}, no-op is caught", noop != "no", 1),
            report_target(f"{game}, seconds", seconds, 300, at_most=True),
            report_target(f"{game}, MB", peak, 2000, at_most=True),
            game != "breakout" or report_target("breakout, the better game is shorter", shorter, 0.7),
        ]
        held_out.cache_clear()
    header = ["length alone", "all pairs", "the better is shorter", "steps", "true claims", "pairs with one", "no-op"]
    print_table(["game", *header, "seconds", "MB"], rows)
    return met


def losses() -> list[bool]:
    """The paper's model, with each pre-training loss left out in turn."""
    for game in arguments.games or ["breakout"]:
        keys = {"none": "algo.beta=1"} | {loss: f"pretrain.{loss}=0" for loss in LOSSES}
        cases = product([game], arguments.seeds, keys.values())
        results = side_by_side(lambda case: learn(*case), cases)
        found = np.reshape([orderings(Path(each["run"]), held_out(game)) for each in results], (-1, len(keys), 3))
        rows = [[loss, *by_seed(found[:, index])] for index, loss in enumerate(keys)]
        print_table([f"{game}, left out", "all pairs", "the better is shorter", "steps"], rows)
    return []


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([games, losses], arguments.parts)
