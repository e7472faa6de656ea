"""Distances between rewards."""

import numpy as np

from rlx.core.episodes import Transitions
from rlx.core.protocols import Reward

EPIC_STEPS, EPIC_SAMPLES = 1024, 64


def correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Pearson's; None where either side is constant, to rounding."""
    if len(first) < 3 or any(each.std() <= 1e-6 * np.abs(each).max() for each in (first, second)):
        return None
    return float(np.corrcoef(first, second)[0, 1])


def canonical(reward: Reward, steps: Transitions, others: Transitions, gamma: float) -> np.ndarray:
    """R(s, a, s') + gamma * E R(s', A, S') - E R(s, A, S'), which is the same for every shaping of R, up to a constant.

    The expectations are over the actions and next states of `others`.
    """
    obs = np.concatenate([steps.obs, steps.next_obs])
    onward, going = np.zeros(len(obs)), np.zeros(len(obs), bool)
    for action, next_obs in zip(others.actions, others.next_obs, strict=True):
        actions, following = (np.repeat(each[None], len(obs), axis=0) for each in (action, next_obs))
        onward += reward(Transitions(obs, actions, following, going)) / len(others)
    here, there = np.split(onward, 2)
    return reward(steps) + gamma * there - here


def epic_distance(
    first: Reward, second: Reward, coverage: Transitions, gamma: float, rng: np.random.Generator
) -> float | None:
    """EPIC (Gleave et al., 2021): 0 if the rewards differ only by shaping and scale, 0.71 if unrelated, 1 at most."""
    steps, one, another = (coverage[rng.integers(len(coverage), size=n)] for n in (EPIC_STEPS, *[EPIC_SAMPLES] * 2))
    others = Transitions(one.obs, one.actions, another.next_obs, one.terminated)
    agreement = correlation(*(canonical(reward, steps, others, gamma) for reward in (first, second)))
    return None if agreement is None else float(np.sqrt(max(0, 1 - agreement) / 2))
