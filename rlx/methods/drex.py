"""D-REX (Brown, Goo and Niekum, 2019): clone the demonstrator, add noise, and rank less noise above more."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.plugins import register
from rlx.core.protocols import Learner, Metrics, Policy, State
from rlx.core.seeding import derive_seed, stream
from rlx.core.settings import within
from rlx.data.sources import Skill, Sources
from rlx.envs.settings import Env
from rlx.methods.base.policy import new_actor
from rlx.methods.base.setup import Setup
from rlx.methods.ranking.method import RankingSettings
from rlx.methods.trex import Trex
from rlx.store.feature_cache import CachedDemonstrations

if TYPE_CHECKING:
    from rlx.envs.task import Task

BATCH = 512


class DrexSettings(RankingSettings):
    clone_steps: int = within(1)
    noise_levels: int = within(2, 100)
    noise_episodes: int = within(1, 20)
    noise_gap: float = within(0, 0.5)


@register("method")
class Drex(Trex):
    Settings = DrexSettings
    title = "D-REX"
    acts = True
    skill: Skill = "novice"

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [key for key in super().keys(env, sources) if key not in ("ranking", "preferences")]

    def rank(self, setup: Setup, cached: CachedDemonstrations) -> None:
        if setup.demonstrations.episodes.actions is None:
            raise InputError(f"{setup.origin} has no actions, which algo=drex needs. Try algo=brex.")
        self.cached = replace(cached, ranking="by the noise added to a clone of the demonstrator")

    def learner(self, setup: Setup) -> Learner:
        from rlx.rl.cloning import QUICK_CLONING, CloningLearner

        episodes = setup.demonstrations.episodes
        clone = new_actor(setup, QUICK_CLONING, episodes, purpose="clone", to_surpass=True)
        return DrexLearner(
            CloningLearner(clone, episodes, episodes.rows(), QUICK_CLONING, setup.seed),
            self.settings.clone_steps,
            lambda: self.ensemble(setup, *rank_by_noise(clone, setup.task, self.settings, setup.seed)),
        )

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        return super().save(setup, learner.trex)


@dataclass(frozen=True)
class NoisyPolicy:
    """Takes a uniformly random action with probability `noise`."""

    policy: Policy
    random: Policy
    noise: float

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        actions, replaced = self.policy.act(obs, rng, sample), rng.random(len(obs)) < self.noise
        actions[replaced] = self.random.act(obs, rng, sample)[replaced]
        return actions


def rank_by_noise(clone: Policy, task: Task, settings: DrexSettings, seed: int) -> tuple[Episodes, np.ndarray]:
    """Episodes at each level of noise, and their (better, worse) pairs. The true reward is left behind here.

    The clone draws its actions: the most likely ones of a clone of varied episodes can come to rest.
    """
    from rlx.data.record import record
    from rlx.envs.rollouts import RandomPolicy

    levels = np.arange(settings.noise_levels) / settings.noise_levels
    policies = [NoisyPolicy(clone, RandomPolicy(task.action_space), level) for level in levels]
    episodes = record(policies, task, settings.noise_episodes, derive_seed(seed, "noise"), sample=True).episodes
    # The noise is not the clone's choice. Left in the actions, it would be all that a reward needs to read.
    rng, parts = stream(seed, "choices"), np.array_split(np.arange(episodes.steps), -(-episodes.steps // BATCH))
    chosen = np.concatenate([clone.act(episodes.observations[rows], rng, sample=True) for rows in parts])
    episodes = replace(episodes, actions=chosen)
    noise = np.repeat(levels, settings.noise_episodes)
    gaps = noise - noise[:, None]
    return episodes, np.argwhere((gaps > 0) & (gaps > settings.noise_gap - 1e-9))


@dataclass
class DrexLearner:
    """Clones, and then trains T-REX. Its steps are T-REX's, so they stay at 0 until the clone is made."""

    cloning: Learner
    clone_steps: int
    make_trex: Callable[[], Learner]
    step: int = 0

    @cached_property
    def trex(self) -> Learner:
        """The noisy episodes follow from the clone and the seed, so they are rolled out again rather than saved."""
        return self.make_trex()

    def advance(self) -> Metrics:
        if self.cloning.step < self.clone_steps:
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
