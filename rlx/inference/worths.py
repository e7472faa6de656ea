"""What Bayesian REX's default model says of behaviour that nobody has ranked.

Worths are in SDs of the ranked episodes' worths, about their mean.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlx.inference.columns import Columns, differs

RIDGE = 0.02
FAILURE = 0.3
"""The chance that, far from every ranked episode, the reward which orders them says nothing at all."""
UNSEEN_SPREAD = 2
"""The SD that is added if a feature which never varied changes by its own size."""


@dataclass(frozen=True)
class Worths:
    """The draws, [chain, draw, ...], that go with those of the weights; and what they were inferred from."""

    items: np.ndarray
    """Of the ranked episodes, and then of the policies that preferences name."""
    residual: np.ndarray
    noise: np.ndarray
    lapse: np.ndarray
    offset: np.ndarray
    sums: np.ndarray
    shares: np.ndarray
    ranked: int

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.sums, self.ranked)

    @cached_property
    def _process(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """A Gaussian process over episodes: its units, its points, its precision and its usual error."""
        shares = self.shares * self.columns.varied
        units = np.sqrt(shares / (shares.sum() or 1)) / self.columns.scale
        points = (self.sums - self.columns.centre) * units
        precision = np.linalg.inv(points @ points.T + 1 + RIDGE * np.eye(len(points)))
        return units, points, precision, float(np.median(np.diag(precision) ** -0.5))

    def unfamiliarity(self, features: np.ndarray) -> tuple[float, np.ndarray]:
        """How far these sums are from the ranked ones, over how far those are from each other; and its gradient."""
        units, points, precision, usual = self._process
        point = (features - self.columns.centre) * units
        covariances = points @ point + 1
        solved = precision @ covariances
        spread = np.sqrt(max(point @ point + 1 - covariances @ solved, 0) + RIDGE)
        return float(spread / usual), (point - solved @ points) * units / (spread * usual)

    def linear(self, weights: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.offset + weights @ (features - self.columns.centre).astype(np.float32)

    def strangeness(self, features: np.ndarray) -> np.ndarray:
        """For each draw, the SD that is added to the worth of unfamiliar behaviour."""
        known = self.sums[0]
        moved = ~self.columns.varied & differs(features, known, 1e-5)
        change = np.abs(features - known)[moved] / np.maximum(np.abs(features), np.abs(known))[moved]
        excess = max(self.unfamiliarity(features)[0] - 1, 0)
        return np.hypot(self.residual * excess, UNSEEN_SPREAD * change.max(initial=0))

    def predict(
        self, weights: np.ndarray, features: np.ndarray, episodes: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """Draws of the worth of behaviour with these feature sums, and their expectation.

        With `episodes`, the sums of a sample of a policy's episodes, it is the worth of that policy.
        """
        same = ~differs(features, self.sums, 1e-6).any(axis=1)
        if same.any():
            draws = self.items[..., same].mean(axis=-1)
            return draws, float(draws.mean(dtype=np.float64))
        rng, shape = np.random.default_rng(0), self.offset.shape
        linear, strangeness = self.linear(weights, features), self.strangeness(features)
        draws = linear + np.hypot(self.residual, strangeness) * rng.standard_normal(shape)
        fails, failure = rng.random(shape), failure_chance(strangeness)
        unrelated = np.take_along_axis(self.items, rng.integers(self.ranked, size=(*shape, 1)), axis=-1)[..., 0]
        if episodes is not None:
            # Student's t, with one ranked episode's spread as the prior, so that a few alike prove little.
            deviations = weights @ (episodes - features).T.astype(np.float32)
            draws += (
                np.sqrt(np.vecdot(deviations, deviations) + 1) / len(episodes) * rng.standard_t(len(episodes), shape)
            )
        return np.where(fails < failure, unrelated, draws), float(np.mean((1 - failure) * linear))


def failure_chance(strangeness: np.ndarray) -> np.ndarray:
    return FAILURE * strangeness**2 / (1 + strangeness**2)
