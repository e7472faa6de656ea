"""High-confidence bounds on a policy's return, and the signs that it exploits the reward."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlx.inference.diagnostics import quantile_error
from rlx.inference.posterior import Posterior
from rlx.store.feature_cache import Measured

FAR = 3
"""An episode this many times longer, or a feature sum this many times larger, than any ranked one is far outside."""
UNFAMILIAR = 1.5
MOST_CROSSED = 200
"""More demonstrations than this are not compared with each other, one by one."""
MOST_COMPARISONS = 2**23
"""Of draws with ranked episodes, for each policy. Past it, the draws are thinned."""


@dataclass(frozen=True)
class Verdict:
    mean: float
    lower_bound: float | None
    bound_error: float | None
    prob_beats_best_demo: float | None
    prob_beats_demos: list[float] | None
    suspect: bool
    reason: str | None


def lower_bound(returns: np.ndarray, delta: float) -> float:
    """The delta-quantile of the posterior returns: their value at risk."""
    return float(np.quantile(returns, delta, method="inverted_cdf"))


@dataclass(frozen=True)
class Judge:
    posterior: Posterior
    sums: np.ndarray
    """The demonstrations' own."""
    delta: float

    def returns(self, policy: Measured, row: int | None = None) -> tuple[np.ndarray, float]:
        """Draws of the return, and its expectation. `row` is its place, if it is one of the demonstrations."""
        weights, worths, features = self.posterior.weights, self.posterior.worths, np.asarray(policy.features)
        if worths is None:
            return weights @ features.astype(np.float32), float(self.posterior.mean @ features)
        if row is None:
            return worths.predict(weights, features, policy.episode_features)
        return worths.items[..., row], float(worths.items[..., row].mean(dtype=np.float64))

    def __call__(self, policy: Measured, row: int | None = None) -> Verdict:
        returns, mean = self.returns(policy, row)
        # Where it is known, the policy is compared from the best demonstration's start and for its length.
        compared = np.asarray(policy.features if policy.like_for_like is None else policy.like_for_like)
        best, worths = self.posterior.evidence.best_demonstration, self.posterior.worths
        if worths:
            alike = returns if policy.like_for_like is None else self.returns(Measured("", compared))[0]
            lead, tie = alike - worths.items[..., best], 0.0
        else:
            lead, tie = self.posterior.weights @ (compared - self.sums[best]).astype(np.float32), self._tie(compared)
        chance = float((lead > tie).mean())
        ahead = lead.mean(dtype=np.float64) > tie and row is None
        reason = self._doubt(compared, policy.length_mean, chance) if ahead else None
        if not self.posterior.converged:
            return Verdict(mean, None, None, None, None, reason is not None, reason)
        bound, error = lower_bound(returns, self.delta), float(quantile_error(returns.astype(np.float64), self.delta))
        chances = (
            self._chances(np.asarray(policy.features), returns)
            if row is None or len(self.sums) <= MOST_CROSSED
            else None
        )
        return Verdict(mean, bound, error, chance, chances, reason is not None, reason)

    @cached_property
    def _varied(self) -> np.ndarray:
        return np.ptp(self.sums, axis=0) > 0

    def _tie(self, features: np.ndarray) -> float:
        """A lead of less is rounding."""
        best = self.posterior.evidence.best_features
        return 1e-6 * np.abs(best[self._varied | (features != best)]).max(initial=0)

    def _thinned(self, draws: np.ndarray) -> np.ndarray:
        stride = -(-draws.shape[0] * draws.shape[1] * len(self.sums) // MOST_COMPARISONS)
        return draws[:, ::stride].reshape(-1, *draws.shape[2:])

    @cached_property
    def _rivals(self) -> np.ndarray:
        """[draw, demonstration]"""
        if worths := self.posterior.worths:
            return self._thinned(worths.items[..., : worths.ranked])
        return self._thinned(self.posterior.weights) @ (self.sums - self.sums[0]).T

    def _chances(self, features: np.ndarray, returns: np.ndarray) -> list[float]:
        if self.posterior.worths:
            own = self._thinned(returns)
        else:
            own = self._thinned(self.posterior.weights) @ (features - self.sums[0]) - self._tie(features) - 1e-12
        return (own[:, None] > self._rivals).mean(axis=0).round(5).tolist()

    def _doubt(self, features: np.ndarray, length: float | None, chance: float) -> str | None:
        """Why not to believe that it beats the best demonstration."""
        evidence, worths = self.posterior.evidence, self.posterior.worths
        if length and evidence.longest_episode and length > FAR * evidence.longest_episode:
            return f"its episodes last {length / evidence.longest_episode:,.0f} times as long as any that was ranked"
        if worths and (far := worths.unfamiliarity(features)[0]) > UNFAMILIAR:
            return f"it is {far:,.1f} times as far from the ranked episodes as they are from each other"
        if not worths and (size := np.linalg.norm(features) / max(evidence.largest_norm, 1e-300)) > FAR:
            return f"its feature sums are {size:,.0f} times as large as any that was ranked"
        return f"its chance of beating the best demonstration is only {chance:.2f}" if chance < 1 - self.delta else None
