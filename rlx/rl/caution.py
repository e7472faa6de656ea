"""A reward that follows the policy: linear, with the weights under which its latest behaviour looks worst."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlx.core.episodes import Transitions
from rlx.core.protocols import FeatureMap, State
from rlx.rl.optimizer import Rollout

MEMORY_EPISODES, MEMORY_ROUNDS = 8, 4
WEIGHT_MEMORY = 3
"""The policy's features are averaged over at least that many episodes and rounds, and the weights this much longer."""


@dataclass
class CautiousReward:
    phi: FeatureMap
    gradient: Callable[[np.ndarray], np.ndarray]
    """From a policy's feature sums to the weights that it should climb."""
    horizon: int
    gamma: float
    usual_length: float | None = None
    """Assumed until an episode has terminated. A game's horizon is many times as long as any game."""
    weights: np.ndarray | None = None
    recent: np.ndarray | None = None
    """Per step: the features, the terminations, the endings of either kind, and the lengths of those episodes."""
    rounds: int = 0

    def __call__(self, steps: Transitions) -> np.ndarray:
        return self.phi(steps) @ np.asarray(self.weights)

    def follow(self, rollout: Rollout, features: np.ndarray) -> np.ndarray:
        """Move the weights, given a rollout's features, and return its rewards."""
        over, cut = rollout.over, rollout.truncated
        # Training cuts episodes short of the horizon, which they would otherwise have reached.
        lengths = np.sum(self.horizon - rollout.steps_left[over]) + self.horizon * cut.sum()
        latest = np.append(
            features.mean(axis=0, dtype=float), np.array([over.sum(), (over | cut).sum(), lengths]) / len(over)
        )
        recent = latest if self.recent is None else self.recent
        memory = max(MEMORY_ROUNDS, MEMORY_EPISODES * self._length(recent) / len(over))
        self.rounds += 1
        self.recent = recent + (latest - recent) / min(self.rounds, memory)
        length = self._length(self.recent)
        steps = length if self.gamma == 1 else (1 - self.gamma**length) / (1 - self.gamma)
        target = self.gradient(steps * self.recent[:-3])
        weights = target if self.weights is None else self.weights
        self.weights = (weights + (target - weights) / min(self.rounds, WEIGHT_MEMORY * memory)).astype(np.float32)
        return features @ self.weights

    def _length(self, recent: np.ndarray) -> float:
        terminations, endings, lengths = recent[-3:]
        return min(lengths / endings, 1 / terminations) if terminations else self.usual_length or self.horizon

    def state(self) -> State:
        return {"weights": self.weights, "recent": self.recent, "rounds": self.rounds}

    def restore(self, state: State) -> None:
        vars(self).update(state)
