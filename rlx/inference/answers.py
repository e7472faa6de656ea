"""The likelihood of comparisons, from someone who blurs close calls and sometimes answers at random.

P(i is preferred to j) = lapse / 2 + (1 - lapse) * sigmoid((u_i - u_j) / noise), where u are the worths.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

NOISE_RANGE = (0.05, 3.0)
"""Its prior is uniform in the logarithm, in SDs of the ranked episodes' worths."""
LAPSE_SHAPE = 5
"""The lapse rate's prior is Beta(1, this)."""
NEIGHBOURS, DENSE_ENTRIES = 4, 2**15
BLOCK = 2048
"""Pairs that are worked on at a time, so that they stay in the cache."""
SATURATED, MARGIN = 8, 4
"""A gap of so many times the noise, and so many of its own SDs more, leaves an answer no slope."""


def chance_preferred(gaps: np.ndarray, noise: np.ndarray | float, lapse: np.ndarray | float) -> np.ndarray:
    return 0.5 + (1 - lapse) / 2 * np.tanh(gaps / (2 * noise))


def net_wins(pairs: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(pairs[:, 0], minlength=count) - np.bincount(pairs[:, 1], minlength=count)


def thinned(pairs: np.ndarray) -> np.ndarray:
    """Of a whole ranking, the pairs that are a few places apart, or a power of two. They imply the others."""
    if not len(pairs):
        return pairs
    levels, place = np.unique(net_wins(pairs, pairs.max() + 1), return_inverse=True)
    apart, count = place[pairs[:, 0]] - place[pairs[:, 1]], len(np.unique(pairs))
    if (apart <= 0).any() or len(pairs) < count * (count - 1) / 4 or len(levels) < count / 2:
        return pairs
    return pairs[(apart <= NEIGHBOURS) | (np.bitwise_count(apart) == 1)]


class Block:
    """Some of the distinct pairs."""

    def __init__(self, pairs: np.ndarray, counts: np.ndarray, items: int) -> None:
        from scipy import sparse

        signs, starts = np.tile(np.float32([1, -1]), len(pairs)), 2 * np.arange(len(pairs) + 1)
        self.incidence = sparse.csr_array((signs, pairs.ravel(), starts), (len(pairs), items))
        self.better, self.worse = np.ascontiguousarray(pairs.T)
        self.counts, self.from_gaps = counts, (self.incidence.T * counts).tocsr()
        self.to_gaps = self.incidence.toarray() if len(pairs) * items <= DENSE_ENTRIES else None
        if self.to_gaps is not None:
            self.from_gaps = self.from_gaps.toarray()

    def gaps(self, worths: np.ndarray) -> np.ndarray:
        if self.to_gaps is not None:
            return self.to_gaps @ worths
        gaps = worths.take(self.better, axis=0)
        gaps -= worths.take(self.worse, axis=0)
        return gaps


class Answers:
    """Worths are [item, chain], and the noise and the lapse rate [chain]."""

    def __init__(self, pairs: np.ndarray, items: int, far: Sequence[int] = ()) -> None:
        """Each row of `pairs` is (better, worse). Repeats count as often as they stand."""
        codes, counts = np.unique(pairs @ [items, 1], return_counts=True)
        self.pairs, self.counts = np.column_stack(np.divmod(codes, items)), counts.astype(np.float32)
        self.items = items
        self.blocks = self._blocks(np.arange(len(codes)))
        one_sided = [item for item in far if not (self.pairs == item).any(axis=0).all()]
        self.cliffs = np.isin(self.pairs, one_sided).any(axis=1)
        """The pairs of a `far` item that only wins or only loses. Its worth is so unsure that they have no slope to
        follow, and a trajectory that crosses one is refused however short its steps."""
        self.steer_by(np.arange(len(codes)))

    def over_a_cliff(self, worths: np.ndarray) -> np.ndarray:
        better, worse = self.pairs[self.cliffs].T
        return (worths[better] < worths[worse]).any(axis=0)

    def _blocks(self, rows: np.ndarray) -> list[Block]:
        parts = np.array_split(rows, len(rows) // BLOCK + 1)
        return [Block(self.pairs[each], self.counts[each], self.items) for each in parts]

    def steer_by(self, rows: np.ndarray) -> None:
        """Only these pairs count in the gradient, which shapes proposals and never judges them."""
        rows = rows[~self.cliffs[rows]]
        self.steering = self.blocks if len(rows) == len(self.pairs) else self._blocks(rows)

    def log_likelihood(self, worths: np.ndarray, noise: np.ndarray, lapse: np.ndarray) -> np.ndarray:
        """`chance_preferred` would round the least chances to 0."""
        scaled, total = np.ascontiguousarray(worths / -noise, np.float32), np.zeros(len(noise))
        sure, random = (1 - lapse).astype(np.float32), (lapse / 2).astype(np.float32)
        for block in self.blocks:
            values = block.gaps(scaled)
            np.exp(values, out=values)
            values += 1
            np.divide(sure, values, out=values)
            values += random
            total += block.counts @ np.log(values, out=values)
        return total

    def _slopes(
        self, blocks: list[Block], worths: np.ndarray, noise: np.ndarray, lapse: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Of each answer's log likelihood, by its gap over twice the noise."""
        scaled = np.ascontiguousarray(worths / (2 * noise).astype(np.float32), np.float32)
        floor = (1e-6 + 1 / (1 - lapse)).astype(np.float32)
        for block in blocks:
            tanh = block.gaps(scaled)
            np.tanh(tanh, out=tanh)
            slopes = np.square(tanh)
            np.subtract(1, slopes, out=slopes)
            tanh += floor
            slopes /= tanh
            yield slopes

    def gradient(self, worths: np.ndarray, noise: np.ndarray, lapse: np.ndarray) -> np.ndarray:
        slopes = self._slopes(self.steering, worths, noise, lapse)
        total: Any = sum(block.from_gaps @ each for block, each in zip(self.steering, slopes, strict=True))
        return total / (2 * noise).astype(np.float32)

    def stiffness(self, worths: np.ndarray, noise: np.ndarray, lapse: np.ndarray, power: int) -> Any:
        """The information in the answers times that power of the noise, as a sparse [item, item]."""
        weights = noise ** (power - 2) / (4 * len(noise))
        return sum(
            (block.incidence.T * (block.counts * (slopes**2 @ weights))) @ block.incidence
            for block, slopes in zip(self.blocks, self._slopes(self.blocks, worths, noise, lapse), strict=True)
        )

    def in_doubt(self, worths: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The pairs that have a slope for worths like these."""
        gaps = np.concatenate([block.gaps(worths / noise.astype(np.float32)) for block in self.blocks])
        return np.flatnonzero(np.abs(gaps.mean(axis=1)) < SATURATED + MARGIN * gaps.std(axis=1))
