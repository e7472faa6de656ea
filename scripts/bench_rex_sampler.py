"""Bayesian REX's sampler: accuracy and speed beside NumPyro on the authors' features, calibration, and scale.

usage: python scripts/bench_rex_sampler.py [speed] [calibration] [scale]
"""

import json
import subprocess
import sys
import time

import numpy as np
from harness import ROOT, fresh_folder, peer_python, print_table, report_target, run_parts, run_rlx, test_data
from problems import ranking_problem, sample

from rlx.data.preferences import ranked_pairs
from rlx.inference.bounds import lower_bound
from rlx.inference.diagnostics import diagnose
from rlx.inference.ranking import ranking_model

PROBLEMS = 1000


def least_ess(weights: np.ndarray, features: np.ndarray) -> float:
    """Over the weights and the episodes' returns, for both programs alike."""
    return diagnose(np.concatenate([weights, weights @ features.T], axis=2)).ess_min


def speed() -> list[bool]:
    folder, rows, met = fresh_folder("rex_speed"), [], []
    sample(ranking_model(np.eye(2), np.array([[1, 0]]), 1.0), ess=100)  # neither program is charged for its imports
    for game, expected in json.loads(test_data("public/brex_features/expected.json").read_text()).items():
        path = test_data(f"public/brex_features/{game}.csv")
        features = np.loadtxt(path, delimiter=",")
        started = time.perf_counter()
        weights = sample(
            ranking_model(features, ranked_pairs(np.arange(len(features))), 1.0, features[0]), threads=2
        ).weights()
        seconds = time.perf_counter() - started
        own, peer = least_ess(weights, features) / seconds, []
        for options in ([], ["--dense"]):
            command = [
                peer_python("numpyro"),
                ROOT / "scripts/peers/numpyro_nuts.py",
                path,
                folder / "nuts.npz",
            ]
            subprocess.run([*command, *options], check=True)
            with np.load(folder / "nuts.npz") as draws:
                peer.append(least_ess(draws["weights"], features) / draws["seconds"])
        whole = run_rlx(
            "mcmc",
            "algo=brex",
            f"features={path}",
            "ranking=order",
            "algo.worst_nonnegative=true",
            f"run={folder / game}",
        )
        policies = run_rlx("evaluate", f"run={folder / game}")["policies"]
        found = np.array([[row[key] for row in policies] for key in ("mean", "lower_bound")])
        error = np.abs((found - [expected["mean"], expected["quantile_05"]]) / expected["sd"]).max()
        rates = (f"{rate:,.0f}" for rate in (own, *peer))
        rows.append((game, *rates, f"{own / max(peer):.1f}", f"{whole['wall_seconds']:.1f}", f"{error:.3f}"))
        met += [report_target(f"{game} ratio", own / max(peer), 10), report_target(f"{game} error", error, 0.1, True)]
    header = ["game", "rlx ESS/s", "NUTS, diagonal", "NUTS, dense", "ratio", "whole command, s", "largest error, SD"]
    print_table(header, rows)
    return met


def calibration() -> list[bool]:
    """Problems of many shapes, drawn from the prior and the likelihood, each with one new policy to bound."""
    rng, held = np.random.default_rng(2027), 0
    for seed in range(PROBLEMS):
        episodes, size, scale = rng.integers(4, 25), rng.choice([2, 4, 8, 16, 64]), 10 ** rng.uniform(-0.5, 1.3)
        features, pairs, truth = ranking_problem(rng, episodes, size, rng.integers(3, 80), scale)
        policy = scale * rng.normal(size=size)
        weights = sample(ranking_model(features, pairs, 1.0), seed, ess=2000, rhat=1.02).weights()
        held += truth @ policy >= lower_bound(weights @ policy, 0.05)
    return [report_target("coverage", held / PROBLEMS, 0.93), report_target("coverage", held / PROBLEMS, 0.97, True)]


def scale() -> list[bool]:
    folder, rows, met = fresh_folder("rex_scale"), [], []
    for episodes, count, size, spread in ((100, 2000, 64, 10), (1000, 20_000, 512, 1), (1000, 20_000, 512, 30)):
        features, pairs, _ = ranking_problem(np.random.default_rng(7), episodes, size, count, spread)
        stem = folder / f"{episodes}_{spread}"
        np.save(f"{stem}.npy", features)
        np.savetxt(f"{stem}.csv", pairs, "%d", ",", header="better,worse", comments="")
        result = run_rlx(
            "mcmc", "algo=brex", f"features={stem}.npy", f"preferences={stem}.csv", "algo.beta=1", f"run={stem}"
        )
        figures = (f"{result[key]:,.0f}" for key in ("ess_min", "wall_seconds", "peak_mb"))
        rows.append((episodes, count, size, spread, f"{result['rhat_max']:.4f}", *figures))
        met.append(result["converged"])
    print_table(["episodes", "preferences", "features", "feature SD", "R-hat", "ESS", "seconds", "peak MB"], rows)
    return met


if __name__ == "__main__":
    run_parts([speed, calibration, scale], sys.argv[1:])
