"""The recipe for the bundled demonstrations: train `algo=rl` on the true reward, then record it.

usage: python scripts/make_bundled_demos.py [ENV | hopper.ranked | GAME ...]
"""

import shutil
import sys
import tempfile
from pathlib import Path

from harness import run_rlx

from rlx.data.load import load_demonstrations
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
"""Twelve checkpoints of a learner that is stopped this early play an episode each."""
SEED = 1000


def main() -> None:
    for name in sys.argv[1:] or [*EPISODES, *RANKED_STEPS]:
        env, dot, kind = name.partition(".")
        ranked = name in RANKED_STEPS
        budget = [f"steps={RANKED_STEPS[name]}"] if ranked else []
        recording = ["checkpoints=12", "sample=true"] if ranked else [f"episodes={EPISODES[env]}"]
        with tempfile.TemporaryDirectory() as scratch:
            recorded = Path(scratch, "replays.jsonl" if ranked and not kind else "steps.npz")
            run = run_rlx("train", "algo=rl", f"env={env}", f"seed={SEED}", *budget, f"run={scratch}/run")["run"]
            summary = run_rlx("demos", f"policy={run}", *recording, f"out={recorded}")
            bundled = BUNDLED / f"{summary['env']}{dot}{kind}{recorded.suffix}"
            if recorded.suffix == ".jsonl":
                shutil.copy(recorded, bundled)
            else:
                write_flat(bundled, load_demonstrations(recorded, None), next_observations=False)
        print(f"{name}: returns from {summary['return_min']:.0f} to {summary['return_max']:.0f}")


if __name__ == "__main__":
    main()
