"""Bayesian IRL's sampler beside a single chain that runs value iteration for every proposal, and its cost by size.

usage: python scripts/bench_birl.py [speed] [scale] [large]
"""

import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np
from harness import fresh_folder, print_table, report_target, run_parts, run_rlx
from problems import sample

from rlx.config.job import compose
from rlx.data.record import record
from rlx.envs.mdp import TabularMdp
from rlx.envs.settings import make_task
from rlx.inference.boltzmann import BoltzmannLikelihood, count_choices
from rlx.inference.diagnostics import arviz, diagnose
from rlx.inference.model import Model
from rlx.inference.priors import Sphere

WORLDS = (11, 12, 13)
BASELINE_STEPS = (0.05, 0.15, 0.4)
BASELINE_SECONDS = 4


def baseline(mdp: TabularMdp, counts: np.ndarray, beta: float, start: np.ndarray, step: float) -> float:
    """The least ESS per second of a plain Metropolis chain, which is spared its burn-in."""
    table = mdp.transitions.toarray().reshape(mdp.states, mdp.actions, -1)

    def log_likelihood(weights: np.ndarray) -> float:
        rewards, values, change = (mdp.features @ weights)[:, None], np.zeros(mdp.states), np.inf
        while change > 1e-4:
            q = rewards + mdp.gamma * (table @ values)
            values, change = q.max(axis=1), np.abs(q.max(axis=1) - values).max()
        logits = beta * (q - values[:, None])
        return np.sum(counts * (logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))))

    rng, draws, current, started = np.random.default_rng(0), [start], log_likelihood(start), time.perf_counter()
    while time.perf_counter() - started < BASELINE_SECONDS:
        proposal = rng.normal(draws[-1], step)
        proposal /= np.linalg.norm(proposal)
        proposed = log_likelihood(proposal)
        moved = np.log(rng.random()) < proposed - current
        draws.append(proposal if moved else draws[-1])
        current = proposed if moved else current
    return arviz().ess(np.array(draws)[None], chain_axis=0, draw_axis=1).min() / BASELINE_SECONDS


def speed() -> list[bool]:
    job, rows, ratios = compose("mcmc", ["algo=birl", "env=gridworld"]), [], []
    arviz()
    for world in WORLDS:
        settings = replace(job.env, seed=world)
        task = make_task(settings, threads=1)
        demonstrator, count = task.demonstrator(ranked=False)
        episodes = record([demonstrator], task, count, world, sample=True).episodes
        counts = count_choices(task.mdp, episodes.observations, episodes.actions)
        started = time.perf_counter()
        weights = sample(
            Model(Sphere(settings.features), BoltzmannLikelihood(task.mdp, counts, job.method.settings.beta))
        ).weights()
        seconds = time.perf_counter() - started
        own = diagnose(weights).ess_min / seconds
        plain = max(
            baseline(task.mdp, counts, job.method.settings.beta, weights[0, 0], step) for step in BASELINE_STEPS
        )
        rows.append((world, f"{own:,.0f}", f"{plain:,.0f}", f"{own / plain:,.0f}"))
        ratios.append(own / plain)
    print_table(["world", "rlx ESS/s", "single chain, best of three step sizes", "ratio"], rows)
    return [report_target("lowest ratio", min(ratios), 50)]


def converge(part: str, worlds: list[tuple[int, int, list[str]]]) -> list[dict[str, Any]]:
    folder, rows, results = fresh_folder(f"birl_{part}"), [], []
    for index, (size, features, extra) in enumerate(worlds):
        overrides = [
            "algo=birl",
            "env=gridworld",
            f"env.size={size}",
            f"env.features={features}",
            "env.seed=11",
            *extra,
        ]
        results.append(result := run_rlx("mcmc", *overrides, f"run={folder / str(index)}"))
        figures = (f"{result[key]:,.0f}" for key in ("ess_min", "wall_seconds", "peak_mb"))
        rows.append((f"{size} x {size}", features, " ".join(extra), f"{result['rhat_max']:.4f}", *figures))
    print_table(["grid", "features", "other keys", "R-hat", "ESS", "seconds", "peak MB"], rows)
    return results


def scale() -> list[bool]:
    worlds = [(6, 4, []), (6, 4, ["algo.per_state=true"]), (16, 8, ["env.slip=0.1"])]
    return [result["converged"] for result in converge("scale", worlds)]


def large() -> list[bool]:
    (result,) = converge("large", [(32, 16, [])])
    return [result["converged"], report_target("seconds", result["wall_seconds"], 30, at_most=True)]


if __name__ == "__main__":
    run_parts([speed, scale, large], sys.argv[1:])
