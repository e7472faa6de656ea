"""What a run has learned. Observations and actions are the environment's own: one step, or a batch of them."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from inspect import signature
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.api.commands import PathLike
from rlx.api.process import borrowed
from rlx.core.episodes import Transitions
from rlx.core.errors import InputError, unknown
from rlx.core.plugins import import_plugins
from rlx.envs import spaces
from rlx.envs.native import as_batch
from rlx.envs.task import Task
from rlx.inference.posterior import Posterior
from rlx.methods.base.method import method_of
from rlx.methods.base.run import Run, posterior_file
from rlx.rl.policies import load_actor

CHUNK_VALUES, CHUNK_ROWS = 2**22, 2048
"""A batch is computed in parts that stay in the cache."""


def _observations(task: Task, values: Any) -> tuple[np.ndarray, bool]:
    batch, single = as_batch(task.native_spaces[0], values, "observation")
    return spaces.convert_observations(task.native_spaces[0], batch), single


def _in_chunks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    size = int(np.clip(CHUNK_VALUES // np.prod(arrays[0].shape[1:]), 1, CHUNK_ROWS))
    starts = range(0, len(arrays[0]) or 1, size)
    return np.concatenate([function(*(array[start : start + size] for array in arrays)) for start in starts])


def load_policy(
    run: PathLike, sample: bool | None = None, seed: int | None = None, plugins: Sequence[str] = ()
) -> Callable[[Any], Any]:
    """The run's policy: its most likely action, or a drawn one if `sample`, which is the default on Atari."""
    with borrowed():
        import_plugins(plugins)
        saved = Run(Path(run))
        file, task = saved.policy_file(), saved.task
        actor, rng = load_actor(file, task), np.random.default_rng(seed)
    drawn = task.samples_actions if sample is None else sample

    def policy(observation: Any) -> Any:
        obs, single = _observations(task, observation)
        actions = spaces.native_actions(
            task.native_spaces[1], _in_chunks(lambda part: actor.act(part, rng, drawn), obs)
        )
        return actions[0] if single else actions

    return policy


def load_posterior(run: PathLike, posterior: PathLike | None = None) -> Posterior:
    """The run's only posterior, or the one at the path that `rlx mcmc` printed."""
    saved = Run(Path(run))
    return saved.posterior(posterior_file(Path(posterior)) if posterior else saved.only_posterior())


def load_reward(
    run: PathLike, estimate: str = "mean", posterior: PathLike | None = None, plugins: Sequence[str] = ()
) -> Callable[..., Any]:
    """The reward of (observation, action, next observation, terminated=False); of a posterior, its "mean" or "map"."""
    if estimate not in ("mean", "map"):
        raise unknown("estimate", estimate, ["mean", "map"])
    with borrowed():
        import_plugins(plugins)
        saved = Run(Path(run))
        method, task = method_of(saved), saved.task
        path = (
            posterior_file(Path(posterior)) if posterior else saved.only_posterior() if method.has_posterior else None
        )
        batched = method.reward(saved, estimate, path).function(task)

    def reward(observation: Any, action: Any, next_observation: Any, terminated: Any = False) -> Any:
        (obs, single), (next_obs, _) = _observations(task, observation), _observations(task, next_observation)
        actions = spaces.working_actions(task.native_spaces[1], as_batch(task.native_spaces[1], action, "action")[0])
        if not len(obs) == len(actions) == len(next_obs):
            raise InputError(
                f"there are {len(obs)} observations, {len(actions)} actions and {len(next_obs)} next ones."
            )
        if np.shape(terminated) not in ((), (len(obs),)):
            raise InputError(f"terminated has shape {np.shape(terminated)}, but there are {len(obs)} observations.")
        columns = obs, actions.astype(task.action_space.dtype), next_obs, np.full(len(obs), terminated, bool)
        rewards = _in_chunks(lambda *part: batched(Transitions(*part)), *columns)
        return float(rewards[0]) if single else rewards

    return reward


class LearnedReward(gym.Wrapper):
    """Gives a learned reward in place of the environment's, which moves to `info["true_reward"]`."""

    def __init__(self, env: gym.Env, reward: PathLike | Callable[..., Any]) -> None:
        """`reward` is a run folder, or a function from `load_reward`."""
        super().__init__(env)
        self.learned = reward if callable(reward) else load_reward(reward)
        self.reads_endings = "terminated" in signature(self.learned).parameters
        self.last: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.last = deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, true_reward, terminated, truncated, info = self.env.step(action)
        ending = {"terminated": terminated} if self.reads_endings else {}
        reward, self.last = self.learned(self.last, action, observation, **ending), deepcopy(observation)
        return observation, reward, terminated, truncated, info | {"true_reward": true_reward}
