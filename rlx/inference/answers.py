"""The likelihood of comparisons, from someone who blurs close calls and sometimes answers at random.

P(i is preferred to j) = lapse / 2 + (1 - lapse) * sigmoid((u_i - u_j) / noise), where u are the worths.
"""

import numpy as np

NOISE_RANGE = (0.05, 3.0)
"""Its prior is uniform in the logarithm, in SDs of the ranked episodes' worths."""
LAPSE_SHAPE = 5
"""The lapse rate's prior is Beta(1, this)."""
NEIGHBOURS, DENSE_ENTRIES = 4, 2**15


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


class Answers:
    """Worths are [item, chain], and the noise and the lapse rate [chain]."""

    def __init__(self, pairs: np.ndarray, items: int) -> None:
        """Each row of `pairs` is (better, worse). Repeats count as often as they stand."""
        from scipy import sparse

        codes, counts = np.unique(pairs @ [items, 1], return_counts=True)
        self.pairs, self.counts = np.column_stack(np.divmod(codes, items)), counts.astype(np.float32)
        signs, starts = np.tile(np.float32([1, -1]), len(codes)), 2 * np.arange(len(codes) + 1)
        self.incidence = sparse.csr_array((signs, self.pairs.ravel(), starts), (len(codes), items))
        small = len(codes) * items <= DENSE_ENTRIES
        self.to_gaps = self.incidence.toarray() if small else self.incidence
        self.from_gaps = self.to_gaps.T * self.counts if small else (self.incidence.T * self.counts).tocsr()

    def agreement(self, worths: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """[pair, chain]: each answer's chance, were there no lapses. `chance_preferred` would round it to 0."""
        return 1 / (1 + np.exp(np.minimum(self.to_gaps @ (worths / -noise).astype(np.float32), 60)))

    def log_likelihood(self, agreement: np.ndarray, lapse: np.ndarray) -> np.ndarray:
        lapse = lapse.astype(np.float32)
        return self.counts.astype(float) @ np.log(lapse / 2 + (1 - lapse) * agreement)

    def _slopes(self, worths: np.ndarray, noise: np.ndarray, lapse: np.ndarray) -> np.ndarray:
        """Of each answer's log likelihood, by its gap over twice the noise."""
        tanh = np.tanh(self.to_gaps @ (worths / (2 * noise)).astype(np.float32))
        return (1 - tanh * tanh) / (tanh + (1e-6 + 1 / (1 - lapse)).astype(np.float32))

    def gradient(self, worths: np.ndarray, noise: np.ndarray, lapse: np.ndarray) -> np.ndarray:
        return self.from_gaps @ self._slopes(worths, noise, lapse) / (2 * noise)

    def stiffness(self, worths: np.ndarray, noise: np.ndarray, lapse: np.ndarray) -> np.ndarray:
        """The information [item, item] in the answers times the noise, which is about the same at any noise."""
        each = self.counts * (self._slopes(worths, noise, lapse) ** 2 / (4 * noise)).mean(axis=1)
        return ((self.incidence.T * each) @ self.incidence).toarray()
