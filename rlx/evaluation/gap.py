"""The imitation gap: how far a policy's behaviour is from the demonstrator's, with no reward and no discriminator.

An episode becomes the share of its time that it spends below each of a few levels, along each of many directions of
(observation, action). One that terminates goes on in its last state. The gap is the distance between the two sides'
mean shares, a sliced Cramér distance, less what the sampling of episodes alone would add.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.core.episodes import Episodes, Transitions, spread_rows
from rlx.data.feature_sums import KEPT_EPISODES, FeatureWatcher, feature_sums
from rlx.envs.spaces import choice_counts, is_image, visible_pixels
from rlx.envs.task import Task

GAP = "imitation_gap"
LEVELS, MOST_COLUMNS, FITTED_STEPS, IMAGE_STRIDE = 8, 128, 2048, 2
CLEAR, LEAST_WEIGHT = 4, 0.03
"""A share counts half where random actions move it by so many standard errors, and never less than that."""
KNEE = 0.15
"""Below this the gap flattens out, where a plain square root would magnify what noise is left."""
LEAST_VARIANCE = 0.003
"""Of a share between episodes. Without it, a habit of the demonstrator's would outweigh everything else."""


class Gap:
    """It is 0 for more episodes of the demonstrator's, and 1 for random actions."""

    def __init__(self, task: Task, demonstrations: Episodes, random: Episodes) -> None:
        self.task, self.reads_actions = task, demonstrations.actions is not None
        demonstrations = demonstrations.first(min(len(demonstrations), KEPT_EPISODES))
        self.span = min(task.horizon, 2 * demonstrations.lengths.max())
        samples = [_some_steps(each) for each in (demonstrations, random)]
        self.sketches: dict[int, np.ndarray] = {}
        self.units: Any = 1
        if isinstance(task.observation_space, spaces.Box) and not is_image(task.observation_space):
            spread = np.concatenate([each.obs for each in samples]).std(axis=0)
            self.units = np.where(spread > 0, spread, 1)  # before a sketch mixes them
        self._choose_slices(*(self._columns(each.obs, each.actions) for each in samples))
        self.demonstrated, strayed = (
            self._shares(feature_sums(self.phi, each, 1)) for each in (demonstrations, random)
        )
        count = len(self.demonstrated)
        # What varies between the demonstrations, such as where each goal lay, says little about skill.
        variance = (count * self.demonstrated.var(axis=0) + 2 * strayed.var(axis=0)) / (count + 1)
        variance += LEAST_VARIANCE
        # Nor does what random actions get right too.
        telling = (
            (strayed.mean(axis=0) - self.demonstrated.mean(axis=0)) ** 2 / variance / (1 / count + 1 / len(strayed))
        )
        self.weights = (LEAST_WEIGHT + telling**2 / (telling**2 + CLEAR**4)) / variance
        self.unit = max(self._squared_distance(strayed), 1)

    def _encode(self, values: np.ndarray, space: spaces.Space) -> np.ndarray:
        if is_image(space):
            values = values.astype(np.float32) * visible_pixels(values.shape, self.task.mask)
            values = values[:, -3:, ::IMAGE_STRIDE, ::IMAGE_STRIDE].reshape(len(values), -1)
        elif not isinstance(space, spaces.Box):
            parts = zip(values.reshape(len(values), -1).T, choice_counts(space), strict=True)
            return np.hstack([self._sketch(count)[column] for column, count in parts])
        return values if values.shape[1] <= MOST_COLUMNS else values @ self._sketch(values.shape[1])

    def _sketch(self, size: int) -> np.ndarray:
        """The identity, or a fixed random projection of many values."""
        if size not in self.sketches:
            draw = np.random.default_rng(0).standard_normal
            self.sketches[size] = np.eye(size) if size <= MOST_COLUMNS else draw((size, MOST_COLUMNS // 2), np.float32)
        return self.sketches[size]

    def _columns(self, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        seen = self._encode(obs / self.units if np.ndim(self.units) else obs, self.task.observation_space)
        return np.hstack([seen, self._encode(actions, self.task.action_space)]) if self.reads_actions else seen

    def _choose_slices(self, demonstrated: np.ndarray, strayed: np.ndarray) -> None:
        """Each column, and the directions in which the demonstrations are narrowest beside random actions."""
        both = np.concatenate([demonstrated, strayed], dtype=float)
        self.centre, spread = demonstrated.mean(axis=0, dtype=float), both.std(axis=0)
        axes = np.diag(np.divide(1, spread, where=np.ptp(both, axis=0) > 0, out=np.zeros(len(spread))))
        own, pooled = (_second_moments((each - self.centre) @ axes) for each in (demonstrated, both))
        whitening = np.linalg.inv(np.linalg.cholesky(pooled + 0.01 * np.eye(len(pooled)))).T
        self.directions = np.hstack([axes, axes @ whitening @ np.linalg.eigh(whitening.T @ own @ whitening)[1]])
        projected = (both - self.centre) @ self.directions
        # Just above each quantile, so that rounding does not decide the side of a value that many steps share.
        self.levels = np.quantile(projected, (np.arange(LEVELS) + 0.5) / LEVELS, axis=0) + 1e-4

    def _below(self, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        projected = (self._columns(obs, actions) - self.centre) @ self.directions
        return (projected[:, None] < self.levels).reshape(len(obs), -1)

    def phi(self, steps: Transitions) -> np.ndarray:
        """A step's place, the place where it ends its episode, whether it does so, and 1."""
        size, ended = self.levels.size, steps.terminated
        features = np.zeros((len(steps), 2 * size + 2), np.float32)
        features[:, :size], features[:, -2], features[:, -1] = self._below(steps.obs, steps.actions), ended, 1
        if ended.any():
            features[ended, size:-2] = self._below(steps.next_obs[ended], steps.actions[ended])
        return features

    def _shares(self, sums: np.ndarray) -> np.ndarray:
        size, ended, lengths = self.levels.size, sums[:, -2:-1], sums[:, -1:]
        padding = ended * np.maximum(self.span - lengths, 0)
        shares = np.hstack([sums[:, :size] + padding * sums[:, size:-2], padding])
        return np.hstack([shares / (lengths + padding), ended])

    def _squared_distance(self, shares: np.ndarray) -> float:
        count = len(self.demonstrated)
        # By the demonstrator's variance alone. With the policy's own, one fall among its episodes would pass for noise.
        noise = self.demonstrated.var(axis=0) * count / max(count - 1, 1) * (1 / count + 1 / len(shares))
        return float(self.weights @ ((shares.mean(axis=0) - self.demonstrated.mean(axis=0)) ** 2 - noise))

    def of_sums(self, sums: Any) -> float:
        """Given each episode's sum of `phi`."""
        squared = max(self._squared_distance(self._shares(sums)), 0) / self.unit
        return (math.sqrt(squared + KNEE**2) - KNEE) / (math.hypot(1, KNEE) - KNEE)


class GapWatcher(FeatureWatcher):
    def __init__(self, gap: Gap) -> None:
        super().__init__(gap.phi)
        self.gap = gap

    def measured(self) -> dict[str, Any]:
        return {GAP: self.gap.of_sums(super().measured()["episode_features"])}


def _some_steps(episodes: Episodes) -> Transitions:
    return episodes.transitions(spread_rows(episodes.steps, FITTED_STEPS))


def _second_moments(columns: np.ndarray) -> np.ndarray:
    return columns.T @ columns / len(columns)
