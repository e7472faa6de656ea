"""Convergence diagnostics and Monte Carlo errors, as ArviZ computes them. Draws are [chain, draw, quantity]."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

STUCK_RHAT = 99.0
SUSPECTS = 16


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


def _rank_normalised(ordered: np.ndarray, order: np.ndarray) -> np.ndarray:
    """ArviZ's own is most of its cost, and it repeats it for each diagnostic. Ties share their mean rank."""
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    scores = np.empty(len(order))
    scores[order] = np.repeat(_normal_scores(len(order))[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores


def _rhat(chains: np.ndarray) -> float:
    """ArviZ's takes several times as long."""
    means, length = chains.mean(axis=1), chains.shape[1]
    within = (np.vecdot(chains, chains).mean() - length * np.mean(means**2)) / (length - 1)
    return float(np.sqrt(means.var(ddof=1) / within + (length - 1) / length))


def _ess_and_rhat(draws: np.ndarray) -> tuple[float, float]:
    half = draws.shape[1] // 2
    if half < 2:
        return 0.0, STUCK_RHAT
    split = np.concatenate([draws[:, :half], draws[:, -half:]]).ravel()
    order, middle = split.argsort(), len(split) // 2
    ordered = split[order]
    # These fall and then rise, and a stable sort merges two such runs in one pass.
    distances = np.abs(ordered - ordered[middle - 1 : middle + 1].mean())
    outwards = distances.argsort(kind="stable")
    bulk = _rank_normalised(ordered, order).reshape(-1, half)
    tails = _rank_normalised(distances[outwards], order[outwards]).reshape(-1, half)
    with np.errstate(all="ignore"):
        return arviz().ess(bulk, method="identity"), max(_rhat(bulk), _rhat(tails))


def diagnose(draws: np.ndarray, threads: int = 1) -> Diagnostics:
    """The least bulk ESS and the largest rank-normalised split R-hat (Vehtari et al., 2021)."""
    quantities = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    quantities = quantities[np.ptp(quantities, axis=(1, 2)) > 0]
    if not len(quantities):
        return Diagnostics(float(draws.shape[0] * draws.shape[1]), 1.0)
    with ThreadPoolExecutor(threads) as pool:
        ess, rhat = np.transpose(list(pool.map(_ess_and_rhat, quantities)))
    return Diagnostics(float(np.nan_to_num(ess).min()), float(np.fmin(rhat, STUCK_RHAT).max()))


def slowest_first(draws: np.ndarray) -> Iterator[np.ndarray]:
    """Of many quantities, the few that seem to mix worst, and then the others."""
    if draws.shape[2] <= 4 * SUSPECTS:
        yield draws
        return
    means = np.stack([part.mean(axis=1) for part in np.array_split(draws, 8, axis=1)])
    with np.errstate(all="ignore"):
        order = np.argsort(-means.var(axis=(0, 1)) / draws[:, ::4].var(axis=(0, 1)))
    yield from (draws.take(each, axis=2) for each in np.split(order, [SUSPECTS]))


def quantile_error(draws: np.ndarray, level: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(arviz().mcse(draws, method="quantile", prob=level, chain_axis=0, draw_axis=1))
