"""Bayesian REX's sampler: accuracy and speed beside NumPyro on the authors' features, calibration, and scale.

usage: python scripts/bench_rex_sampler.py [speed] [authors] [calibration] [large] [large_paper] [small]
"""

import json
import subprocess
import sys
import time
from typing import Any

import numpy as np
from harness import ROOT, fresh_folder, peer_python, print_table, report_target, run_parts, run_rlx, test_data
from problems import latent_problem, ranking_problem, sample

from rlx.data.preferences import ranked_pairs
from rlx.inference.bounds import lower_bound
from rlx.inference.diagnostics import diagnose
from rlx.inference.ranking import ranking_model

PROBLEMS, LARGE_SECONDS = 1000, 20
GAMES = ("beamrider", "breakout", "enduro")


def least_ess(weights: np.ndarray, features: np.ndarray) -> float:
    """Over the weights and the episodes' returns, for both programs alike."""
    return diagnose(np.concatenate([weights, weights @ features.T], axis=2)).ess_min


def own_rate(features: np.ndarray) -> float:
    """The least ESS per second on the authors' features."""
    sample(ranking_model(np.eye(2), np.array([[1, 0]]), 1.0), ess=100)  # neither program is charged for its imports
    started = time.perf_counter()
    model = ranking_model(features, ranked_pairs(np.arange(len(features))), 1.0, features[0])
    weights = sample(model, threads=2).weights()
    seconds = time.perf_counter() - started
    return least_ess(weights, features) / seconds


def authors() -> list[bool]:
    """rlx's side of `speed`, which needs no peer."""
    tables = (np.loadtxt(test_data(f"public/brex_features/{game}.csv"), delimiter=",") for game in GAMES)
    print_table(GAMES, [[f"{own_rate(features):,.0f} ESS/s" for features in tables]])
    return []


def speed() -> list[bool]:
    folder, rows, met = fresh_folder("rex_speed"), [], []
    for game, expected in json.loads(test_data("public/brex_features/expected.json").read_text()).items():
        path = test_data(f"public/brex_features/{game}.csv")
        features = np.loadtxt(path, delimiter=",")
        own, peer = own_rate(features), []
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


def converge(part: str, problems: dict[str, tuple[np.ndarray, np.ndarray]], *overrides: str) -> list[dict[str, Any]]:
    """The whole `rlx mcmc` on each problem's features and pairs."""
    folder, results = fresh_folder(f"rex_{part}"), []
    for index, (features, pairs) in enumerate(problems.values()):
        stem = folder / str(index)
        np.save(f"{stem}.npy", features)
        np.savetxt(f"{stem}.csv", pairs, "%d", ",", header="better,worse", comments="")
        inputs = f"features={stem}.npy", f"preferences={stem}.csv"
        results.append(run_rlx("mcmc", "algo=brex", *inputs, *overrides, f"run={stem}"))
    rows = [
        (name, f"{result['rhat_max']:.4f}", *(f"{result[key]:,.0f}" for key in ("ess_min", "wall_seconds", "peak_mb")))
        for name, result in zip(problems, results, strict=True)
    ]
    print_table(["problem", "R-hat", "ESS", "seconds", "peak MB"], rows)
    return results


def large_problems() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """1,000 episodes, 20,000 preferences and 512 features."""
    return {
        f"feature SD {spread}": ranking_problem(np.random.default_rng(7), 1000, 512, 20_000, spread)[:2]
        for spread in (1, 30)
    }


def large() -> list[bool]:
    return [
        report_target("seconds", result["wall_seconds"], LARGE_SECONDS, at_most=True) and result["converged"]
        for result in converge("large", large_problems())
    ]


def large_paper() -> list[bool]:
    return [result["converged"] for result in converge("large_paper", large_problems(), "algo.beta=1")]


def small() -> list[bool]:
    """The shapes that a ranking and algo=prefs leave."""
    rng = np.random.default_rng(7)
    (ranked, merit), (clips, worth) = latent_problem(rng, 24, 200), latent_problem(rng, 200, 200)
    sides = np.arange(200).reshape(-1, 2)
    problems = {
        "24 ranked episodes": (ranked, ranked_pairs(merit)),
        "100 pairs of clips": (clips, np.take_along_axis(sides, np.argsort(-worth[sides]), axis=1)),
    }
    return [result["converged"] for result in converge("small", problems)]


if __name__ == "__main__":
    run_parts([speed, authors, calibration, large, large_paper, small], sys.argv[1:])
