"""Convergence diagnostics and Monte Carlo errors, as ArviZ computes them. Draws are [chain, draw, quantity]."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

STUCK_RHAT = 99.0


@cache
def arviz() -> Any:
    """Imported on first use, since that takes a second."""
    from arviz_stats.base import array_stats

    return array_stats


@dataclass(frozen=True)
class Diagnostics:
    ess_min: float
    rhat_max: float

    def meets(self, ess: float, rhat: float) -> bool:
        return self.ess_min >= ess and self.rhat_max < rhat

    def worst(self, other: Diagnostics) -> Diagnostics:
        return Diagnostics(min(self.ess_min, other.ess_min), max(self.rhat_max, other.rhat_max))


@lru_cache(maxsize=1)
def _normal_scores(count: int) -> np.ndarray:
    """Blom's, at each whole and half rank."""
    from scipy.special import ndtri

    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _rank_normalised(values: np.ndarray) -> np.ndarray:
    """ArviZ's own is most of its cost, and it repeats it for each diagnostic. Ties share their mean rank."""
    order = values.argsort(axis=None)
    edges = np.flatnonzero(np.diff(values.ravel()[order], prepend=np.nan, append=np.nan))
    scores = np.empty(values.size)
    scores[order] = np.repeat(_normal_scores(values.size)[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores.reshape(values.shape)


def _ess_and_rhat(draws: np.ndarray) -> tuple[float, float]:
    half = draws.shape[1] // 2
    if half < 2:
        return 0.0, STUCK_RHAT
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    bulk, tails = _rank_normalised(split), _rank_normalised(np.abs(split - np.median(split)))
    with np.errstate(all="ignore"):
        rhats = arviz().rhat(np.stack([bulk, tails]), method="identity")
        return arviz().ess(bulk, method="identity"), max(rhats)


def diagnose(draws: np.ndarray, threads: int = 1) -> Diagnostics:
    """The least bulk ESS and the largest rank-normalised split R-hat (Vehtari et al., 2021)."""
    quantities = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    quantities = quantities[np.ptp(quantities, axis=(1, 2)) > 0]
    if not len(quantities):
        return Diagnostics(float(draws.shape[0] * draws.shape[1]), 1.0)
    with ThreadPoolExecutor(threads) as pool:
        ess, rhat = np.transpose(list(pool.map(_ess_and_rhat, quantities)))
    return Diagnostics(float(np.nan_to_num(ess).min()), float(np.fmin(rhat, STUCK_RHAT).max()))


def quantile_error(draws: np.ndarray, level: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(arviz().mcse(draws, method="quantile", prob=level, chain_axis=0, draw_axis=1))
