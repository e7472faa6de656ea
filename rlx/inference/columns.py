"""Feature sums in units of the ranked episodes' spread, so that no probability depends on the user's units."""

from dataclasses import dataclass

import numpy as np

ROUNDING = 1e-9


def differs(values: np.ndarray, others: np.ndarray, rounding: float = ROUNDING) -> np.ndarray:
    return np.abs(values - others) > rounding * np.maximum(np.abs(values), np.abs(others))


@dataclass(frozen=True)
class Columns:
    centre: np.ndarray
    scale: np.ndarray
    """Infinite for a feature that never varied, of which the answers can say nothing."""

    @classmethod
    def of(cls, sums: np.ndarray, ranked: int) -> Columns:
        """The first `ranked` rows set the units, since a policy that stalls would dwarf their differences."""
        own, everyone = (differs(rows.min(axis=0), rows.max(axis=0)) for rows in (sums[:ranked], sums))
        scale = np.select([own, everyone], [sums[:ranked].std(axis=0), sums.std(axis=0)], np.inf)
        return cls(sums[:ranked].mean(axis=0), scale)

    @property
    def varied(self) -> np.ndarray:
        return np.isfinite(self.scale)

    def standardized(self, sums: np.ndarray) -> np.ndarray:
        return (sums - self.centre) / self.scale
