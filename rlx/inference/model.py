"""What a sampler sees: a prior and a likelihood over a batch of chains."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rlx.inference.priors import Prior


class Likelihood(Protocol):
    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """The exact log likelihood: [chains, features] -> [chains]."""

    def gradient(self, weights: np.ndarray, temperature: float) -> np.ndarray:
        """The gradient of `temperature` times that, or something cheaper that is close to it.

        It only steers proposals. The exact value accepts or rejects them, so an error here costs speed, never truth.
        """

    def adapt(self, weights: np.ndarray, temperature: float) -> None:
        """Prepare for weights like these. The same arguments always leave the same state."""


@dataclass(frozen=True)
class Model:
    prior: Prior
    likelihood: Likelihood
    constrained: bool = False
    """Whether the first coordinate must be at least 0."""
    basis: np.ndarray | None = None
    """Orthonormal rows that the coordinates refer to. If they span less than everything, a last one is the rest."""
    cheap: bool = False
    """Whether the arithmetic costs less than the calls to it, so that more chains come nearly free."""

    def sample_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        z = self.prior.sample(rng, count)
        if self.constrained:
            z[:, 0] = np.abs(z[:, 0])
        return z

    def log_prior(self, z: np.ndarray) -> np.ndarray:
        density = self.prior.log_density(z)
        return np.where(z[:, 0] < 0, -np.inf, density) if self.constrained else density

    def log_likelihood(self, z: np.ndarray) -> np.ndarray:
        return self.likelihood(self.prior.weights(z))

    def gradient(self, z: np.ndarray, temperature: float = 1.0, jacobian: bool = True) -> np.ndarray:
        return self.prior.gradient(z, self.likelihood.gradient(self.prior.weights(z), temperature), jacobian)

    def adapt(self, z: np.ndarray, temperature: float = 1.0) -> None:
        self.likelihood.adapt(self.prior.weights(z), temperature)

    def weights(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Weights on the original features. Directions that no coordinate tracks are drawn exactly."""
        weights = self.prior.weights(z)
        if self.basis is None:
            return weights
        tracked, features = self.basis.shape
        full = weights[..., :tracked] @ self.basis
        if tracked < features:
            rest = rng.standard_normal(full.shape)
            rest -= rest @ self.basis.T @ self.basis
            full += rest * (weights[..., -1] / np.sqrt(np.vecdot(rest, rest)))[..., None]
        return full


@dataclass(frozen=True)
class Chains:
    z: np.ndarray
    log_prior: np.ndarray
    log_likelihood: np.ndarray

    @classmethod
    def at(cls, model: Model, z: np.ndarray) -> Chains:
        return cls(z, model.log_prior(z), model.log_likelihood(z))

    def __getitem__(self, rows: np.ndarray) -> Chains:
        return Chains(self.z[rows], self.log_prior[rows], self.log_likelihood[rows])

    def log_ratio(self, proposal: Chains, temperature: float = 1.0) -> np.ndarray:
        return proposal.log_prior - self.log_prior + temperature * (proposal.log_likelihood - self.log_likelihood)

    def accept(self, proposal: Chains, log_ratio: np.ndarray, rng: np.random.Generator) -> Chains:
        """The Metropolis test. A NaN ratio fails it."""
        moved = -rng.standard_exponential(len(log_ratio)) < log_ratio
        return Chains(
            np.where(moved[:, None], proposal.z, self.z),
            np.where(moved, proposal.log_prior, self.log_prior),
            np.where(moved, proposal.log_likelihood, self.log_likelihood),
        )
