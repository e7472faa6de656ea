"""Statistics over seeds and tasks, as in Agarwal et al. (2021) and their library, rliable."""

from collections.abc import Callable, Sequence

import numpy as np

type Strata = Sequence[np.ndarray]
"""For each task, its values with the seeds on the last axis."""

RESAMPLES = 10_000


def mean(strata: Strata) -> np.ndarray:
    return np.mean([each.mean(axis=-1) for each in strata], axis=0)


def interquartile_mean(strata: Strata) -> np.ndarray:
    """Of all runs, without the lowest and the highest quarter, each rounded down.

    Tasks count alike however many seeds they have. With as many on each, this is rliable's.
    """
    values = np.concatenate(strata, axis=-1)
    order = values.argsort(axis=-1)
    weights = np.concatenate([np.full(each.shape[-1], 1 / each.shape[-1] / len(strata)) for each in strata])
    cut = len(weights) // 4 / len(weights)
    kept = np.diff(weights[order].cumsum(axis=-1).clip(cut, 1 - cut), prepend=cut)
    return np.vecdot(np.take_along_axis(values, order, axis=-1), kept) / kept.sum(axis=-1)


def interval(
    strata: Strata, statistic: Callable[[Strata], np.ndarray] = interquartile_mean, resamples: int = RESAMPLES
) -> np.ndarray | None:
    """The 95% percentile interval of a bootstrap that redraws the seeds of each task. One seed gives none."""
    if min(each.shape[-1] for each in strata) < 2:
        return None
    rng = np.random.default_rng(0)
    redrawn = [each[..., rng.integers(each.shape[-1], size=(resamples, each.shape[-1]))] for each in strata]
    return np.quantile(statistic(redrawn), [0.025, 0.975], axis=-1)
