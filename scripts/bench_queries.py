"""Questions that `rlx rank` would choose against random ones, with a simulated ranker in 100 gridworlds.

Each world has 50 random episodes and no ranking. The ranker follows the model's own likelihood, so it errs on close
pairs. The posterior is a weighted sample from the prior, which in four dimensions is as good as sampling it afresh.
"""

import sys

import numpy as np
from harness import print_table, report_target
from problems import grid
from scipy.special import log_expit, softmax

from rlx.config.job import compose
from rlx.data.feature_sums import feature_sums, of_states
from rlx.data.record import record
from rlx.envs.planning import Planner
from rlx.envs.rollouts import RandomPolicy
from rlx.envs.tabular import tabular_task
from rlx.labeling.interview import QUEUED
from rlx.labeling.queries import most_informative

WORLDS, EPISODES, LENGTH, BETA = 100, 50, 20, 1.0
PARTICLES, DRAWS = 20_000, 300
QUESTIONS = {"chosen": 40, "random": 160}
LEVELS = (0.5, 0.25, 0.1)
WORLD = compose("train", ["env=gridworld", f"env.horizon={LENGTH}"]).env


def losses(seed: int, strategy: str) -> tuple[np.ndarray, float]:
    """The policy loss of the posterior mean after each answer, and the share of answers that were wrong."""
    mdp, rng = grid(seed=seed), np.random.default_rng(seed)
    task, planner, truth = tabular_task(WORLD, mdp), Planner(mdp), mdp.features @ mdp.true_weights
    episodes = record([RandomPolicy(task.action_space)], task, EPISODES, seed, sample=True).episodes
    sums = feature_sums(of_states(mdp.features.__getitem__), episodes, mdp.gamma)
    weights = rng.standard_normal((PARTICLES, sums.shape[1]))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    log_likelihood, asked, curve, wrong = np.zeros(PARTICLES), [], [], 0
    chances, queue = softmax(log_likelihood), []
    for _ in range(QUESTIONS[strategy]):
        if strategy == "chosen":
            draws = rng.choice(weights, DRAWS, p=chances)
            while len(queue) < QUEUED:
                queue.append(
                    most_informative(sums @ draws.T, 1 / BETA, 0, asked + queue, np.zeros(EPISODES, bool), rng)
                )
            pair = queue.pop(0)
        else:
            pair = next(p for p in iter(lambda: tuple(sorted(rng.choice(EPISODES, 2, False))), None) if p not in asked)
        asked.append(pair)
        gap = BETA * (sums[pair[0]] - sums[pair[1]])
        answer = np.sign(gap @ mdp.true_weights + rng.logistic())
        wrong += answer * gap @ mdp.true_weights < 0
        log_likelihood += log_expit(answer * weights @ gap)
        chances = softmax(log_likelihood)
        curve.append(planner.policy_loss(planner.optimal_policy(mdp.features @ (chances @ weights)), truth))
    return np.array(curve), wrong / len(curve)


def main() -> None:
    needed, rows = {}, []
    for strategy in QUESTIONS:
        curves, wrong = zip(*(losses(seed, strategy) for seed in range(WORLDS)), strict=True)
        mean = np.mean(curves, axis=0)
        needed[strategy] = [1 + np.argmax(mean <= level) if (mean <= level).any() else np.inf for level in LEVELS]
        rows.append([strategy, *needed[strategy], f"{np.mean(wrong):.0%}"])
    print_table(["pairs", *(f"questions to a mean loss of {level}" for level in LEVELS), "wrong answers"], rows)
    ratios = zip(LEVELS, np.divide(needed["chosen"], needed["random"]), strict=True)
    met = [report_target(f"share of questions at {level}", ratio, 0.5, at_most=True) for level, ratio in ratios]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
