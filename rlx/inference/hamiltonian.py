"""Hamiltonian moves for many chains at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rlx.inference.model import Chains, Model

FARTHEST = 1e6


@dataclass(frozen=True)
class Kernel:
    """Leapfrog steps in coordinates that `factor` whitens."""

    factor: np.ndarray
    """Lower triangular, so that a constraint on the first coordinate stays square to the first axis."""
    step_size: float
    steps: int
    temperature: float = 1.0
    fold: np.ndarray | None = None
    """The normal of a plane between two mirror-image modes. Chains behind it use the mirror image of `factor`."""

    def trajectory(
        self, model: Model, start: np.ndarray, momentum: np.ndarray, sizes: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """After each step: position, the momentum half a kick earlier, and that half kick. `sizes` is per chain."""
        z, factor, turn = start, self.factor, folding(self.fold, start)
        momentum = momentum + sizes / 2 * (turn(model.gradient(z, self.temperature)) @ factor)
        while True:
            z = z + turn((sizes * momentum) @ factor.T)
            if model.constrained and self.fold is None and (z[:, 0] < 0).any():
                depth = np.minimum(z[:, :1], 0)
                z -= 2 * depth * (factor[:, 0] / factor[0, 0])
                momentum[depth[:, 0] < 0, 0] *= -1
            kick = sizes * (turn(model.gradient(z, self.temperature)) @ factor)
            yield z, momentum, kick
            momentum = momentum + kick

    def propose(
        self, model: Model, chains: Chains, sizes: np.ndarray, lengths: list[int], rng: np.random.Generator
    ) -> Iterator[tuple[Chains, np.ndarray]]:
        """Along one trajectory, the proposal and its log acceptance ratio after each of the ascending `lengths`."""
        start = rng.standard_normal(chains.z.shape)
        path = self.trajectory(model, chains.z, start, sizes[:, None])
        for length, (z, momentum, kick) in zip(range(1, lengths[-1] + 1), path, strict=False):
            if length in lengths:
                end = momentum + kick / 2
                diverged = ~(np.abs(z).max(axis=1) < FARTHEST)
                if self.fold is not None:
                    diverged |= (z @ self.fold < 0) != (chains.z @ self.fold < 0)
                proposal = Chains.at(model, np.where(diverged[:, None], chains.z, z))
                gain = (
                    chains.log_ratio(proposal, self.temperature) + (np.vecdot(start, start) - np.vecdot(end, end)) / 2
                )
                yield proposal, np.where(diverged | np.isnan(gain), -np.inf, gain)

    def move(self, model: Model, chains: Chains, rng: np.random.Generator) -> tuple[Chains, float]:
        """One transition, and its mean acceptance probability."""
        ((proposal, log_ratio),) = self.propose(
            model, chains, self.step_size * jitter(rng, len(chains.z)), [self.steps], rng
        )
        return chains.accept(proposal, log_ratio, rng), float(acceptance(log_ratio).mean())


def folding(normal: np.ndarray | None, z: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The map that reflects a vector for each chain that is behind the plane."""
    if normal is None:
        return lambda vectors: vectors
    behind = 2.0 * (z @ normal < 0)
    return lambda vectors: vectors - np.outer(behind * (vectors @ normal), normal)


def jitter(rng: np.random.Generator, count: int) -> np.ndarray:
    """Varied step sizes break up periodic orbits, and a few small ones free chains from the tightest corners."""
    return np.where(rng.random(count) < 0.1, 0.3, 1) * rng.uniform(0.7, 1.3, count)


def acceptance(log_ratio: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(log_ratio, 0))


def mirror(model: Model, chains: Chains, normal: np.ndarray, temperature: float, rng: np.random.Generator) -> Chains:
    """Propose each chain's reflection, half of the time.

    When preferences fix every direction but one, the sphere leaves two modes, mirror images along that one.
    """
    proposal = Chains.at(model, chains.z - 2 * np.outer(chains.z @ normal, normal))
    tried = rng.random(len(chains.z)) < 0.5
    return chains.accept(proposal, np.where(tried, chains.log_ratio(proposal, temperature), -np.inf), rng)


def whitening(z: np.ndarray, gradients: np.ndarray | None) -> np.ndarray:
    """A Cholesky factor of the population's covariance.

    Given gradients, it is the geometric mean of that covariance and the inverse of theirs, which for a Gaussian
    is exact from barely more points than dimensions.
    """
    size = z.shape[1]
    covariance = np.cov(z.T).reshape(size, size)
    covariance += 1e-9 * np.diag(covariance.diagonal()) + 1e-24 * np.eye(size)
    factor = np.linalg.cholesky(covariance)
    if gradients is None:
        return factor
    stiffness, axes = np.linalg.eigh(np.cov((gradients @ factor).T).reshape(size, size))
    scaled = factor @ axes / np.maximum(stiffness, 0.05) ** 0.25
    triangle = np.linalg.qr(scaled.T).R.T
    return triangle * np.sign(triangle.diagonal())
