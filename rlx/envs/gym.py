"""Any gymnasium environment, through gymnasium's vector API."""

from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np

from rlx.core.errors import InputError
from rlx.core.settings import GymEnv
from rlx.envs import spaces
from rlx.envs.screens import STATE_OF_OBSERVATION, GymScreen, paint_classic
from rlx.envs.task import Outcome, Task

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


def gym_task(settings: GymEnv) -> Task:
    if settings.id is None:
        raise InputError("env=gym needs env.id, such as env.id=MountainCar-v0 or env.id=my_module:MyEnv-v0.")
    make_env = partial(gym.make, settings.id, disable_env_checker=True, **settings.kwargs)
    if settings.horizon is not None:
        make_env = partial(make_env, max_episode_steps=settings.horizon)
    try:
        env = make_env()
    except (gym.error.Error, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0].split(" was raised from")[0].rstrip(".")
        raise InputError(f"env.id={settings.id} cannot be made: {reason}. Check env.id and env.kwargs.") from error
    env.close()
    assert env.spec is not None
    return Task(
        name=env.spec.id,
        observation_space=spaces.working_observation_space(env.observation_space),
        action_space=spaces.working_action_space(env.action_space),
        horizon=env.spec.max_episode_steps or DEFAULT_HORIZON,
        make_engine=partial(GymEngine, make_env),
        terminates=settings.terminates,
        true_reward=_pendulum_reward if env.spec.id == "Pendulum-v1" else None,
        make_screen=partial(GymScreen, make_env) if "rgb_array" in env.metadata.get("render_modes", ()) else None,
        paint=partial(paint_classic, make_env, env.spec.id) if env.spec.id in STATE_OF_OBSERVATION else None,
        converted_from=(env.observation_space, env.action_space),
    )
