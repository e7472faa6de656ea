"""An inference problem: what is compared, and what is known of it."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from rlx.inference.posterior import Evidence


@dataclass(frozen=True)
class Problem:
    sums: np.ndarray
    """The demonstrations' feature sums, then those of the policies that preferences name."""
    names: list[str]
    lengths: np.ndarray | None
    demonstrations: int
    description: str
    pairs: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    own_pairs: int = 0
    """How many of the first pairs are the run's own ranking, which a preferences file adds to."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.pairs.astype(np.int64).tobytes() + self.sums.tobytes()).hexdigest()

    def given_preferences(self) -> list[tuple[str, str]]:
        """The rows of a preferences file that poses this problem."""
        return [(self.names[better], self.names[worse]) for better, worse in self.pairs[self.own_pairs :]]

    def evidence(self, returns: np.ndarray) -> Evidence:
        """`returns` are the posterior means of the rows."""
        best = int(np.argmax(returns[: self.demonstrations]))
        longest = 0 if self.lengths is None else self.lengths.max()
        return Evidence(best, self.sums[best], np.linalg.norm(self.sums, axis=1).max(), longest)
