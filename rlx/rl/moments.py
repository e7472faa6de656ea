"""Running means and variances."""

import numpy as np

from rlx.core.protocols import State


class Moments:
    """The mean and variance of recent batches: of all so far, until `memory` of them have been seen."""

    def __init__(self, memory: int) -> None:
        self.memory, self.batches = memory, 0
        self.mean, self.variance = np.zeros(()), np.zeros(())

    @property
    def spread(self) -> np.ndarray:
        return np.sqrt(self.variance)

    def update(self, batch: np.ndarray) -> None:
        self.batches += 1
        share = 1 / min(self.batches, self.memory)
        shift = batch.mean(axis=0, dtype=np.float64) - self.mean
        self.mean = self.mean + share * shift
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * batch.var(axis=0, dtype=np.float64)

    def state(self) -> State:
        return {"batches": self.batches, "mean": np.asarray(self.mean), "variance": np.asarray(self.variance)}

    def restore(self, state: State) -> None:
        self.batches, self.mean, self.variance = state["batches"], state["mean"], state["variance"]
