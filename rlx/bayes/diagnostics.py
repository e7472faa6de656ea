"""Convergence diagnostics and Monte Carlo errors, as ArviZ computes them. Draws are [chain, draw, quantity]."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

AXES = {"chain_axis": 0, "draw_axis": 1}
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


def diagnose(draws: np.ndarray) -> Diagnostics:
    """The least bulk ESS and the largest rank-normalised split R-hat (Vehtari et al., 2021)."""
    varying = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
    if not varying.size:
        return Diagnostics(float(draws.shape[0] * draws.shape[1]), 1.0)
    with np.errstate(all="ignore"):
        ess, rhat = arviz().ess(varying, **AXES), arviz().rhat(varying, **AXES)
    return Diagnostics(float(np.nan_to_num(ess).min()), float(np.fmin(rhat, STUCK_RHAT).max()))


def quantile_error(draws: np.ndarray, level: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(arviz().mcse(draws, method="quantile", prob=level, **AXES))
