"""The Bradley-Terry posterior: P(i is better than j) = sigmoid(beta * w . (Phi_i - Phi_j))."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import numpy as np
from scipy import sparse

from rlx.inference.model import Model
from rlx.inference.priors import Sphere, log_sigmoid

FEWEST_HIDDEN = 8
"""Fewer unseen directions than this are cheaper to sample than to replace by their length."""
CHEAP_ENTRIES, DENSE_ENTRIES = 2**12, 2**16
GROUP = 64
BLOCK_VALUES = 2**17
"""Logits are computed for a group of chains at a time, in blocks of about this many that stay in the cache."""
SATURATED = 9.0
STEEPEST = 40.0
"""The most that one preference may push, in nats per posterior SD. A steeper one would wreck the trajectory."""


class Pairs:
    """The linear map from weights to each pair's logit, and back."""

    def __init__(self, features: np.ndarray, pairs: np.ndarray, block: int) -> None:
        self.rows = [slice(start, start + block) for start in range(0, len(pairs), block)]
        signs = np.tile(np.array([1, -1], features.dtype), len(pairs))
        incidence = sparse.csr_array((signs, pairs.ravel(), 2 * np.arange(len(pairs) + 1)), (len(pairs), len(features)))
        direct = len(pairs) * features.shape[1] <= DENSE_ENTRIES or features.shape[1] <= 16
        self.features = None if direct else features
        self.blocks = [incidence[rows] @ features if direct else incidence[rows] for rows in self.rows]
        self.transposed = [block.T for block in self.blocks]

    def logits(self, weights: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of [pair, chain]."""
        inputs = weights.T if self.features is None else self.features @ weights.T
        return ((rows, block @ inputs) for rows, block in zip(self.rows, self.blocks, strict=True))

    def pull_back(self, slopes: Iterable[np.ndarray]) -> np.ndarray:
        """From blocks of derivatives by the logits to a gradient [chain, feature]."""
        total = reduce(np.add, (back @ block for back, block in zip(self.transposed, slopes, strict=True)))
        return (total if self.features is None else self.features.T @ total).T


class RankingLikelihood:
    def __init__(self, features: np.ndarray, pairs: np.ndarray, beta: float) -> None:
        """Each row of `pairs` is (better, worse). Repeats count as often as they stand."""
        codes, counts = np.unique(pairs @ [len(features), 1], return_counts=True)
        self.pairs, self.counts = np.column_stack(np.divmod(codes, len(features))), counts.astype(float)
        self.features = beta * (features - features.mean(axis=0))
        self.exact = Pairs(self.features, self.pairs, BLOCK_VALUES // (2 * GROUP))
        self._steer_by(np.ones(len(counts), bool), np.ones(len(counts)))

    def _in_groups(self, function: Callable[[np.ndarray], np.ndarray], weights: np.ndarray) -> np.ndarray:
        if len(weights) <= GROUP or len(weights) * len(self.pairs) <= BLOCK_VALUES:
            return function(weights)
        return np.concatenate([function(weights[start : start + GROUP]) for start in range(0, len(weights), GROUP)])

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return self._in_groups(self._log_likelihood, weights)

    def _log_likelihood(self, weights: np.ndarray) -> np.ndarray:
        blocks = self.exact.logits(weights)
        return sum((self.counts[rows] @ log_sigmoid(logits) for rows, logits in blocks), np.zeros(len(weights)))

    def gradient(self, weights: np.ndarray, temperature: float) -> np.ndarray:
        if not self.steering.blocks:
            return np.zeros_like(weights)
        return temperature * self._in_groups(self._gradient, weights.astype(np.float32))

    def _gradient(self, weights: np.ndarray) -> np.ndarray:
        # The steering logits are halved, since 1 - tanh(x / 2) is NumPy's fastest way to twice sigmoid(-x).
        halves = self.steering.logits(weights)
        return self.steering.pull_back((1 - np.tanh(half)) * self.pushes[rows] for rows, half in halves)

    def adapt(self, weights: np.ndarray, temperature: float) -> None:
        """Leave out of the gradient the pairs that all of `weights` agree on, and soften the steepest."""
        lowest, spread = np.zeros((2, len(self.pairs)))
        for rows, logits in self.exact.logits(weights):
            lowest[rows], spread[rows] = logits.min(axis=1), logits.std(axis=1)
        steepness = temperature * self.counts * spread * np.minimum(spread, 1)
        self._steer_by(lowest < SATURATED + spread, STEEPEST / np.maximum(steepness, STEEPEST))

    def _steer_by(self, kept: np.ndarray, softening: np.ndarray) -> None:
        self.steering = Pairs((self.features / 2).astype(np.float32), self.pairs[kept], BLOCK_VALUES // GROUP)
        self.pushes = (self.counts * softening)[kept, None].astype(np.float32)


def ranking_model(
    features: np.ndarray, pairs: np.ndarray, beta: float, nonnegative: np.ndarray | None = None, collapse: bool = True
) -> Model:
    """Weights uniform on the unit sphere, or on the half where their product with `nonnegative` is at least 0.

    The likelihood sees only the weights' part in the span of the compared episodes. With `collapse`, the other
    directions are replaced by their length, so that 12 episodes make a problem of 13 dimensions, not 64.
    """
    size = features.shape[1]
    compared, pairs = np.unique(pairs, return_inverse=True)
    features = features[compared] - features[compared[:1]] if len(compared) else np.zeros((1, size))
    constrained = nonnegative is not None and bool(nonnegative.any())
    _, singular, directions = np.linalg.svd(features, full_matrices=False)
    spanning = directions[singular > 1e-12 * singular[0]]
    if nonnegative is not None and constrained:
        spanning = np.vstack([nonnegative, spanning])
    basis, triangle = np.linalg.qr(spanning.T, mode="complete")
    basis = basis.T * (np.sign(triangle[0, 0]) if constrained else 1)
    hidden = size - len(spanning)
    if collapse and hidden >= FEWEST_HIDDEN and len(spanning):
        basis = basis[: len(spanning)]
        rotated, prior = np.pad(features @ basis.T, [(0, 0), (0, 1)]), Sphere(len(basis) + 1, hidden=hidden)
    else:
        rotated, prior = features @ basis.T, Sphere(size)
    likelihood = RankingLikelihood(rotated, pairs.reshape(-1, 2), beta)
    return Model(prior, likelihood, constrained, basis, cheap=len(likelihood.pairs) * prior.size <= CHEAP_ENTRIES)
