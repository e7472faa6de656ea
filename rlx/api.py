"""Using a run from Python. Observations and actions are the environment's own, one at a time."""

import os
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from rlx.core.errors import unknown
from rlx.envs import spaces
from rlx.envs.task import Task
from rlx.inference.posterior import Posterior
from rlx.stages.saved_run import SavedRun

type PathLike = str | os.PathLike[str]


def _as_batch(task: Task, observation: Any) -> np.ndarray:
    native = task.native_spaces[0]
    empty: Any = create_empty_array(native, 1)
    return spaces.convert_observations(native, concatenate(native, [observation], empty))


def load_policy(run: PathLike, sample: bool | None = None, seed: int | None = None) -> Callable[[Any], Any]:
    """The run's policy, as a function from an observation to an action.

    It takes the most likely action, or draws one if `sample`, which is the default on Atari.
    """
    from rlx.nets.actor import Actor

    saved = SavedRun(Path(run))
    actor, task, rng = Actor.load(saved.policy_file()), saved.task, np.random.default_rng(seed)

    def policy(observation: Any) -> Any:
        actions = actor.act(_as_batch(task, observation), rng, task.samples_actions if sample is None else sample)
        return spaces.native_actions(task.native_spaces[1], actions)[0]

    return policy


def load_posterior(run: PathLike, posterior: PathLike | None = None) -> Posterior:
    """The run's only posterior, or the one at the path that `rlx mcmc` printed."""
    return SavedRun(Path(run)).posterior(None if posterior is None else Path(posterior))


def load_reward(
    run: PathLike, estimate: str = "mean", posterior: PathLike | None = None
) -> Callable[[Any, Any, Any], float]:
    """The run's learned reward, as a function of (observation, action, next observation).

    That is AIRL's g, a T-REX or D-REX network, or the linear reward of a posterior's "mean" or "map" weights.
    """
    if estimate not in ("mean", "map"):
        raise unknown("estimate", estimate, ["mean", "map"])
    saved = SavedRun(Path(run))
    batched, task = saved.reward(estimate, load_posterior(run, posterior) if saved.bayesian else None), saved.task

    def reward(observation: Any, action: Any, next_observation: Any) -> float:
        native = task.native_spaces[1]
        actions = spaces.working_actions(native, np.asarray(action, task.action_space.dtype)[None])
        return float(batched(_as_batch(task, observation), actions, _as_batch(task, next_observation))[0])

    return reward


class LearnedReward(gym.Wrapper):
    """Pays a learned reward in place of the environment's, which moves to `info["true_reward"]`."""

    def __init__(self, env: gym.Env, reward: PathLike | Callable[[Any, Any, Any], float]) -> None:
        """`reward` is a run folder, or a function from `load_reward`."""
        super().__init__(env)
        self.learned = reward if callable(reward) else load_reward(reward)
        self.last: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.last = deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, true_reward, terminated, truncated, info = self.env.step(action)
        reward, self.last = self.learned(self.last, action, observation), deepcopy(observation)
        return observation, reward, terminated, truncated, info | {"true_reward": true_reward}
