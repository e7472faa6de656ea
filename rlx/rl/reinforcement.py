"""Plain reinforcement learning, on the environment's own reward or on one that was learned beforehand."""

from dataclasses import replace

import numpy as np
import torch

from rlx.core.protocols import Metrics, Reward, State
from rlx.core.seeding import stream
from rlx.nets.networks import safe_spread, seed_torch
from rlx.rl.caution import CautiousReward
from rlx.rl.moments import Moments
from rlx.rl.optimizer import PolicyOptimizer

OBSERVATION_MEMORY = 10_000
CURIOUS_SHARE = 0.3
"""The bonus for novelty falls to nothing over this share of the learning rate's schedule."""
LANDMARKS, NEIGHBOUR, NEAREST = 256, 8, 0.05


class ReinforcementLearner:
    def __init__(
        self, optimizer: PolicyOptimizer, seed: int, adapt_inputs: bool, reward: Reward | None, novelty: float
    ) -> None:
        """With `adapt_inputs`, the policy's normaliser follows the observations that it meets."""
        self.optimizer, self.actor, self.seed, self.reward = optimizer, optimizer.actor, seed, reward
        self.adapt_inputs, self.novelty = adapt_inputs and self.actor.inputs.is_vector, novelty
        self.moments, self.extent = Moments(OBSERVATION_MEMORY), np.zeros(1)
        self.step = 0

    def advance(self) -> Metrics:
        rng = stream(self.seed, "round", self.step)
        seed_torch(rng)
        rollout, rewards = self.optimizer.collect(rng)
        steps, metrics = rollout.transitions, {}
        if reward := self.reward:
            ended = replace(steps, terminated=rollout.over)
            if isinstance(reward, CautiousReward):
                rewards = reward.follow(rollout, self.optimizer.relabel_all(ended, reward.phi))
            else:
                rewards = self.optimizer.relabel_all(ended, reward)
            metrics["learned_reward"] = float(rewards.mean())
        curiosity = self.novelty * (1 - self.step / (CURIOUS_SHARE * self.optimizer.settings.decay_steps))
        bonus = curiosity * rewards.std() * self._rarity(steps.next_obs, rng) if curiosity > 0 else 0 * rewards
        if isinstance(self.reward, CautiousReward) and self.optimizer.replays:
            self.optimizer.keep_bonus(bonus)
            metrics |= self.optimizer.update(rollout, self.reward)
        else:
            metrics |= self.optimizer.update(rollout, rewards + bonus)
        if self.adapt_inputs:
            self.moments.update(steps.obs)
            self.extent = np.maximum(self.extent, np.ptp(steps.obs, axis=0))
            self.actor.inputs.standardize(self.moments.mean, safe_spread(self.moments.spread, self.extent))
        self.step = self.optimizer.step
        return metrics

    @torch.no_grad()
    def _rarity(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The centred log distance to a near neighbour. As a reward it spreads the policy over the states."""
        points = self.actor.inputs(self.optimizer.tensor(obs)).flatten(1)
        distances = torch.cdist(points, points[rng.integers(len(points), size=LANDMARKS)])
        rarity = (distances.kthvalue(NEIGHBOUR).values + NEAREST).log()
        return (rarity - rarity.mean()).cpu().numpy()

    def state(self) -> State:
        caution = {"caution": self.reward.state()} if isinstance(self.reward, CautiousReward) else {}
        return {"optimizer": self.optimizer.state(), "moments": self.moments.state(), "extent": self.extent} | caution

    def restore(self, state: State) -> None:
        self.optimizer.restore(state["optimizer"])
        self.moments.restore(state["moments"])
        self.extent = state.get("extent", self.moments.spread)
        if isinstance(self.reward, CautiousReward):
            self.reward.restore(state["caution"])
        self.step = self.optimizer.step
