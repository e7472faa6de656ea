"""Rolling out whole episodes, to score or record a policy."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from rlx.core.errors import RlxError
from rlx.core.protocols import Policy
from rlx.core.seeding import stream
from rlx.envs.simulator import Simulator
from rlx.envs.spaces import choice_counts, shape_of
from rlx.envs.task import Outcome, Task

type Watcher = Callable[[np.ndarray, np.ndarray, np.ndarray, Outcome], None]
"""Sees each step as (episode numbers, observations, actions, outcome), for the episodes that count."""


@dataclass(frozen=True)
class RandomPolicy:
    """Uniform actions; standard normal along a side with no bound."""

    space: spaces.Space

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        shape = (len(obs), *shape_of(self.space))
        if not isinstance(self.space, spaces.Box):
            return rng.integers(choice_counts(self.space), size=shape)
        low, high = self.space.low, self.space.high
        if self.space.is_bounded():
            return rng.uniform(low, high, shape).astype(np.float32)
        return rng.standard_normal(shape, np.float32).clip(low, high)


@dataclass(frozen=True)
class NoopPolicy:
    """Action 0, which on Atari is the joystick at rest."""

    space: spaces.Space

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        zeros = np.zeros((len(obs), *shape_of(self.space)), self.space.dtype)
        return zeros.clip(self.space.low, self.space.high) if isinstance(self.space, spaces.Box) else zeros


@dataclass(frozen=True)
class Scores:
    """Per episode. Episode e was reset with the first seed plus e."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray


def roll_out(
    policy: Policy,
    task: Task,
    episodes: int,
    seed: int,
    *,
    sample: bool = False,
    watchers: Sequence[Watcher] = (),
    step_budget: float = np.inf,
) -> Scores:
    """Past `step_budget` none starts, but those under way finish, or short ones would win."""
    rng, sample = stream(seed, "actions"), sample or task.samples_actions
    count = min(episodes, task.parallel_episodes)
    returns, lengths, terminated = np.zeros(episodes), np.zeros(episodes, np.int64), np.zeros(episodes, bool)
    numbers, running, counts = np.arange(count), np.zeros(count), np.ones(count, bool)
    ticks = 0
    with closing(Simulator(task, count, seed)) as simulator:
        started = np.zeros(count, np.int64)
        while True:
            obs = simulator.obs
            actions = policy.act(obs, rng, sample)
            outcome = simulator.step(actions)
            running += outcome.reward
            ticks += 1
            if not np.isfinite(running.sum() + (outcome.next_obs.sum() if obs.dtype.kind == "f" else 0)):
                raise RlxError(
                    f"{task.name} gave a reward or an observation of NaN or infinity. Check the environment."
                )
            for watch in watchers:
                watch(numbers[counts], obs[counts], actions[counts], Outcome(*(part[counts] for part in outcome)))
            if simulator.obs is outcome.next_obs:
                continue
            ended = outcome.terminated | outcome.truncated
            done = ended & counts
            returns[numbers[done]], lengths[numbers[done]] = running[done], ticks - started[done]
            terminated[numbers[done]] = outcome.terminated[done]
            running[ended], started[ended], numbers = 0, ticks, simulator.seeds - seed
            counts[ended] = (numbers[ended] < episodes) & (ticks * count < step_budget)
            if not counts.any():
                finished = lengths > 0
                return Scores(returns[finished], lengths[finished], terminated[finished])
