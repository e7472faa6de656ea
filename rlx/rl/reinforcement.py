"""Plain reinforcement learning on the environment's own reward."""

from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.rl.moments import Moments
from rlx.rl.networks import SPREAD_FLOOR, seed_torch
from rlx.rl.optimizer import PolicyOptimizer

OBSERVATION_MEMORY = 10_000


class ReinforcementLearner:
    def __init__(self, optimizer: PolicyOptimizer, seed: int, adapt_inputs: bool) -> None:
        """With `adapt_inputs`, the policy's normaliser follows the observations that it meets."""
        self.optimizer, self.actor, self.seed = optimizer, optimizer.actor, seed
        self.adapt_inputs = adapt_inputs and self.actor.inputs.is_vector
        self.moments = Moments(OBSERVATION_MEMORY)
        self.step = 0

    def advance(self) -> Metrics:
        rng = stream(self.seed, "round", self.step)
        seed_torch(rng)
        rollout, rewards = self.optimizer.collect(rng)
        metrics = self.optimizer.update(rollout, rewards)
        if self.adapt_inputs:
            self.moments.update(rollout.transitions.obs)
            self.actor.inputs.standardize(self.moments.mean, self.moments.spread + SPREAD_FLOOR)
        self.step = self.optimizer.step
        return metrics

    def state(self) -> State:
        return {"optimizer": self.optimizer.state(), "moments": self.moments.state()}

    def restore(self, state: State) -> None:
        self.optimizer.restore(state["optimizer"])
        self.moments.restore(state["moments"])
        self.step = self.optimizer.step
