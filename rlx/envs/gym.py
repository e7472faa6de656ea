"""Any gymnasium environment, through gymnasium's vector API."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.core import plugins
from rlx.core.errors import InputError
from rlx.envs import spaces
from rlx.envs.screens import STATE_OF_OBSERVATION, GymScreen, paint_classic
from rlx.envs.settings import GymEnv
from rlx.envs.task import Outcome, Task
from rlx.store.files import digest_path, digest_values
from rlx.store.sources import source_digest

DEFAULT_HORIZON = 1000
"""The time limit of an environment that registers none."""


class GymEngine:
    def __init__(self, make_env: Callable[[], gym.Env], count: int) -> None:
        self.envs = gym.vector.SyncVectorEnv([make_env] * count, autoreset_mode=gym.vector.AutoresetMode.DISABLED)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        seed_of = dict(zip(slots.tolist(), seeds.tolist(), strict=True))
        everyone = range(self.envs.num_envs)
        mask = np.array([slot in seed_of for slot in everyone])
        obs, _ = self.envs.reset(seed=[seed_of.get(slot) for slot in everyone], options={"reset_mask": mask})
        return spaces.convert_observations(self.envs.single_observation_space, obs)[slots]

    def step(self, actions: np.ndarray) -> Outcome:
        obs, reward, terminated, truncated, _ = self.envs.step(
            spaces.native_actions(self.envs.single_action_space, actions)
        )
        obs = spaces.convert_observations(self.envs.single_observation_space, obs)
        return Outcome(obs, reward, terminated, truncated)

    def close(self) -> None:
        self.envs.close()


def _pendulum_reward(obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    return -(np.arctan2(obs[:, 1], obs[:, 0]) ** 2 + 0.1 * obs[:, 2] ** 2 + 0.001 * actions[:, 0] ** 2)


def _make(settings: GymEnv, **options: Any) -> gym.Env:
    limit = {} if settings.horizon is None else {"max_episode_steps": settings.horizon}
    env = gym.make(str(settings.id), **{"disable_env_checker": True, **settings.kwargs, **limit, **options})
    for spec in settings.wrappers:
        try:
            env = plugins.bind("wrapper", spec)(env)
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"env.wrappers has {spec}, which does not fit {settings.id}: {error}") from error
        if not isinstance(env, gym.Env):
            raise InputError(f"env.wrappers has {spec}, which must return an environment.")
    return env


def _source(settings: GymEnv, env: gym.Env) -> str | None:
    """Of the environment's class and wrappers, the module that registers it, and files that its arguments name."""
    module = sys.modules.get(str(settings.id).rpartition(":")[0])
    code = [type(env.unwrapped), *filter(None, [module]), *(plugins.bind("wrapper", s).func for s in settings.wrappers)]
    files = [digest_path(Path(v)) for v in settings.kwargs.values() if isinstance(v, str) and Path(v).is_file()]
    digest = source_digest(code)
    return digest_values([digest, *files]) if files else digest


def gym_task(settings: GymEnv, threads: int = 1) -> Task:
    if settings.id is None:
        raise InputError("env=gym needs env.id, such as env.id=MountainCar-v0 or env.id=my_module:MyEnv-v0.")
    if atari := re.search(r"ALE/(\w+)-v\d|(\w+)NoFrameskip-v\d", settings.id):
        game = (atari[1] or atari[2]).lower()
        raise InputError(
            f"env.id={settings.id} is an Atari game, which rlx preprocesses itself. "
            f"Use env=atari env.game={game}, or a preset such as env=breakout."
        )
    make_env = partial(_make, settings)
    try:
        env = make_env()
    except (gym.error.Error, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0].split(" was raised from")[0].rstrip(".")
        raise InputError(f"env.id={settings.id} cannot be made: {reason}. Check env.id and env.kwargs.") from error
    env.close()
    assert env.spec is not None
    name, bare = env.spec.id, not settings.wrappers
    return Task(
        name=name,
        observation_space=spaces.working_observation_space(env.observation_space),
        action_space=spaces.working_action_space(env.action_space),
        horizon=env.spec.max_episode_steps or DEFAULT_HORIZON,
        make_engine=partial(GymEngine, make_env),
        terminates=settings.terminates,
        true_reward=_pendulum_reward if bare and name == "Pendulum-v1" else None,
        make_screen=partial(GymScreen, make_env) if "rgb_array" in env.metadata.get("render_modes", ()) else None,
        paint=partial(paint_classic, make_env, name) if bare and name in STATE_OF_OBSERVATION else None,
        converted_from=(env.observation_space, env.action_space),
        standard=bare and not settings.kwargs,
        source=_source(settings, env),
    )
