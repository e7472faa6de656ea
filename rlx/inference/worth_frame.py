"""The directions in which the worths move: those along which their posterior is about independent."""

from dataclasses import dataclass

import numpy as np

from rlx.inference.worth_prior import Precision, Structure, WorthPrior

SLIGHT_COUPLING = 0.05
"""Of an axis with all the others: the sum of its squared partial correlations."""


@dataclass(frozen=True)
class Frame:
    """Vectors are [chain, axis] or [chain, direction]."""

    directions: np.ndarray | None
    """[axis, direction]. None where the prior's own axes will do, which saves half of the products."""
    curvatures: np.ndarray
    """The answers' information along each, times the noise to the `power`."""
    power: int
    diagonals: np.ndarray
    """The prior's precision along each, at each common scale and with no terms."""
    spreads: np.ndarray
    """The variance of the ranked worths along each."""

    @classmethod
    def fit(cls, prior: WorthPrior, precision: Precision, stiffness: np.ndarray, power: int, ranked: int) -> Frame:
        """To the chains' mean `precision` and the answers' `stiffness`, which must be in the same units."""
        from scipy.linalg import eigh

        factor, worths = precision.factor.reshape(-1, prior.size), prior.axes[:, :ranked].T
        mean = (np.diag(precision.diagonal.sum(axis=0)) - factor.T @ factor) / len(precision.diagonal)
        total = mean + stiffness
        if (1 / total.diagonal()) @ total**2 @ (1 / total.diagonal()) / prior.size - 1 < SLIGHT_COUPLING:
            return cls(None, stiffness.diagonal().copy(), power, prior.diagonals, worths.var(axis=0))
        curvatures, directions = eigh(stiffness, mean)
        directions = np.ascontiguousarray(directions, prior.dtype)
        return cls(
            directions,
            curvatures.clip(0).astype(prior.dtype),
            power,
            prior.diagonals @ directions**2,
            (worths @ directions).var(axis=0),
        )

    def displacement(self, velocity: np.ndarray) -> np.ndarray:
        return velocity if self.directions is None else velocity @ self.directions.T

    def along(self, forces: np.ndarray) -> np.ndarray:
        return forces if self.directions is None else forces @ self.directions

    def prior_curvatures(self, structure: Structure, precision: Precision) -> np.ndarray:
        """The diagonal of `precision` in this frame."""
        turned = precision.factor.astype(self.curvatures.dtype)
        if self.directions is not None:
            on = turned.any(axis=2)
            turned[on] = turned[on] @ self.directions
        return (self.diagonals[structure.common] - np.einsum("ctd,ctd->cd", turned, turned)).clip(0)
