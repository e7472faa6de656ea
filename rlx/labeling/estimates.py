"""Quick posteriors, for choosing questions and showing bounds between the answers."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from rlx.inference.answers import chance_preferred
from rlx.inference.bounds import Judge
from rlx.inference.posterior import Posterior
from rlx.inference.problem import Problem
from rlx.labeling.queries import DRAWS, most_informative
from rlx.store.feature_cache import Measured


@dataclass(frozen=True)
class Estimate:
    pairs: np.ndarray
    """The (better, worse) items that it rests on."""
    returns: np.ndarray
    """[item, draw]"""
    noise: np.ndarray
    lapse: np.ndarray
    rows: list[dict[str, Any]]
    converged: bool

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        problem: Problem,
        items: Sequence[Measured],
        pairs: np.ndarray,
        beta: float,
        delta: float,
    ) -> Estimate:
        count, worths = problem.demonstrations, posterior.worths
        judge = Judge(posterior, problem.sums[:count], delta)
        placed = [(item, row if row < count else None) for row, item in enumerate(items)]
        returns = np.array([judge.returns(*each)[0].ravel() for each in placed])
        rows = [{"name": item.name, "length_mean": item.length_mean} | vars(judge(item, row)) for item, row in placed]
        noise = worths.noise.ravel() if worths else np.full(returns.shape[1], 1 / beta)
        lapse = worths.lapse.ravel() if worths else np.zeros_like(noise)
        return cls(pairs, returns, noise, lapse, rows, posterior.converged)

    def best_question(
        self, pairs: np.ndarray, closed: Collection[tuple[int, int]], rng: np.random.Generator
    ) -> tuple[int, int] | None:
        """Given the `pairs` as they are now. Sampling lags behind the answers, so the newer ones reweight the draws."""
        asked = list(map(tuple, pairs.tolist()))
        newer = np.array([*(Counter(asked) - Counter(map(tuple, self.pairs.tolist()))).elements()], int).reshape(-1, 2)
        chances = chance_preferred(self.returns[newer[:, 0]] - self.returns[newer[:, 1]], self.noise, self.lapse)
        drawn = rng.choice(len(self.noise), DRAWS, p=softmax(np.log(chances + 1e-9, dtype=float).sum(axis=0)))
        suspects = np.array([row["suspect"] for row in self.rows])
        return most_informative(
            self.returns[:, drawn], self.noise[drawn], self.lapse[drawn], [*asked, *closed], suspects, rng
        )
