"""BROIL's objective (Brown, Niekum and Petrik, 2020), of a policy's feature sums.

It is mean_weight * the mean + (1 - mean_weight) * the CVaR at delta, over draws of the reward, of the policy's return
less the best demonstration's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.core.errors import RlxError
from rlx.inference.posterior import Posterior
from rlx.inference.worths import Worths

MOST_VALUES, FEWEST_DRAWS = 2**20, 2000
"""The draws are thinned until their weights hold so many values, but not to fewer draws than this."""


def tail_shares(leads: np.ndarray, delta: float) -> np.ndarray:
    """Each draw's share of the worst `delta` of them. The one on the edge takes what is left."""
    shares = np.empty(len(leads))
    shares[leads.argsort(kind="stable")] = np.diff(np.minimum(np.arange(len(leads) + 1) / (delta * len(leads)), 1))
    return shares


@dataclass(frozen=True)
class Risk:
    weights: np.ndarray
    """[draw, feature]"""
    baselines: np.ndarray
    """What each draw's return must exceed to beat the best demonstration."""
    mean_weight: float
    delta: float
    worths: Worths | None = None
    errors: np.ndarray | float = 0.0
    """Each draw's residual. It grows as a policy leaves the episodes that `worths` knows."""

    @classmethod
    def of(cls, posterior: Posterior, mean_weight: float, delta: float) -> Risk:
        chains, draws, size = posterior.weights.shape
        stride = max(1, chains * draws // max(MOST_VALUES // size, FEWEST_DRAWS))
        weights, worths = posterior.weights[:, ::stride].reshape(-1, size), posterior.worths
        if worths is None:
            return cls(weights, weights @ posterior.evidence.best_features, mean_weight, delta)
        best = (worths.items[..., posterior.evidence.best_demonstration] - worths.offset)[:, ::stride].ravel()
        errors = worths.residual[:, ::stride].ravel() * np.random.default_rng(0).standard_normal(len(weights))
        return cls(weights, best + weights @ worths.columns.centre - errors, mean_weight, delta, worths, errors)

    def leads(self, features: np.ndarray) -> np.ndarray:
        return self.weights @ features - self.baselines

    def gradient(self, features: np.ndarray) -> np.ndarray:
        """The weights of the reward that a policy with these feature sums should climb."""
        far, direction = self.worths.unfamiliarity(features) if self.worths else (0.0, 0.0)
        excess = max(far - 1, 0)
        growth = np.hypot(1, excess)
        tail = tail_shares(self.leads(features) + (growth - 1) * self.errors, self.delta)
        shares = self.mean_weight / len(tail) + (1 - self.mean_weight) * tail
        caution = (1 - self.mean_weight) * np.sum(tail * self.errors) * excess / growth
        return shares.astype(np.float32) @ self.weights + caution * direction

    def best_occupancy(self, features: np.ndarray, flow: Any, start: np.ndarray) -> np.ndarray:
        """The u >= 0 with flow @ u = start whose sums, u @ features, are best: a linear program.

        Only the draws in the tail bind, so it is solved with a few, adding those that fall short until none does.
        """
        from scipy import sparse
        from scipy.optimize import linprog

        # The solver's tolerances are absolute, so each feature, and the returns, are brought near 1.
        units = np.abs(features).max(axis=0) + 1e-300
        weights = self.weights * units
        scale = np.abs(weights).max() or 1
        weights, baselines = weights / scale, self.baselines / scale
        (pairs, size), count, guard = features.shape, len(weights), 1 - self.mean_weight
        equalities = sparse.block_array(
            [[flow, None], [sparse.csr_array((features / units).T), -sparse.eye_array(size)]]
        )
        batch = int(np.ceil(1.5 * self.delta * count))
        kept = np.argsort(-baselines)[:batch]
        while True:
            # The variables are u, the sums, the value at risk, and each kept draw's shortfall from that.
            gains = [np.zeros(pairs), self.mean_weight * weights.mean(axis=0), [guard]]
            gains.append(np.full(len(kept), -guard / (self.delta * count)))
            shortfalls = [-weights[kept], np.ones((len(kept), 1)), -sparse.eye_array(len(kept))]
            found = linprog(
                -np.concatenate(gains),
                sparse.hstack([sparse.csr_array((len(kept), pairs)), *shortfalls]),
                -baselines[kept],
                sparse.hstack([equalities, sparse.csr_array((equalities.shape[0], 1 + len(kept)))]),
                np.append(start, np.zeros(size)),
                [(0, None)] * pairs + [(None, None)] * (size + 1) + [(0, None)] * len(kept),
            )
            if not found.success:
                raise RlxError(f"the linear program failed: {found.message} Try reward_estimate=mean.")
            slack = weights @ found.x[pairs : pairs + size] - baselines - found.x[pairs + size]
            slack[kept] = 0
            if not guard or slack.min() > -1e-7:
                return found.x[:pairs].clip(0)
            kept = np.append(kept, slack.argsort()[: min(batch, np.sum(slack < 0))])
