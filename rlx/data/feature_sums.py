"""Sums over episodes: of a learned reward, or of the features that are all that a linear reward needs."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Episodes, Transitions
from rlx.core.protocols import FeatureMap, Reward

if TYPE_CHECKING:
    from rlx.envs.task import Outcome

BATCH_VALUES, MOST_ROWS = 2**22, 8192
KEPT_EPISODES = 256
"""So many episodes' own sums are enough to tell how they vary."""


def of_states(function: Callable[[np.ndarray], np.ndarray]) -> FeatureMap:
    return lambda steps: function(steps.obs)


def _batches(episodes: Episodes) -> Iterator[np.ndarray]:
    size = int(np.clip(BATCH_VALUES // np.prod(episodes.observations.shape[1:]), 1, MOST_ROWS))
    return (np.arange(start, min(start + size, episodes.steps)) for start in range(0, episodes.steps, size))


def feature_sums(phi: FeatureMap, episodes: Episodes, gamma: float) -> np.ndarray:
    """One row per episode."""
    sums = np.zeros((len(episodes), phi(episodes.transitions(np.arange(1))).shape[1]))
    for rows in _batches(episodes):
        episode = episodes.episode_of(rows)
        features, ages = phi(episodes.transitions(rows)), rows - episodes.offsets[episode]
        discounted = features if gamma == 1 else features * gamma ** ages[:, None]
        present, firsts = np.unique(episode, return_index=True)
        sums[present] += np.add.reduceat(discounted, firsts, dtype=np.float64)
    return sums


class FeatureWatcher:
    """Sums features during a rollout, in batches, so that no episode has to be kept."""

    def __init__(self, phi: FeatureMap, gamma: float = 1) -> None:
        self.phi, self.gamma, self.ages, self.rows = phi, gamma, Counter[int](), 0
        self.sums: Any = 0.0
        """A row for each of the first episodes, and one for all the others."""
        self.waiting: list[tuple[Transitions, np.ndarray, np.ndarray]] = []
        self.still: dict[tuple[int, bytes], int] = {}

    def __call__(self, numbers: np.ndarray, obs: np.ndarray, actions: np.ndarray, outcome: Outcome) -> None:
        steps = Transitions(obs, actions, outcome.next_obs, outcome.terminated)
        weights = self.gamma ** np.array([self.ages[number] for number in numbers.tolist()], float)
        self.ages.update(numbers.tolist())
        for rows in [slice(None)] if obs.ndim <= 2 else [slice(row, row + 1) for row in range(len(obs))]:
            if obs.ndim <= 2 or not self._repeats(steps[rows], numbers[rows].item(), weights[rows]):
                self.waiting.append((steps[rows], numbers[rows], weights[rows]))
                self.rows += len(weights[rows])
        if self.rows >= min(MOST_ROWS, BATCH_VALUES / obs[0].size):
            self._flush()

    def _repeats(self, step: Transitions, number: int, weight: np.ndarray) -> bool:
        """A stalled game shows one frame for thousands of steps, and it need be encoded only once."""
        if step.terminated[0] or not np.array_equal(step.obs, step.next_obs):
            return False
        key = number, step.actions.tobytes()
        if key in self.still and np.array_equal(self.waiting[self.still[key]][0].obs, step.obs):
            self.waiting[self.still[key]][2][:] += weight
            return True
        self.still[key] = len(self.waiting)
        return False

    def _flush(self) -> None:
        if self.waiting:
            steps, numbers, weights = zip(*self.waiting, strict=True)
            present, rows = np.unique(np.concatenate(numbers).clip(max=KEPT_EPISODES), return_inverse=True)
            features = self.phi(Transitions.join(steps))
            self.sums = self.sums + np.zeros((KEPT_EPISODES + 1, features.shape[1]))
            self.sums[present] += ((rows == np.arange(len(present))[:, None]) * np.concatenate(weights)) @ features
        self.waiting, self.still, self.rows = [], {}, 0

    def measured(self) -> dict[str, Any]:
        """The mean over the episodes seen, and some of their own sums."""
        self._flush()
        kept = sorted(number for number in self.ages if number < KEPT_EPISODES)
        return {"features": self.sums.sum(axis=0) / len(self.ages), "episode_features": self.sums[kept]}


class ReturnWatcher(FeatureWatcher):
    def __init__(self, reward: Reward) -> None:
        super().__init__(lambda steps: reward(steps)[:, None])

    def measured(self) -> dict[str, Any]:
        return {"learned_return": super().measured()["features"].item()}


def step_rewards(reward: Reward, episodes: Episodes) -> np.ndarray:
    return np.concatenate([reward(episodes.transitions(rows)) for rows in _batches(episodes)])


def reward_sums(reward: Reward, episodes: Episodes) -> np.ndarray:
    """Each recorded episode's learned return."""
    return np.add.reduceat(step_rewards(reward, episodes), episodes.offsets[:-1], dtype=np.float64)
