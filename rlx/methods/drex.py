"""D-REX (Brown, Goo and Niekum, 2019): clone the demonstrator, add noise, and rank less noise above more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.protocols import Metrics, Policy, State
from rlx.core.seeding import derive_seed
from rlx.core.settings import Drex
from rlx.data.record import record
from rlx.envs.rollouts import RandomPolicy
from rlx.envs.task import Task
from rlx.methods.ensemble import EnsembleLearner
from rlx.rl.cloning import CloningLearner


@dataclass(frozen=True)
class NoisyPolicy:
    """Takes a uniformly random action at rate `noise`."""

    policy: Policy
    random: RandomPolicy
    noise: float

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        actions, replaced = self.policy.act(obs, rng, sample), rng.random(len(obs)) < self.noise
        actions[replaced] = self.random.act(obs, rng, sample)[replaced]
        return actions


def rank_by_noise(clone: Policy, task: Task, settings: Drex, seed: int) -> tuple[Episodes, np.ndarray]:
    """Episodes at each level of noise, and their (better, worse) pairs. The true reward is left behind here.

    The clone draws its actions: the most likely ones of a clone of varied episodes can come to rest.
    """
    levels = np.arange(settings.noise_levels) / settings.noise_levels
    policies = [NoisyPolicy(clone, RandomPolicy(task.action_space), level) for level in levels]
    episodes = record(policies, task, settings.noise_episodes, derive_seed(seed, "noise"), sample=True).episodes
    noise = np.repeat(levels, settings.noise_episodes)
    gaps = noise - noise[:, None]
    return episodes, np.argwhere((gaps > 0) & (gaps > settings.noise_gap - 1e-9))


class DrexLearner:
    """Clones, and then trains T-REX. Its steps are T-REX's, so they stay at 0 until the clone is made."""

    def __init__(
        self,
        cloning: CloningLearner,
        task: Task,
        settings: Drex,
        make_trex: Callable[[Episodes, np.ndarray], EnsembleLearner],
    ) -> None:
        self.cloning, self.task, self.settings, self.make_trex = cloning, task, settings, make_trex
        self.step = 0

    @cached_property
    def trex(self) -> EnsembleLearner:
        """The noisy episodes follow from the clone and the seed, so they are played again rather than saved."""
        return self.make_trex(*rank_by_noise(self.cloning.actor, self.task, self.settings, self.cloning.seed))

    def advance(self) -> Metrics:
        if self.cloning.step < self.settings.clone_steps:
            return self.cloning.advance()
        metrics = self.trex.advance()
        self.step = self.trex.step
        return metrics

    def state(self) -> State:
        return {"cloning": self.cloning.state(), "trex": self.trex.state() if self.step else None}

    def restore(self, state: State) -> None:
        self.cloning.restore(state["cloning"])
        if state["trex"]:
            self.trex.restore(state["trex"])
            self.step = self.trex.step
