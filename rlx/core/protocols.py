"""The small interfaces between layers."""

from typing import Any, Protocol

import numpy as np

type State = dict[str, Any]
"""Nested dictionaries of arrays, tensors and JSON values: what a checkpoint holds."""

type Metrics = dict[str, float]


class Policy(Protocol):
    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        """Actions for a batch of observations: drawn if `sample`, else the most likely ones."""


class Reward(Protocol):
    def __call__(self, obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """Rewards for a batch of transitions."""


class Learner(Protocol):
    """Anything that works in short rounds and can be saved between them."""

    step: int

    def advance(self) -> Metrics:
        """Do one round."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...
