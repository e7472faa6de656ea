"""Discounted sums of features over episodes: all that a linear reward needs to know about them."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from rlx.core.episodes import Episodes
from rlx.envs.task import Outcome

FeatureMap = Callable[[np.ndarray], np.ndarray]
"""phi: a batch of observations -> [batch, features]."""

BATCH_VALUES = 2**22


def feature_sums(phi: FeatureMap, episodes: Episodes, gamma: float) -> np.ndarray:
    """One row per episode."""
    batch = int(np.clip(BATCH_VALUES // np.prod(episodes.observations.shape[1:]), 1, 8192))
    sums = np.zeros((len(episodes), phi(episodes.observations[:1]).shape[1]))
    for start in range(0, episodes.steps, batch):
        rows = np.arange(start, min(start + batch, episodes.steps))
        episode = episodes.episode_of(rows)
        discounted = phi(episodes.observations[rows]) * gamma ** (rows - episodes.offsets[episode])[:, None]
        present, firsts = np.unique(episode, return_index=True)
        sums[present] += np.add.reduceat(discounted, firsts, dtype=np.float64)
    return sums


class FeatureWatcher:
    """Sums features while a policy plays, in batches, so that no episode has to be kept."""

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
        if len(self.waiting) >= min(8192, BATCH_VALUES / obs[0].size):
            self._flush()

    def _flush(self) -> None:
        if self.waiting:
            self.total = self.total + np.array(self.weights) @ self.phi(np.array(self.waiting))
        self.waiting, self.weights, self.newest = [], [], {}

    def expectation(self) -> np.ndarray:
        """The mean over the episodes seen."""
        self._flush()
        return np.asarray(self.total) / len(self.ages)
