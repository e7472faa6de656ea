"""A sampled posterior over reward weights, and its file. Both Bayesian methods share it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.arrays import open_npz
from rlx.inference.model import Model
from rlx.inference.worths import Worths
from rlx.store.files import FORMAT_VERSION, atomic_write, check_format

MAP_CANDIDATES = 512
CURE = "Is it a whole posterior? Repeat `rlx mcmc` to sample it again."


@dataclass(frozen=True)
class Evidence:
    """What a posterior was learned from, as far as judging a policy needs it."""

    best_demonstration: int
    """The one with the highest posterior mean."""
    best_features: np.ndarray
    largest_norm: float
    longest_episode: float
    """Of all that was ranked; 0 if unknown."""


@dataclass(frozen=True)
class Posterior:
    weights: np.ndarray
    """[chain, draw, feature], as `arviz.from_dict` takes it."""
    mean: np.ndarray
    map: np.ndarray
    converged: bool
    """If not, the draws give no bound."""
    evidence: Evidence
    per_state: bool
    """Whether the weights are the rewards of a tabular MDP's states."""
    features_digest: str
    worths: Worths | None = None
    """For Bayesian REX's default model."""

    def save(self, path: Path) -> None:
        arrays = vars(self) | vars(self.evidence) | {"rlx_format": FORMAT_VERSION}
        if self.worths:
            arrays |= {field.name: getattr(self.worths, field.name) for field in fields(Worths)}
        del arrays["evidence"], arrays["worths"]
        with atomic_write(path) as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> Posterior:
        with open_npz(path, CURE) as archive:
            check_format(int(archive["rlx_format"]), path)
            values: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in archive.items()}
            values["evidence"] = Evidence(*(values[field.name] for field in fields(Evidence)))
            values["worths"] = Worths(*(values[field.name] for field in fields(Worths))) if "items" in values else None
            return cls(*(values[field.name] for field in fields(cls)))


def features_digest(path: Path) -> str:
    """Of the posterior in this file, without reading its draws."""
    with open_npz(path, CURE) as archive:
        check_format(int(archive["rlx_format"]), path)
        return str(archive["features_digest"])


def find_map(model: Model, draws: np.ndarray) -> np.ndarray:
    """The most probable weights, climbed to from the best draw: in many dimensions even that lies far from them."""
    from scipy.optimize import minimize

    def log_density(z: np.ndarray) -> np.ndarray:
        return model.log_likelihood(z) + model.prior.log_density(z, jacobian=False)

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        return -log_density(z[None])[0], -model.gradient(z[None], jacobian=False)[0]

    draws = draws.reshape(-1, draws.shape[-1])
    candidates = draws[:: max(1, len(draws) // MAP_CANDIDATES)]
    start = candidates[log_density(candidates).argmax()]
    bounds = [(0 if model.constrained and index == 0 else -1e3, 1e3) for index in range(len(start))]
    with np.errstate(all="ignore"):
        peak = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200})
    best = peak.x if peak.fun < objective(start)[0] else start
    return model.weights(best[None], np.random.default_rng(0))[0]
