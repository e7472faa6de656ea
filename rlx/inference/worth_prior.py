"""The prior over worths, u = offset + w . Phi + residual, with the offset and the weights summed out.

Every weight has a small share of a common variance. Besides, each of a few terms may pick one feature and give it a
large one, as in the sum of single effects of Wang et al. (2020). All variances are multiples of the residual's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

TERMS, TERM_CHANCE = 6, 0.4
NOTCH = 2**0.25
"""Scales that are further apart split the posterior into modes, since many weights fix their own spread closely."""
COMMON_SCALES, TERM_SCALES = NOTCH ** np.arange(-6, 19), NOTCH ** np.arange(-2, 19)
"""In SDs of the residual, from 0.35 and from 0.7 to 23. Each is as likely as the others."""
FAR = 100
"""In SDs of the ranked episodes' sums."""


@dataclass(frozen=True)
class Structure:
    """For each chain, what the prior variances of the weights are."""

    common: np.ndarray
    """An index into COMMON_SCALES."""
    features: np.ndarray
    """[chain, term]. The number of features stands for none."""
    scales: np.ndarray
    """[chain, term]"""


@dataclass(frozen=True)
class Precision:
    """For each chain, diag(`diagonal`) - `factor`^T `factor`."""

    diagonal: np.ndarray
    factor: np.ndarray
    log_determinant: np.ndarray

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        return self.diagonal * values - np.vecmat(np.matvec(self.factor, values), self.factor)

    def log_density(self, contrasts: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Given the residual's SD."""
        squares = np.vecdot(contrasts, self @ contrasts) / sd**2
        return (self.log_determinant - squares) / 2 - contrasts.shape[1] * np.log(sd)

    def over_square(self, sd: np.ndarray, dtype: type = float) -> Precision:
        """Of contrasts whose residual has this SD. The determinant stays as it was."""
        diagonal = self.diagonal / sd[:, None] ** 2
        factor: np.ndarray = self.factor.astype(dtype)
        factor /= sd[:, None, None].astype(dtype)
        return Precision(diagonal.astype(dtype), factor, self.log_determinant)


def accepts(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Metropolis test. A NaN fails it."""
    return -rng.standard_exponential(len(log_ratio)) < log_ratio


def notches(count: int, rng: np.random.Generator) -> np.ndarray:
    """Proposed changes of scale. They are as often up as down, and mostly small."""
    return rng.choice([-1, 1], count) * np.ceil(8 ** rng.uniform(-0.5, 1, count)).astype(int)


def choose(log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An index along each row."""
    cumulative = np.exp(log_odds - log_odds.max(axis=1, keepdims=True)).cumsum(axis=1)
    return (cumulative[:, :-1] < cumulative[:, -1:] * rng.random((len(cumulative), 1))).sum(axis=1)


class WorthPrior:
    """It works in contrasts[chain, n - 1] of the n worths, along axes on which all but the few terms is diagonal."""

    def __init__(self, standardized: np.ndarray, shares: np.ndarray) -> None:
        """`shares` sum to 1. Each is a feature's part of the common variance, and its chance of being picked."""
        from scipy.linalg import helmert

        centring = helmert(len(standardized))
        contrasted = centring @ standardized
        spectrum, axes = np.linalg.eigh(contrasted * shares @ contrasted.T)
        self.far = np.flatnonzero(np.abs(standardized).max(axis=1, initial=0) >= FAR).tolist()
        # Products with the axes are most of the work, but a policy far from the episodes would round their worths away.
        self.dtype = np.float64 if self.far else np.float32
        self.axes, self.shares, self.size = (axes.T @ centring).astype(self.dtype), shares, len(spectrum)
        self.columns = np.vstack([contrasted.T @ axes, np.zeros(self.size)])
        self.chances = np.append(TERM_CHANCE * shares, 1 - TERM_CHANCE * shares.sum())
        self.log_chances = np.log(self.chances).astype(np.float32)
        self.diagonals = 1 / (1 + COMMON_SCALES[:, None] ** 2 * spectrum.clip(0))
        self.norms, self.log_determinants = self.diagonals @ self.columns.T**2, np.log(self.diagonals).sum(axis=1)

    def sample(self, rng: np.random.Generator, chains: int) -> Structure:
        features = rng.choice(len(self.chances), (chains, TERMS), p=self.chances)
        return Structure(
            rng.integers(len(COMMON_SCALES), size=chains), features, rng.choice(TERM_SCALES, features.shape)
        )

    def precision(self, structure: Structure, terms: np.ndarray | slice = slice(None)) -> Precision:
        """By Woodbury's identity."""
        diagonal, scales = self.diagonals[structure.common], structure.scales[:, terms]
        loadings = self.columns[structure.features[:, terms]]
        weighted = loadings * diagonal[:, None]
        root = np.linalg.cholesky(weighted @ loadings.mT + np.eye(scales.shape[1]) / scales[:, None] ** 2)
        growth = 2 * np.log(root.diagonal(axis1=1, axis2=2) * scales).sum(axis=1)
        return Precision(diagonal, np.linalg.inv(root) @ weighted, self.log_determinants[structure.common] - growth)

    def _log_evidence(self, precision: Precision, contrasts: np.ndarray) -> np.ndarray:
        """Of the contrasts' direction, since their size is that of the residual, which is summed out too."""
        return (precision.log_determinant - self.size * np.log(np.vecdot(contrasts, precision @ contrasts))) / 2

    def move_common(
        self, structure: Structure, contrasts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Structure, Precision]:
        """Metropolis, to a neighbouring scale."""
        common = (structure.common + notches(len(contrasts), rng)) % len(COMMON_SCALES)
        old, new = self.precision(structure), self.precision(replace(structure, common=common))
        moved = accepts(self._log_evidence(new, contrasts) - self._log_evidence(old, contrasts), rng)
        for kept, offered in zip(vars(old).values(), vars(new).values(), strict=True):
            kept[moved] = offered[moved]
        return replace(structure, common=np.where(moved, common, structure.common)), old

    def residuals(
        self,
        structure: Structure,
        precision: Precision,
        contrasts: np.ndarray,
        sd: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """A draw of the part of the contrasts that the features do not explain."""
        own, common = rng.standard_normal((2, *contrasts.shape)) * sd[:, None]
        sizes = structure.scales * rng.standard_normal(structure.scales.shape) * sd[:, None]
        explained = common * np.sqrt(1 / precision.diagonal - 1) + np.vecmat(sizes, self.columns[structure.features])
        return own + precision @ (contrasts - explained - own)

    def raised(self, structure: Structure, times: np.ndarray) -> tuple[Structure, np.ndarray]:
        """With every scale in use raised by so many notches, and whether the prior allows that."""
        common = structure.common + times
        scales = structure.scales * NOTCH ** (times[:, None] * (structure.features < len(self.shares)))
        within = ((scales > TERM_SCALES[0] / NOTCH**0.5) & (scales < TERM_SCALES[-1] * NOTCH**0.5)).all(axis=1)
        return Structure(common, structure.features, scales), within & (common >= 0) & (common < len(COMMON_SCALES))

    def move_term(self, structure: Structure, term: int, contrasts: np.ndarray, rng: np.random.Generator) -> Structure:
        """Gibbs: the term's feature among all of them at once, and then its scale."""
        others = self.precision(structure, np.arange(TERMS) != term)
        left = others @ contrasts
        stacked = np.concatenate([left[:, None], others.factor], axis=1)
        products = (stacked.reshape(-1, self.size) @ self.columns.T).reshape(len(contrasts), TERMS, -1)
        fits = products[:, 0] ** 2 / np.vecdot(left, contrasts)[:, None]
        norms = self.norms[structure.common] - np.einsum("ctf,ctf->cf", products[:, 1:], products[:, 1:])
        return self._pick(structure, term, fits, norms, lambda share: -self.size * np.log((1 - share).clip(1e-7)), rng)

    def move_terms(self, structure: Structure, weights: np.ndarray, rng: np.random.Generator) -> Structure:
        """The same for every term, given weights in SDs of the residual. It is cheap, and mixes if they are sure."""
        squares = np.pad(weights**2, [(0, 0), (0, 1)])
        for term in range(TERMS):
            variances = self._variances(structure, np.arange(TERMS) != term)
            variances[:, np.append(self.shares, 0) == 0] = np.inf
            structure = self._pick(structure, term, squares / variances**2, 1 / variances, np.positive, rng)
        return structure

    def _pick(
        self,
        structure: Structure,
        term: int,
        fits: np.ndarray,
        norms: np.ndarray,
        reward: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> Structure:
        """`reward` is twice the log likelihood that is gained by explaining so much of the sum of squares."""

        def log_gain(fit: np.ndarray, norm: np.ndarray, scale: np.ndarray) -> np.ndarray:
            variance = (scale**2).astype(np.float32)
            growth = 1 + variance * norm
            return (reward(variance * fit / growth) - np.log(growth)) / 2

        features, scales, chains = structure.features.copy(), structure.scales.copy(), np.arange(len(fits))
        fits, norms = fits.astype(np.float32), norms.astype(np.float32)
        features[:, term] = picked = choose(self.log_chances + log_gain(fits, norms, scales[:, [term]]), rng)
        gains = log_gain(fits[chains, picked, None], norms[chains, picked, None], TERM_SCALES)
        scales[:, term] = TERM_SCALES[choose(gains, rng)]
        return Structure(structure.common, features, scales)

    def _variances(self, structure: Structure, terms: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Of the weights, and last of one that stands for no feature."""
        variances = COMMON_SCALES[structure.common, None] ** 2 * np.append(self.shares, 0)
        chains = np.arange(len(variances))[:, None]
        np.add.at(variances, (chains, structure.features[:, terms]), structure.scales[:, terms] ** 2)
        return variances

    def weights(
        self,
        structure: Structure,
        precision: Precision,
        contrasts: np.ndarray,
        residual: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Exact draws given the rest: one from the prior, corrected by what it leaves of the contrasts."""
        variances = self._variances(structure)
        drawn = residual[:, None] * np.sqrt(variances) * rng.standard_normal(variances.shape)
        missed = contrasts - drawn @ self.columns - residual[:, None] * rng.standard_normal(contrasts.shape)
        return (drawn + variances * ((precision @ missed) @ self.columns.T))[:, :-1]
