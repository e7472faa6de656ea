"""The recipe for the bundled demonstrations: train `algo=rl` on the true reward, then record it.

usage: python scripts/make_bundled_demos.py [ENV | ENV.ranked | GAME | ROM.ranked ...]
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from atari_players import RANKED, play
from harness import run_rlx

from rlx.core.episodes import Demonstrations
from rlx.data.load import load_demonstrations
from rlx.data.replays import parse_replays, write_replays
from rlx.data.sources import BUNDLED
from rlx.data.write import write_flat

EPISODES = {
    "halfcheetah": 8,
    "pendulum": 40,
    "cartpole": 10,
    "acrobot": 40,
    "hopper": 6,
    "walker2d": 6,
    "swimmer": 6,
    "ant": 4,
    "pointmaze_left": 10,
    "transfer_ant": 6,
}
RANKED_STEPS = {"hopper.ranked": 400_000, "seaquest": 200_000, "spaceinvaders": 300_000}
"""Twelve checkpoints of a learner that is stopped this early roll out an episode each."""
SPREAD = {
    "cartpole.ranked": (20_000, 300),
    "acrobot.ranked": (20_000, -150),
    "pendulum.ranked": (240_000, -350),
    "pointmaze_left.ranked": (300_000, -10),
    "swimmer.ranked": (250_000, 220),
    "transfer_ant.ranked": (250_000, 600),
    "walker2d.ranked": (500_000, 2500),
    "ant.ranked": (600_000, 2500),
}
"""Steps, and the highest return that counts as mediocre. Here neighbouring checkpoints often tie, so each rolls out
several episodes, of which twelve with evenly spread returns are kept."""
RANKED_EPISODES = 12
SEED = 1000
SCRIPTED = ("breakout.ranked", "seaquest.ranked", "space_invaders.ranked", "enduro.ranked")
"""Among checkpoints, the longer game is nearly always the better. Scripted players' games part the two."""


def spread(recorded: Demonstrations, ceiling: float) -> Demonstrations:
    """The worst and the best episode under the ceiling, then again and again the one least like those chosen."""
    returns, offsets = recorded.returns, recorded.episodes.offsets
    allowed = np.flatnonzero(returns <= ceiling)
    chosen = [allowed[returns[allowed].argmin()]]
    while len(chosen) < RANKED_EPISODES:
        chosen.append(allowed[np.abs(returns[allowed, None] - returns[chosen]).min(axis=1).argmax()])
    chosen.sort(key=returns.__getitem__)
    rewards = np.concatenate([recorded.rewards[offsets[each] : offsets[each + 1]] for each in chosen])
    return replace(recorded, episodes=recorded.episodes.select(np.array(chosen)), rewards=rewards, names=None)


def main() -> None:
    for name in sys.argv[1:] or [*EPISODES, *RANKED_STEPS, *SPREAD, *SCRIPTED]:
        env, dot, kind = name.partition(".")
        if name in SCRIPTED:
            learners = parse_replays(path).values() if (path := BUNDLED / f"{env}.jsonl").exists() else []
            scripted = play(env, range(RANKED_EPISODES if learners else RANKED))
            write_replays(BUNDLED / f"{name}.jsonl", [*learners, *scripted])
            continue
        steps, ceiling = SPREAD.get(name, (RANKED_STEPS.get(name), None))
        budget = [f"steps={steps}"] if steps else []
        recording = [f"checkpoints={RANKED_EPISODES}", "sample=true"] if steps else [f"episodes={EPISODES[env]}"]
        recording += ["episodes=6"] if name in SPREAD else []
        with tempfile.TemporaryDirectory() as scratch:
            recorded = Path(scratch, "replays.jsonl" if steps and not kind else "steps.npz")
            run = run_rlx("train", "algo=rl", f"env={env}", f"seed={SEED}", *budget, f"run={scratch}/run")["run"]
            summary = run_rlx("demos", f"policy={run}", *recording, f"out={recorded}")
            bundled = BUNDLED / f"{summary['env']}{dot}{kind}{recorded.suffix}"
            if recorded.suffix == ".jsonl":
                shutil.copy(recorded, bundled)
            else:
                kept = load_demonstrations(recorded, None)
                kept = kept if ceiling is None else spread(kept, ceiling)
                write_flat(bundled, kept, next_observations=False)
                summary |= {"return_min": kept.returns.min(), "return_max": kept.returns.max()}
        print(f"{name}: returns from {summary['return_min']:.0f} to {summary['return_max']:.0f}", flush=True)


if __name__ == "__main__":
    main()
