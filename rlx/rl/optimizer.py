"""What PPO and SAC share: a policy that collects rollouts, whose rewards someone else supplies afterwards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.episodes import Transitions
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import derive_seed
from rlx.core.settings import Optimizer
from rlx.envs.simulator import Simulator
from rlx.envs.task import Task
from rlx.rl.actor import Actor
from rlx.rl.networks import load_weights

EPISODES_BEFORE_GROWTH = 50

Relabel = Callable[[Transitions], np.ndarray]
"""The current learned reward of a batch."""


@dataclass(frozen=True)
class Rollout:
    """Steps in time order, all environments' first steps first."""

    transitions: Transitions
    raw_actions: np.ndarray
    truncated: np.ndarray
    steps_left: np.ndarray
    """How many more steps the time limit would have allowed after each."""


class PolicyOptimizer:
    policy: nn.Module
    """Every network that the optimiser trains."""

    def __init__(self, task: Task, actor: Actor, settings: Optimizer, seed: int, device: torch.device) -> None:
        self.task, self.actor, self.settings, self.device = task, actor, settings, device
        self.step = 0
        self.simulator = Simulator(task, settings.envs, derive_seed(seed, "training"))
        self.simulator.limit = self._episode_limit()
        self.simulator.stagger()

    def _episode_limit(self) -> int:
        """Short episodes get a clumsy policy out of dead ends, and long ones teach a skilled policy not to fall."""
        grown = self.step // (self.settings.envs * EPISODES_BEFORE_GROWTH)
        return min(self.task.horizon, max(self.settings.restart_every or self.task.horizon, grown))

    def explore(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.actor.raw_actions(obs, rng, sample=True)

    def log_prob(self, obs: Tensor, actions: Tensor) -> Tensor:
        """Of the policy that explores."""
        return self.actor.log_prob(obs, actions)

    def collect(self, rng: np.random.Generator) -> tuple[Rollout, np.ndarray]:
        """A rollout and, apart from it, its true rewards."""
        self.simulator.limit, steps = self._episode_limit(), []
        for _ in range(self.settings.rollout):
            obs, steps_left = self.simulator.obs, self.task.horizon - 1 - self.simulator.ages
            raw = self.explore(obs, rng)
            actions = self.actor.to_actions(raw)
            steps.append((obs, raw, actions, steps_left, *self.simulator.step(actions)))
        obs, raw, actions, steps_left, next_obs, rewards, terminated, truncated = map(
            np.concatenate, zip(*steps, strict=True)
        )
        self.step += len(obs)
        return Rollout(Transitions(obs, actions, next_obs, terminated), raw, truncated, steps_left), rewards

    def experience(self, rollout: Rollout) -> Transitions:
        """The steps that the policy learns from, once this rollout is collected."""
        return rollout.transitions

    def update(self, rollout: Rollout, rewards: np.ndarray | Relabel, absorbing_reward: float = 0.0) -> Metrics:
        """Improve the policy. After a termination, `absorbing_reward` is paid for ever."""
        raise NotImplementedError

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def state(self) -> State:
        return {"step": self.step, "weights": self.policy.state_dict(), "simulator": self.simulator.state()}

    def restore(self, state: State) -> None:
        self.step = state["step"]
        load_weights(self.policy, state["weights"])
        self.simulator.restore(state["simulator"])
