"""Synthetic inference problems with a known answer, shared by the benchmarks and the tests."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from rlx.config.job import compose
from rlx.envs.mdp import TabularMdp
from rlx.envs.settings import Gridworld
from rlx.envs.worlds import gridworld
from rlx.inference.hmc import HmcSampler
from rlx.inference.model import Model
from rlx.inference.settings import Mcmc
from rlx.inference.walks import WalkSampler


@cache
def _defaults() -> tuple[Mcmc, Gridworld]:
    job = compose("mcmc", ["algo=birl", "env=gridworld"])
    return job.mcmc, job.env


def sample(model: Model, seed: int = 0, threads: int = 1, **changes: Any) -> HmcSampler | WalkSampler:
    """Run the default sampler, or the one that `changes` to the `mcmc` keys describe, to its end."""
    settings = replace(_defaults()[0], **changes)
    sampler = (
        HmcSampler(model, settings, seed, threads) if settings.sampler == "hmc" else WalkSampler(model, settings, seed)
    )
    while not sampler.done:
        sampler.advance()
    return sampler


def grid(**changes: Any) -> TabularMdp:
    return gridworld(replace(_defaults()[1], **changes))


def ranking_problem(
    rng: np.random.Generator, episodes: int, size: int, preferences: int, scale: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, (better, worse) pairs drawn from the likelihood at beta 1, and the true weights, from the prior."""
    features, truth = scale * rng.normal(size=(episodes, size)), rng.normal(size=size)
    truth /= np.linalg.norm(truth)
    first = rng.integers(episodes, size=preferences)
    pairs = np.column_stack([first, (first + rng.integers(1, episodes, preferences)) % episodes])
    first_wins = (features @ truth)[pairs] @ [1, -1] > rng.logistic(size=preferences)
    return features, np.where(first_wins[:, None], pairs, pairs[:, ::-1]), truth


def latent_problem(rng: np.random.Generator, episodes: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Features that all blur the same few causes, as real ones do, and worths that are not quite linear in them."""
    causes = rng.normal(size=(episodes, 8))
    features = np.tanh(causes @ rng.normal(size=(8, size)) / 2 + rng.normal(size=size))
    return features + 0.3 * rng.normal(size=features.shape), causes[:, 0] + 0.3 * causes[:, 1] ** 2
