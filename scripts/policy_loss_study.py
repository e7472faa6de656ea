"""Brown and Niekum's (2018) bounds on the loss of the projection method's policy, with rlx's sampler.

Each world is a slippery 9 x 9 grid with 8 one-hot features, unit-L1 weights and 9 starts. Demonstrations are optimal.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from gridworld_study import roll_out
from harness import print_table
from problems import grid, sample

from rlx.envs.planning import Planner
from rlx.inference.boltzmann import BoltzmannLikelihood, count_choices
from rlx.inference.model import Model
from rlx.inference.priors import make_prior

COUNTS, LENGTH, BETA, FEATURES, DRAWS = (1, 5, 9), 100, 100, 8, 496
STARTS = np.array([9 * row + column for row in (1, 4, 7) for column in (1, 4, 7)])
PUBLISHED = {0.95: (0.939, 0.257, 0.137, "98%"), 0.99: (1.145, 0.297, 0.158, "100%")}
"""From the README of dsbrown1331/aaai-2018-code."""


def project(planner: Planner, demonstrated: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Abbeel and Ng's projection method. It gives the last policy, once the margin stops shrinking."""
    mdp, weights, nearest, margin = planner.mdp, rng.normal(size=FEATURES), None, np.inf
    while True:
        policy = planner.optimal_policy(mdp.features @ weights)
        sums = mdp.start @ planner.evaluate(policy, mdp.features)
        step = sums - (nearest := sums if nearest is None else nearest)
        nearest = nearest + step * (step @ (demonstrated - nearest)) / (step @ step or 1)
        weights = demonstrated - nearest
        if margin - np.linalg.norm(weights) < 1e-3:
            return policy
        margin = np.linalg.norm(weights)


def study_world(seed: int) -> list[list[float]]:
    """For each number of demonstrations: the true loss, and then its bound at each level."""
    rng, rows = np.random.default_rng(seed), []
    truth, start = rng.laplace(size=FEATURES), np.isin(np.arange(81), STARTS) / len(STARTS)
    mdp = replace(grid(seed=seed, size=9, features=FEATURES, slip=0.3, gamma=0.9), start=start)
    planner, rewards = Planner(mdp), mdp.features @ truth / np.abs(truth).sum()
    states, actions, sums = roll_out(mdp, planner.optimal_policy(rewards), STARTS, rng, LENGTH)
    for count in COUNTS:
        seen = count_choices(mdp, states[:count].ravel(), actions[:count].ravel()) > 0
        model = Model(make_prior("l1", FEATURES, 1), BoltzmannLikelihood(mdp, seen, BETA))
        weights = sample(model, seed, chains=16, ess=150, rhat=1.1).weights().reshape(-1, FEATURES)
        drawn = mdp.features @ rng.permutation(weights)[:DRAWS].T
        policy, size = project(planner, sums[:count].mean(axis=0), rng), drawn.shape[1]
        losses = np.sort(planner.optimal_values(drawn) - start @ planner.evaluate(policy, drawn))
        # The paper's order statistic is an upper confidence limit on the quantile.
        entries = [np.ceil(size * level + 1.645 * np.sqrt(size * level * (1 - level)) - 0.5) for level in PUBLISHED]
        rows.append([planner.policy_loss(policy, rewards), *losses[np.minimum(entries, size).astype(int) - 1]])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=200)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        losses, *bounds = np.moveaxis(np.array(list(pool.map(study_world, range(arguments.worlds)))), 2, 0)
    rows = []
    for (level, published), bound in zip(PUBLISHED.items(), bounds, strict=True):
        cells = [f"{each.mean():.3f} ± {each.std(ddof=1) / np.sqrt(len(each)):.3f}" for each in bound.T]
        rows += [[level, *cells, f"{np.mean(losses <= bound + 1e-9):.1%}"], ["published", *published]]
    print_table(["level", *(f"{count} demonstrations" for count in COUNTS), "holds"], rows)


if __name__ == "__main__":
    main()
