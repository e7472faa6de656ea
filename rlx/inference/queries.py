"""How much the answer to a comparison would tell."""

from typing import Any

import numpy as np
from scipy.special import entr

from rlx.inference.answers import chance_preferred


def _entropy(chance: np.ndarray) -> np.ndarray:
    return entr(chance) + entr(1 - chance)


def information(returns: np.ndarray, pairs: np.ndarray, noise: Any, lapse: Any) -> np.ndarray:
    """For each pair, the mutual information between its answer and the draws, in nats. `returns` is [item, draw].

    It is high where the draws are each sure and disagree, and low where the two are merely close.
    """
    chance = chance_preferred(returns[pairs[:, 0]] - returns[pairs[:, 1]], noise, lapse)
    return _entropy(chance.mean(axis=1)) - _entropy(chance).mean(axis=1)
