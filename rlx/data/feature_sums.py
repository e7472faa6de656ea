"""Sums over episodes: of a learned reward, or of the features that are all that a linear reward needs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.protocols import Reward

if TYPE_CHECKING:
    from rlx.envs.task import Outcome

type FeatureMap = Callable[[np.ndarray], np.ndarray]
"""phi: a batch of observations -> [batch, features]."""

BATCH_VALUES, MOST_ROWS = 2**22, 8192


def _batches(episodes: Episodes) -> Iterator[np.ndarray]:
    size = int(np.clip(BATCH_VALUES // np.prod(episodes.observations.shape[1:]), 1, MOST_ROWS))
    return (np.arange(start, min(start + size, episodes.steps)) for start in range(0, episodes.steps, size))


def feature_sums(phi: FeatureMap, episodes: Episodes, gamma: float) -> np.ndarray:
    """One row per episode."""
    sums = np.zeros((len(episodes), phi(episodes.observations[:1]).shape[1]))
    for rows in _batches(episodes):
        episode = episodes.episode_of(rows)
        discounted = phi(episodes.observations[rows]) * gamma ** (rows - episodes.offsets[episode])[:, None]
        present, firsts = np.unique(episode, return_index=True)
        sums[present] += np.add.reduceat(discounted, firsts, dtype=np.float64)
    return sums


class FeatureWatcher:
    """Sums features during a rollout, in batches, so that no episode has to be kept."""

    def __init__(self, phi: FeatureMap, gamma: float) -> None:
        self.phi, self.gamma = phi, gamma
        self.ages: dict[int, int] = defaultdict(int)
        self.total: np.ndarray | float = 0.0
        self.waiting: list[np.ndarray] = []
        self.weights: list[float] = []
        self.newest: dict[int, int] = {}

    def __call__(self, numbers: np.ndarray, obs: np.ndarray, actions: np.ndarray, outcome: Outcome) -> None:
        for number, seen in zip(numbers.tolist(), obs, strict=True):
            weight = self.gamma ** self.ages[number]
            self.ages[number] += 1
            # A stalled game shows one frame for thousands of steps, and it need be encoded only once.
            if obs.ndim > 2 and number in self.newest and np.array_equal(self.waiting[self.newest[number]], seen):
                self.weights[self.newest[number]] += weight
                continue
            self.newest[number] = len(self.waiting)
            self.waiting.append(seen)
            self.weights.append(weight)
        if len(self.waiting) >= min(MOST_ROWS, BATCH_VALUES / obs[0].size):
            self._flush()

    def _flush(self) -> None:
        if self.waiting:
            self.total = self.total + np.array(self.weights) @ self.phi(np.array(self.waiting))
        self.waiting, self.weights, self.newest = [], [], {}

    def measured(self) -> dict[str, np.ndarray]:
        """The mean over the episodes seen."""
        self._flush()
        return {"features": np.asarray(self.total) / len(self.ages)}


class ReturnWatcher:
    """Sums a learned reward during a rollout, in batches."""

    def __init__(self, reward: Reward) -> None:
        self.reward, self.total, self.seen, self.values = reward, 0.0, set[int](), 0
        self.waiting: list[tuple[np.ndarray, ...]] = []

    def __call__(self, numbers: np.ndarray, obs: np.ndarray, actions: np.ndarray, outcome: Outcome) -> None:
        self.seen.update(numbers.tolist())
        self.waiting.append((obs, actions, outcome.next_obs))
        self.values += obs.size
        if self.values >= BATCH_VALUES or len(self.waiting) * len(obs) >= MOST_ROWS:
            self._flush()

    def _flush(self) -> None:
        if self.waiting:
            self.total += self.reward(*map(np.concatenate, zip(*self.waiting, strict=True))).sum(dtype=np.float64)
        self.waiting, self.values = [], 0

    def measured(self) -> dict[str, float]:
        """The mean over the episodes seen."""
        self._flush()
        return {"learned_return": float(self.total / len(self.seen))}


def step_rewards(reward: Reward, episodes: Episodes) -> np.ndarray:
    batches = map(episodes.transitions, _batches(episodes))
    return np.concatenate([reward(steps.obs, steps.actions, steps.next_obs) for steps in batches])


def reward_sums(reward: Reward, episodes: Episodes) -> np.ndarray:
    """Each recorded episode's learned return."""
    return np.add.reduceat(step_rewards(reward, episodes), episodes.offsets[:-1], dtype=np.float64)
