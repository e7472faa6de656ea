"""The recipe for the bundled demonstrations: train `algo=rl` on the true reward, then record its last policy.

usage: python scripts/make_bundled_demos.py [ENV ...]
"""

import sys
import tempfile
from pathlib import Path

from harness import run_rlx

from rlx.demos.load import BUNDLED, load_demonstrations
from rlx.demos.write import write_flat

EPISODES = {
    "halfcheetah": 8,
    "pendulum": 40,
    "cartpole": 10,
    "acrobot": 40,
    "hopper": 6,
    "walker2d": 6,
    "swimmer": 6,
    "ant": 4,
}
SEED = 1000


def main() -> None:
    for env in sys.argv[1:] or EPISODES:
        run = run_rlx("train", "algo=rl", f"env={env}", f"seed={SEED}")["run"]
        with tempfile.TemporaryDirectory() as scratch:
            recorded = Path(scratch, "recorded.npz")
            summary = run_rlx("demos", f"policy={run}", f"episodes={EPISODES[env]}", f"out={recorded}")
            write_flat(BUNDLED / f"{summary['env']}.npz", load_demonstrations(recorded, None), next_observations=False)
        print(f"{env}: mean return {summary['return_mean']:.0f}, lowest {summary['return_min']:.0f}")


if __name__ == "__main__":
    main()
