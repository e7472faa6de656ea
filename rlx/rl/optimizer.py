"""What PPO and SAC share: a policy that collects rollouts, whose rewards someone else supplies afterwards."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.episodes import Transitions
from rlx.core.protocols import Metrics, Reward, State
from rlx.core.seeding import derive_seed
from rlx.envs.simulator import Simulator
from rlx.envs.task import Task
from rlx.nets.actor import Actor
from rlx.nets.networks import load_weights, to_tensor
from rlx.rl.settings import Optimizer

LAPSE_SD = 0.8
EPISODES_BEFORE_GROWTH = 50
WHOLE_EPISODES_FROM = 0.6
"""The share of the learning rate's schedule by which training episodes have grown to the task's horizon."""
PIXEL_BATCH = (128, 4096)
"""On the CPU, and on a GPU."""


@dataclass(frozen=True)
class Rollout:
    """Steps in time order, all environments' first steps first. Images are uint8 tensors on the device."""

    transitions: Transitions
    raw_actions: np.ndarray
    truncated: np.ndarray
    steps_left: np.ndarray
    """How many more steps the time limit would have allowed after each."""
    over: np.ndarray
    """The terminations, without the lost lives that `transitions` counts among them."""
    features: Tensor | None = None
    """What the actor made of each image when it acted."""


class PolicyOptimizer:
    policy: nn.Module
    """Every network that the optimiser trains."""
    replays = False
    """Whether it learns from old steps too, whose rewards it then wants afresh."""
    always_reaches_horizon = False
    """Otherwise a task that cannot terminate, and so has no late falls to unlearn, may keep the shorter episodes."""

    def __init__(self, task: Task, actor: Actor, settings: Optimizer, seed: int, device: torch.device) -> None:
        self.task, self.actor, self.settings, self.device = task, actor, settings, device
        self.step = 0
        self.simulator = Simulator(task, settings.envs, derive_seed(seed, "training"))
        self.simulator.limit = self._episode_limit()
        self.simulator.stagger()

    def _episode_limit(self) -> int:
        """Short episodes get a clumsy policy out of dead ends, and long ones teach a skilled policy not to fall."""
        horizon, settings = self.task.horizon, self.settings
        limits = [settings.restart_every or horizon, self.step // (settings.envs * EPISODES_BEFORE_GROWTH)]
        if self.task.terminates or self.always_reaches_horizon:
            # This follows the schedule, not the budget, so a continued run is the longer run.
            limits.append(int(horizon * self.step / (WHOLE_EPISODES_FROM * settings.decay_steps)))
        return min(horizon, max(limits))

    def log_prob(self, obs: Tensor, actions: Tensor) -> Tensor:
        """Of the policy that explores."""
        return self.actor.log_prob(obs, actions)

    def _lapse(self, raw: np.ndarray, rng: np.random.Generator, share: float) -> np.ndarray:
        """That share of the actions becomes an untrained policy's."""
        choices, lapsed = self.actor.choices, rng.random(len(raw)) < share
        size = raw[lapsed].shape
        raw[lapsed] = rng.integers(choices, size=size) if choices else LAPSE_SD * rng.standard_normal(size)
        return raw

    def collect(self, rng: np.random.Generator, lapses: float = 0) -> tuple[Rollout, np.ndarray]:
        """A rollout and, apart from it, its true rewards."""
        simulator, seen, steps = self.simulator, [], []
        simulator.limit = self._episode_limit()
        finals = [simulator.obs[:0]]
        features: list[Tensor] | None = [] if self.actor.inputs.pixels else None
        for _ in range(self.settings.rollout):
            seen.append(self._keep(simulator.obs))
            steps_left = self.task.horizon - 1 - simulator.ages
            raw = self.actor.raw_actions(seen[-1], rng, True, features)
            raw = self._lapse(raw, rng, lapses) if lapses else raw
            actions = self.actor.to_actions(raw)
            next_obs, rewards, terminated, truncated = simulator.step(actions)
            if simulator.obs is not next_obs:
                finals.append(next_obs[terminated | truncated])
            steps.append((raw, actions, steps_left, rewards, terminated, truncated, terminated | simulator.lost_life))
        raw, actions, steps_left, rewards, over, truncated, terminated = map(np.concatenate, zip(*steps, strict=True))
        # Each observation crosses to the device once. A step's next one is a row further on, unless its episode ended.
        join: Any = torch.cat if self.actor.inputs.pixels else np.concatenate
        count, frames = len(raw), join([*seen, self._keep(simulator.obs), self._keep(np.concatenate(finals))])
        following, ended = np.arange(count) + self.settings.envs, over | truncated
        following[ended] = count + self.settings.envs + np.arange(ended.sum())
        self.step += count
        next_obs = frames.index_select(0, self.tensor(following)) if self.actor.inputs.pixels else frames[following]
        transitions = Transitions(frames[:count], actions, next_obs, terminated)
        return Rollout(
            transitions, raw, truncated & ~terminated, steps_left, over, torch.cat(features) if features else None
        ), rewards

    def _keep(self, obs: np.ndarray) -> Any:
        return self.tensor(obs) if self.actor.inputs.pixels else obs

    def experience(self, rollout: Rollout) -> Transitions:
        """The steps that the policy learns from, once this rollout is collected."""
        return rollout.transitions

    def keep_bonus(self, bonus: np.ndarray) -> None:
        """Where it `replays`: what the newest steps earn on top of a reward that is computed afresh."""

    def batches(self, count: int) -> list[slice]:
        """Parts of `count` steps, each small enough that its images stay in the cache as floats."""
        size = count if not self.actor.inputs.pixels else PIXEL_BATCH[self.device.type != "cpu"]
        return [slice(start, start + size) for start in range(0, count, size)]

    def relabel_all(self, steps: Transitions, relabel: Reward) -> np.ndarray:
        return np.concatenate([relabel(steps[rows]) for rows in self.batches(len(steps))])

    def update(self, rollout: Rollout, rewards: np.ndarray | Reward, absorbing: Reward | None = None) -> Metrics:
        """Improve the policy. After a terminating step, every later one earns what `absorbing` gives it, or 0."""
        raise NotImplementedError

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, self.device)

    def state(self) -> State:
        return {"step": self.step, "weights": self.policy.state_dict(), "simulator": self.simulator.state()}

    def restore(self, state: State) -> None:
        self.step = state["step"]
        load_weights(self.policy, state["weights"])
        self.simulator.restore(state["simulator"])
