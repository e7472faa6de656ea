"""The prior over worths, u = offset + w . Phi + residual, with the offset and the weights summed out.

Every weight has a small share of a common variance. Besides, each of a few terms may pick one feature and give it a
large one, as in the sum of single effects of Wang et al. (2020). All variances are multiples of the residual's.
"""

from dataclasses import dataclass, replace

import numpy as np

TERMS, TERM_CHANCE = 6, 0.4
TERM_SCALES = np.array([1.0, 2, 4, 8, 16])
COMMON_SCALES = np.array([0.5, 1, 2, 4, 8, 16])
"""In SDs of the residual. Each is as likely as the others."""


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


def accepts(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Metropolis test. A NaN fails it."""
    return -rng.standard_exponential(len(log_ratio)) < log_ratio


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
        self.axes, self.shares, self.size = axes.T @ centring, shares, len(spectrum)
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
        """A term at a time, which for such small matrices is quicker than a batch of factorisations."""
        diagonal, log_determinant = self.diagonals[structure.common], self.log_determinants[structure.common]
        loadings = self.columns[structure.features[:, terms].T] * structure.scales[:, terms].T[..., None]
        factor = loadings * diagonal
        for index, row in enumerate(factor):
            growth = 1 + np.vecdot(row, loadings[index])
            row /= np.sqrt(growth)[:, None]
            factor[index + 1 :] -= np.vecdot(loadings[index + 1 :], row)[..., None] * row
            log_determinant = log_determinant - np.log(growth)
        return Precision(diagonal, np.ascontiguousarray(factor.swapaxes(0, 1)), log_determinant)

    def _log_evidence(self, precision: Precision, contrasts: np.ndarray) -> np.ndarray:
        """Of the contrasts' direction, since their size is that of the residual, which is summed out too."""
        return (precision.log_determinant - self.size * np.log(np.vecdot(contrasts, precision @ contrasts))) / 2

    def move_common(self, structure: Structure, contrasts: np.ndarray, rng: np.random.Generator) -> Structure:
        """Metropolis, to a neighbouring scale."""
        common = (structure.common + rng.choice([-2, -1, 1, 2], len(contrasts))) % len(COMMON_SCALES)
        structures = structure, replace(structure, common=common)
        old, new = (self._log_evidence(self.precision(each), contrasts) for each in structures)
        moved = accepts(new - old, rng)
        return replace(structure, common=np.where(moved, common, structure.common))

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

    def doubled(self, structure: Structure, times: np.ndarray) -> tuple[Structure, np.ndarray]:
        """With every scale in use doubled so many times, and whether the prior allows that."""
        common = structure.common + times
        scales = structure.scales * 2.0 ** (times[:, None] * (structure.features < len(self.shares)))
        within = (scales == scales.clip(*TERM_SCALES[[0, -1]])).all(axis=1)
        return Structure(common, structure.features, scales), within & (common >= 0) & (common < len(COMMON_SCALES))

    def move_term(self, structure: Structure, term: int, contrasts: np.ndarray, rng: np.random.Generator) -> Structure:
        """Gibbs: the term's feature among all of them at once, and then its scale."""
        others, chains = self.precision(structure, np.arange(TERMS) != term), np.arange(len(contrasts))
        left = others @ contrasts
        stacked = np.concatenate([left[:, None], others.factor], axis=1)
        products = (stacked.reshape(-1, self.size) @ self.columns.T).reshape(len(contrasts), TERMS, -1)
        fits = products[:, 0] ** 2 / np.vecdot(left, contrasts)[:, None]
        norms = self.norms[structure.common] - np.einsum("ctf,ctf->cf", products[:, 1:], products[:, 1:])

        def log_gain(fit: np.ndarray, norm: np.ndarray, scale: np.ndarray) -> np.ndarray:
            variance = (scale**2).astype(np.float32)
            growth = 1 + variance * norm
            return -(np.log(growth) + self.size * np.log((1 - variance * fit / growth).clip(1e-7))) / 2

        features, scales = structure.features.copy(), structure.scales.copy()
        fits, norms = fits.astype(np.float32), norms.astype(np.float32)
        features[:, term] = picked = choose(self.log_chances + log_gain(fits, norms, scales[:, [term]]), rng)
        gains = log_gain(fits[chains, picked, None], norms[chains, picked, None], TERM_SCALES)
        scales[:, term] = TERM_SCALES[choose(gains, rng)]
        return Structure(structure.common, features, scales)

    def weights(
        self,
        structure: Structure,
        precision: Precision,
        contrasts: np.ndarray,
        residual: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Exact draws given the rest: one from the prior, corrected by what it leaves of the contrasts."""
        variances = COMMON_SCALES[structure.common, None] ** 2 * np.append(self.shares, 0)
        np.add.at(variances, (np.arange(len(contrasts))[:, None], structure.features), structure.scales**2)
        drawn = residual[:, None] * np.sqrt(variances) * rng.standard_normal(variances.shape)
        missed = contrasts - drawn @ self.columns - residual[:, None] * rng.standard_normal(contrasts.shape)
        return (drawn + variances * ((precision @ missed) @ self.columns.T))[:, :-1]
