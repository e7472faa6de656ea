"""The three tables of Bayesian IRL against Bayesian REX (Brown et al., 2020), with the study's own chain.

Each of 100 worlds is a 6 x 6 grid with 4 one-hot features and true weights uniform on the L1 sphere. Every chain
takes 5,000 steps along that sphere at beta 50.
A cell is the policy loss of the posterior mean, averaged over worlds, with its standard error.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
from harness import print_table
from problems import grid

from rlx.data.preferences import ranked_pairs
from rlx.envs.mdp import TabularMdp
from rlx.envs.planning import Planner, TablePolicy
from rlx.inference.boltzmann import BoltzmannLikelihood, count_choices, log_softmax
from rlx.inference.priors import log_sigmoid

COUNTS = (2, 5, 10, 20, 30)
LENGTH, BETA, STEPS, THIN, STEP_SIZE, RIVALS = 20, 50, 5000, 5, 0.01, 10
CHAINS = ("BIRL, optimal", "BIRL, random", "B-REX, ranked random", "B-REX, optimal above random")
PUBLISHED = {
    "Optimal for BIRL, ranked random for B-REX": {
        "BIRL, optimal": (0.044, 0.033, 0.020, 0.009, 0.006),
        "B-REX, ranked random": (1.779, 0.421, 0.019, 0.006, 0.006),
    },
    "Ranked random for both": {
        "BIRL, random": (3.512, 3.319, 2.791, 3.078, 3.158),
        "B-REX, ranked random": (1.796, 0.393, 0.026, 0.006, 0.006),
    },
    "Optimal for both": {
        "BIRL, optimal": (0.045, 0.034, 0.018, 0.009, 0.006),
        "B-REX, optimal above random": (0.051, 0.045, 0.040, 0.034, 0.034),
    },
}
"""From the README of dsbrown1331/brex_gridworld_cpp."""


def roll_out(
    mdp: TabularMdp, table: np.ndarray, starts: np.ndarray, rng: np.random.Generator, length: int = LENGTH
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States and actions [episode, step], and discounted feature sums."""
    states, actions, policy = [starts], [], TablePolicy(table)
    for _ in range(length):
        actions.append(policy.act(states[-1], rng, sample=True))
        states.append(mdp.next_states(states[-1], actions[-1], rng.random(len(starts))))
    visited = np.stack(states[:-1], axis=1)
    return visited, np.stack(actions, axis=1), mdp.gamma ** np.arange(length) @ mdp.features[visited]


def step_on_l1_sphere(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each pair of coordinates a step, either way, around the diamond on which |x| + |y| stays the same."""
    weights = weights.copy()
    for i, j in combinations(range(weights.shape[1]), 2):
        x, y = weights[:, i], weights[:, j]
        radius = np.abs(x) + np.abs(y)
        along = np.copysign(radius - x, y) + STEP_SIZE * (2 * rng.integers(2, size=len(x)) - 1)
        along = (along + 2 * radius) % (4 * radius + 1e-300) - 2 * radius
        weights[:, i] = radius - np.abs(along)
        weights[:, j] = np.copysign(radius - np.abs(weights[:, i]), along)
    return weights


def study_world(seed: int) -> np.ndarray:
    """Policy losses [chain, number of demonstrations], with all of one world's chains stepping together."""
    rng, starts = np.random.default_rng(seed), np.arange(max(COUNTS))
    truth = rng.laplace(size=4)
    mdp = replace(grid(seed=seed), true_weights=truth / np.abs(truth).sum())
    planner, rewards = Planner(mdp), mdp.features @ mdp.true_weights
    uniform = np.full((mdp.states, mdp.actions), 1 / mdp.actions)
    optimal, random = (roll_out(mdp, table, starts, rng) for table in (planner.optimal_policy(rewards), uniform))
    # The study gives Bayesian IRL each demonstrated state and action once.
    seen = [count_choices(mdp, s[:n].ravel(), a[:n].ravel()) > 0 for s, a, _ in (optimal, random) for n in COUNTS]
    choices, planning = np.stack(seen, axis=2), BoltzmannLikelihood(mdp, seen[0], BETA)

    pairs, owners = ranked_pairs(random[2] @ mdp.true_weights), np.repeat(starts, RIVALS)
    rivals = roll_out(mdp, uniform, owners, rng)[2]
    differences = BETA * np.vstack([random[2][pairs[:, 0]] - random[2][pairs[:, 1]], optimal[2][owners] - rivals])
    used = np.zeros((len(differences), 2, len(COUNTS)), bool)
    used[: len(pairs), 0], used[len(pairs) :, 1] = pairs.max(axis=1)[:, None] < COUNTS, owners[:, None] < COUNTS

    def log_likelihood(weights: np.ndarray) -> np.ndarray:
        birl, rex = np.split(weights, 2)
        by_actions = np.sum(choices * log_softmax(BETA * planning.optimal_q(birl)), axis=(0, 1))
        return np.append(by_actions, np.sum(used.reshape(-1, len(rex)) * log_sigmoid(differences @ rex.T), axis=0))

    weights = np.full((len(CHAINS) * len(COUNTS), 4), -0.25)
    current, kept = log_likelihood(weights), []
    for step in range(STEPS):
        proposal = step_on_l1_sphere(weights, rng)
        proposed = log_likelihood(proposal)
        moved = np.log(rng.random(len(weights))) < proposed - current
        weights, current = np.where(moved[:, None], proposal, weights), np.where(moved, proposed, current)
        if step % THIN == 0:
            kept.append(weights)
        if step % 250 == 0:
            planning.adapt(np.vstack([each[: len(seen)] for each in kept[::-4][:25]]), 1.0)
    losses = [
        planner.policy_loss(planner.optimal_policy(mdp.features @ mean), rewards) for mean in np.mean(kept, axis=0)
    ]
    return np.reshape(losses, (len(CHAINS), len(COUNTS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    arguments, started = parser.parse_args(), time.monotonic()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        losses = np.array(list(pool.map(study_world, range(arguments.worlds))))
    means, errors = losses.mean(axis=0), losses.std(axis=0, ddof=1) / np.sqrt(len(losses))
    for title, methods in PUBLISHED.items():
        rows = []
        for name, published in methods.items():
            cells = zip(means[CHAINS.index(name)], errors[CHAINS.index(name)], strict=True)
            rows.append([name, *(f"{mean:.3f} ± {error:.3f}" for mean, error in cells)])
            rows.append(["published", *(f"{figure:.3f}" for figure in published)])
        print_table([title, *map(str, COUNTS)], rows)
    print(f"\n{len(losses)} worlds in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
