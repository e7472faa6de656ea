"""The small interfaces between layers."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rlx.core.episodes import Transitions

type State = dict[str, Any]
"""Nested dictionaries of arrays, tensors and JSON values: what a checkpoint holds."""

type Metrics = dict[str, float]

type Reward = Callable[[Transitions], np.ndarray]
"""One number for each step of a batch."""

type FeatureMap = Callable[[Transitions], np.ndarray]
"""phi: a batch of steps -> [step, feature]."""


class Policy(Protocol):
    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        """Actions for a batch of observations: drawn if `sample`, else the most likely ones."""


class Learner(Protocol):
    """Anything that works in short rounds and can be saved between them."""

    @property
    def step(self) -> int: ...

    def advance(self) -> Metrics:
        """Do one round."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...
