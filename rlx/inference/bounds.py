"""High-confidence bounds on a policy's return, and the signs that it exploits the reward."""

from dataclasses import dataclass

import numpy as np

from rlx.inference.diagnostics import quantile_error
from rlx.inference.posterior import Posterior

FAR = 3
"""An episode this many times longer, or a feature sum this many times larger, than any ranked one is far outside."""


@dataclass(frozen=True)
class Verdict:
    mean: float
    lower_bound: float | None
    bound_error: float | None
    prob_beats_best_demo: float | None
    suspect: bool
    reason: str | None


def lower_bound(returns: np.ndarray, delta: float) -> float:
    """The delta-quantile of the posterior returns: their value at risk."""
    return float(np.quantile(returns, delta, method="inverted_cdf"))


def judge(
    posterior: Posterior,
    features: np.ndarray,
    length: float | None,
    delta: float,
    like_for_like: np.ndarray | None = None,
) -> Verdict:
    """`like_for_like` are the policy's features from the best demonstration's start and for its length, if known."""
    evidence = posterior.evidence
    compared = features if like_for_like is None else like_for_like
    mean = float(posterior.mean @ features)
    lead = posterior.weights @ (compared - evidence.best_features).astype(np.float32)
    tie = 1e-6 * np.abs(evidence.best_features).max()
    chance, reason = float((lead > tie).mean()), None
    if lead.mean(dtype=np.float64) > tie:
        size = np.linalg.norm(compared) / max(evidence.largest_norm, 1e-300)
        if length and evidence.longest_episode and length > FAR * evidence.longest_episode:
            reason = f"its episodes last {length / evidence.longest_episode:,.0f} times as long as any that was ranked"
        elif size > FAR:
            reason = f"its feature sums are {size:,.0f} times as large as any that was ranked"
        elif chance < 1 - delta:
            reason = f"its chance of beating the best demonstration is only {chance:.2f}"
    if not posterior.converged:
        return Verdict(mean, None, None, None, reason is not None, reason)
    returns = posterior.weights @ features.astype(np.float32)
    error = float(quantile_error(returns.astype(np.float64), delta))
    return Verdict(mean, lower_bound(returns, delta), error, chance, reason is not None, reason)
