"""Priors over reward weights. Each is written over free coordinates z, so that samplers meet no constraint.

Arrays are [chain, coordinate]. Densities are unnormalised. With `jacobian=False` they are over the weights
themselves, which is what a MAP estimate maximises.
"""

from dataclasses import dataclass

import numpy as np

SHELL_DIMENSIONS = 24


def log_sigmoid(values: np.ndarray) -> np.ndarray:
    return np.minimum(values, 0) - np.log1p(np.exp(-np.abs(values)))


def _norms(z: np.ndarray, order: int = 2) -> np.ndarray:
    return (np.sqrt(np.vecdot(z, z)) if order == 2 else np.abs(z).sum(axis=-1))[..., None]


@dataclass(frozen=True)
class Prior:
    """As it stands, independent Gaussians with SD `scale`."""

    size: int
    scale: float = 1.0

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.standard_normal((count, self.size))

    def weights(self, z: np.ndarray) -> np.ndarray:
        return self.scale * z

    def log_density(self, z: np.ndarray, jacobian: bool = True) -> np.ndarray:
        return -np.vecdot(z, z) / 2

    def gradient(self, z: np.ndarray, weight_gradient: np.ndarray, jacobian: bool = True) -> np.ndarray:
        """The gradient of the log posterior, given the log likelihood's with respect to the weights."""
        return self.scale * weight_gradient - z

    def project(self, z: np.ndarray) -> np.ndarray:
        """Where a random walk's proposal lands."""
        return z


class Laplace(Prior):
    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.laplace(size=(count, self.size))

    def log_density(self, z: np.ndarray, jacobian: bool = True) -> np.ndarray:
        return -np.abs(z).sum(axis=-1)

    def gradient(self, z: np.ndarray, weight_gradient: np.ndarray, jacobian: bool = True) -> np.ndarray:
        return self.scale * weight_gradient - np.sign(z)


@dataclass(frozen=True)
class Beta(Prior):
    """Beta(shape, shape) on [-scale, scale], with w = scale * tanh(z). Shape 1 is the bounded uniform."""

    shape: float = 0.5

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.log(np.divide(*rng.gamma(self.shape, size=(2, count, self.size)))) / 2

    def weights(self, z: np.ndarray) -> np.ndarray:
        return self.scale * np.tanh(z)

    def log_density(self, z: np.ndarray, jacobian: bool = True) -> np.ndarray:
        return (self.shape - 1 + jacobian) * (log_sigmoid(2 * z) + log_sigmoid(-2 * z)).sum(axis=-1)

    def gradient(self, z: np.ndarray, weight_gradient: np.ndarray, jacobian: bool = True) -> np.ndarray:
        unit = np.tanh(z)
        return self.scale * (1 - unit**2) * weight_gradient - 2 * (self.shape - 1 + jacobian) * unit


@dataclass(frozen=True)
class Sphere(Prior):
    """Uniform on the unit L2 or L1 sphere, with w = z / |z|.

    The length of z is free, so it gets the distribution that suits sampling: a Gaussian's in at least 24
    dimensions, a shell thin enough that a narrow posterior does not become a funnel.
    """

    order: int = 2
    hidden: int = 0
    """If not 0, the last coordinate is the length of this many more, which the likelihood cannot see."""

    @property
    def dimensions(self) -> int:
        return self.size + max(self.hidden - 1, 0)

    @property
    def _padding(self) -> int:
        return max(SHELL_DIMENSIONS - self.dimensions, 0)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        z = (rng.normal if self.order == 2 else rng.laplace)(size=(count, self.size))
        if self.hidden:
            z[:, -1] = np.sqrt(rng.chisquare(self.hidden, count))
        return self.project(z) * np.sqrt(rng.chisquare(self.dimensions + self._padding, (count, 1)))

    def weights(self, z: np.ndarray) -> np.ndarray:
        return z / _norms(z, self.order)

    def log_density(self, z: np.ndarray, jacobian: bool = True) -> np.ndarray:
        if not jacobian:
            return np.zeros(len(z))
        squared = np.vecdot(z, z)
        density = (self._padding * np.log(squared) - squared) / 2
        if self.order == 1:
            density += self.size * np.log(np.sqrt(squared) / np.abs(z).sum(axis=-1))
        if self.hidden:
            length: np.ndarray = np.abs(z[:, -1])
            density += (self.hidden - 1) * np.log(length)
        return density

    def gradient(self, z: np.ndarray, weight_gradient: np.ndarray, jacobian: bool = True) -> np.ndarray:
        squared, along = np.vecdot(z, z)[:, None], np.vecdot(weight_gradient, z)[:, None]
        norm, outward = (np.sqrt(squared), z / np.sqrt(squared)) if self.order == 2 else (_norms(z, 1), np.sign(z))
        total = (weight_gradient - outward * (along / norm)) / norm
        if not jacobian:
            return total
        total += z * (self._padding / squared - 1)
        if self.order == 1:
            total += self.size * (z / squared - outward / norm)
        if self.hidden:
            total[:, -1] += (self.hidden - 1) / z[:, -1]
        return total

    def project(self, z: np.ndarray) -> np.ndarray:
        return z / _norms(z)


def make_prior(name: str, size: int, scale: float) -> Prior:
    return {
        "l2": Sphere(size),
        "l1": Sphere(size, order=1),
        "uniform": Beta(size, scale, shape=1.0),
        "beta": Beta(size, scale, shape=0.5),
        "gaussian": Prior(size, scale),
        "laplace": Laplace(size, scale),
    }[name]
