"""Warm-up with nothing to tune: temper a population from the prior to the posterior, then time the kernels."""

from dataclasses import replace

import numpy as np

from rlx.inference.hamiltonian import Kernel, acceptance, folding, jitter, mirror, whitening
from rlx.inference.model import Chains, Model

POINTS_PER_DIMENSION = 12
"""With fewer, the population's covariance is too noisy to use without its gradients."""
KEPT_SHARE = 0.5
MANY_DIMENSIONS = 24
LONG_STRIDE = 1.7
TARGET_ACCEPTANCE = 0.65
SOME_GAP, CLEAR_GAP = 1.8, 3.0
MOST_MOVES = 6
MOST_STEPS = 128
STEP_FACTORS = 2 ** np.linspace(-2.5, 1, 8)
DECISION_COST = 4
"""What accepting or rejecting costs, in leapfrog steps."""


def population_size(dimensions: int) -> int:
    return int(np.clip(2 * dimensions, 256, 8192))


def fit_kernel(model: Model, chains: Chains, kernel: Kernel) -> Kernel:
    model.adapt(chains.z, kernel.temperature)
    plenty = len(chains.z) >= POINTS_PER_DIMENSION * chains.z.shape[1]
    normal = widest_direction(model, chains.z)
    fold = normal if separation(chains.z, normal) > CLEAR_GAP else None
    turn = folding(fold, chains.z)
    gradients = None if plenty else turn(model.gradient(chains.z, kernel.temperature))
    return replace(kernel, factor=whitening(turn(chains.z), gradients), fold=fold)


def _whitened(kernel: Kernel, z: np.ndarray) -> np.ndarray:
    return np.linalg.solve(kernel.factor, folding(kernel.fold, z)(z).T).T


def widest_direction(model: Model, z: np.ndarray) -> np.ndarray:
    centred = model.prior.project(z) - model.prior.project(z).mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, -1]


def separation(z: np.ndarray, normal: np.ndarray) -> float:
    """How far the points stay from a plane that has some on both sides, in SDs. One Gaussian gives about 1.3."""
    heights = z @ normal
    return float(np.abs(heights).mean() / np.abs(heights).std()) if heights.min() < 0 < heights.max() else 0.0


def _importance(log_likelihood: np.ndarray, increase: float) -> np.ndarray:
    weights = np.exp(increase * (log_likelihood - log_likelihood.max()))
    return weights / weights.sum()


def _next_temperature(log_likelihood: np.ndarray, temperature: float) -> float:
    """As far on as keeps half of the population effective."""
    increase = 1 - temperature
    while 1 / np.sum(_importance(log_likelihood, increase) ** 2) < KEPT_SHARE * len(log_likelihood):
        increase *= 0.8
    return 1.0 if increase == 1 - temperature else temperature + increase


def temper(model: Model, chains: Chains, kernel: Kernel, rng: np.random.Generator) -> tuple[Chains, Kernel]:
    """One stage of sequential Monte Carlo: reweight, resample, and move until the copies have parted."""
    temperature, count = _next_temperature(chains.log_likelihood, kernel.temperature), len(chains.z)
    weights = _importance(chains.log_likelihood, temperature - kernel.temperature)
    if chains.z.shape[1] > MANY_DIMENSIONS:
        # Reweighting alone would need hundreds of stages here, and the moves catch up with a longer stride.
        temperature = min(1.0, max(temperature, LONG_STRIDE * kernel.temperature))
    kernel = replace(fit_kernel(model, chains, kernel), temperature=temperature)
    chains = chains[np.searchsorted(weights.cumsum()[:-1], (rng.random() + rng.permutation(count)) / count)]
    return scatter(model, chains, kernel, rng)


def scatter(model: Model, chains: Chains, kernel: Kernel, rng: np.random.Generator) -> tuple[Chains, Kernel]:
    start = _whitened(kernel, chains.z)
    for move in range(MOST_MOVES):
        kernel = replace(kernel, steps=int(np.clip(round(1.2 / kernel.step_size), 2, 48)))
        chains, accepted = kernel.move(model, chains, rng)
        kernel = replace(kernel, step_size=min(kernel.step_size * np.exp(1.5 * (accepted - TARGET_ACCEPTANCE)), 1.0))
        reached = _whitened(kernel, chains.z)
        if move and np.median(np.square(reached - start).mean(axis=0) / reached.var(axis=0)) > 1:
            break
    return mirror(model, chains, widest_direction(model, chains.z), kernel.temperature, rng), kernel


def tune(model: Model, chains: Chains, kernel: Kernel, rng: np.random.Generator) -> Kernel:
    """The step size and count that move the slowest directions farthest for their cost.

    Groups of chains try different sizes on one long trajectory, which is judged at many lengths on the way.
    """
    start = _whitened(kernel, chains.z)
    scales = start.std(axis=0)
    group = np.arange(len(chains.z)) % len(STEP_FACTORS)
    members = (group == np.arange(len(STEP_FACTORS))[:, None]) / np.bincount(group)[:, None]
    longest = np.clip(4 / kernel.step_size, 8, MOST_STEPS)
    lengths = np.unique(np.geomspace(1, longest, 8).round().astype(int)).tolist()
    repeats = max(1, 2048 // len(group))
    jumps = np.zeros((len(lengths), len(STEP_FACTORS), len(scales)))
    for _ in range(repeats):
        sizes = kernel.step_size * STEP_FACTORS[group] * jitter(rng, len(group))
        for index, (proposal, log_ratio) in enumerate(kernel.propose(model, chains, sizes, lengths, rng)):
            squared = np.square((_whitened(kernel, proposal.z) - start) / scales)
            jumps[index] += members @ (acceptance(log_ratio)[:, None] * squared) / repeats
    # A mean squared jump of 2 is an independent draw. More only swings the chain to and fro.
    slowest = np.minimum(np.quantile(jumps, 0.1, axis=2), 2)
    speeds = slowest / (4 - slowest) / (np.array(lengths)[:, None] + DECISION_COST)
    length, factor = np.unravel_index(speeds.argmax(), speeds.shape)
    return replace(kernel, step_size=float(kernel.step_size * STEP_FACTORS[factor]), steps=lengths[length])
