"""Bayesian REX from pixels: how well the posterior mean orders held-out games, with the ablation of the losses.

usage: python scripts/bench_rex_atari.py [ENV:PRETRAIN[:SEED] ...]

PRETRAIN is `default` for the default model, which has none.
"""

import sys
from pathlib import Path

import numpy as np
from harness import fresh_folder, print_table, report_target, run_rlx, run_side_by_side, test_data

from rlx.core.episodes import Episodes
from rlx.data.feature_sums import reward_sums
from rlx.data.load import load_demonstrations
from rlx.data.preferences import ranked_pairs
from rlx.inference.folds import share_in_order
from rlx.methods.base.method import method_of
from rlx.methods.base.run import Run
from rlx.nets.compute import Compute

DEFAULT = (
    "breakout:default",
    "breakout:all",
    "beamrider:default",
    "beamrider:all",
    "breakout:ranking",
    "breakout:self_supervised",
)


def learned_returns(run: Path, episodes: Episodes) -> np.ndarray:
    saved = Run(run, Compute(threads=2))
    return reward_sums(method_of(saved).reward(saved, "mean", saved.only_posterior()).function(saved.task), episodes)


def main() -> None:
    rows, met, folder = [], [], fresh_folder("rex_atari")
    choices = [[*choice.split(":"), "0"][:3] for choice in sys.argv[1:] or DEFAULT]
    commands = [
        [
            "train",
            "algo=brex",
            f"env={env}",
            *[f"pretrain={losses}"] * (losses != "default"),
            f"seed={seed}",
            f"run={folder}/{env}_{losses}_{seed}",
        ]
        for env, losses, seed in choices
    ]
    # The first run has every core, as a user's would. The others have one each.
    results = [run_rlx(*commands[0]), *run_side_by_side(commands[1:])]
    for (env, pretrain, seed), trained in zip(choices, results, strict=True):
        run_rlx("mcmc", f"run={trained['run']}")
        saved = Run(Path(trained["run"]), Compute(threads=2))
        held_out = load_demonstrations(test_data(f"own/{saved.task.name}_test.jsonl"), saved.task, threads=2)
        returns = learned_returns(saved.path, held_out.episodes)
        pairs, lengths = ranked_pairs(held_out.returns), held_out.episodes.lengths
        shares = [share_in_order(scores, pairs) for scores in (returns, lengths, returns / lengths)]
        costs = f"{trained['seconds']:.0f}", f"{trained['peak_mb']:.0f}"
        rows.append((env, pretrain, seed, len(pairs), *(f"{share:.1%}" for share in shares), *costs))
        if (env, pretrain) == ("breakout", "default"):
            met.append(report_target("Breakout pairs in order", shares[0], max(0.9, shares[1])))
    shares_header = ["posterior mean", "length alone", "mean per step"]
    print_table(["game", "pretrain", "seed", "pairs", *shares_header, "training, s", "peak MB"], rows)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
