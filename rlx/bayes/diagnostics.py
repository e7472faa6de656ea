"""Convergence diagnostics and Monte Carlo errors, as ArviZ computes them. Draws are [chain, draw, quantity]."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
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

    def worst(self, other: "Diagnostics") -> "Diagnostics":
        return Diagnostics(min(self.ess_min, other.ess_min), max(self.rhat_max, other.rhat_max))


def diagnose(draws: np.ndarray, threads: int = 1) -> Diagnostics:
    """The least bulk ESS and the largest rank-normalised split R-hat (Vehtari et al., 2021)."""
    quantities = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    quantities = quantities[np.ptp(quantities, axis=(1, 2)) > 0]
    if not len(quantities):
        return Diagnostics(float(draws.shape[0] * draws.shape[1]), 1.0)
    statistics = arviz()

    def measure(share: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array([each(share, chain_axis=1, draw_axis=2) for each in (statistics.ess, statistics.rhat)])

    with ThreadPoolExecutor(threads) as pool:
        ess, rhat = np.hstack(list(pool.map(measure, np.array_split(quantities, min(threads, len(quantities))))))
    return Diagnostics(float(np.nan_to_num(ess).min()), float(np.fmin(rhat, STUCK_RHAT).max()))


def quantile_error(draws: np.ndarray, level: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(arviz().mcse(draws, method="quantile", prob=level, chain_axis=0, draw_axis=1))
