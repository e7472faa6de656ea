"""Any gymnasium environment."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector.utils import concatenate, create_empty_array

from rlx.core import plugins
from rlx.core.errors import InputError
from rlx.envs import spaces
from rlx.envs.parallel import Engines, MakeEngine
from rlx.envs.screens import STATE_OF_OBSERVATION, GymScreen, paint_classic
from rlx.envs.settings import GymEnv
from rlx.envs.task import Outcome, Task
from rlx.store.files import digest_path, digest_values
from rlx.store.sources import source_digest

DEFAULT_HORIZON = 1000
"""The time limit of an environment that registers none."""

type Wrap = Callable[[gym.Env], gym.Env]


class GymEngine:
    """A plain loop. SyncVectorEnv also merges infos, and stacks every observation at each reset."""

    def __init__(self, make_env: Callable[[], gym.Env], count: int) -> None:
        self.envs = [make_env() for _ in range(count)]
        self.observation_space, self.action_space = self.envs[0].observation_space, self.envs[0].action_space
        for env in self.envs[1:]:
            if (env.observation_space, env.action_space) != (self.observation_space, self.action_space):
                raise InputError(f"{env.unwrapped} has other spaces each time it is made. Fix them with env.kwargs.")

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        starts = zip(slots.tolist(), seeds.tolist(), strict=True)
        return self._observations([self.envs[slot].reset(seed=seed)[0] for slot, seed in starts])

    def step(self, actions: np.ndarray) -> Outcome:
        pairs = zip(self.envs, spaces.native_actions(self.action_space, actions), strict=True)
        obs, reward, terminated, truncated, _ = zip(*[env.step(action) for env, action in pairs], strict=True)
        count = len(obs)
        ends = np.fromiter(terminated, bool, count), np.fromiter(truncated, bool, count)
        return Outcome(self._observations(obs), np.fromiter(reward, float, count), *ends)

    def _observations(self, each: Sequence[Any]) -> np.ndarray:
        space = self.observation_space
        if isinstance(space, gym.spaces.Box | gym.spaces.Discrete):
            batch: Any = np.array(each)
            # What needs casting or refusing is left to gymnasium, which takes several times as long.
            if batch.dtype == space.dtype and batch.shape[1:] == space.shape:
                return spaces.convert_observations(space, batch)
        batch = create_empty_array(space, len(each))
        return spaces.convert_observations(space, concatenate(space, each, batch))

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _pendulum_reward(obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    return -(np.arctan2(obs[:, 1], obs[:, 0]) ** 2 + 0.1 * obs[:, 2] ** 2 + 0.001 * actions[:, 0] ** 2)


def _make(settings: GymEnv, bound: Sequence[Wrap] = (), **options: Any) -> gym.Env:
    limit = {} if settings.horizon is None else {"max_episode_steps": settings.horizon}
    env = gym.make(str(settings.id), **{"disable_env_checker": True, **settings.kwargs, **limit, **options})
    for index, spec in enumerate(settings.wrappers):
        try:
            env = (bound[index] if bound else plugins.bind("wrapper", spec))(env)
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"env.wrappers has {spec}, which does not fit {settings.id}: {error}") from error
        if not isinstance(env, gym.Env):
            raise InputError(f"env.wrappers has {spec}, which must return an environment.")
    return env


def _portable(settings: GymEnv, name: str, modules: Sequence[str]) -> MakeEngine:
    """For another process, which lacks what a script or a notebook has registered in this one."""
    spec = gym.spec(name)
    if isinstance(spec.entry_point, str):  # it may name __main__
        spec = replace(spec, entry_point=load_env_creator(spec.entry_point))  # type: ignore[arg-type]
    bound = [plugins.bind("wrapper", each) for each in settings.wrappers]
    return partial(_engine_elsewhere, settings, spec, bound, modules)


def _engine_elsewhere(
    settings: GymEnv, spec: EnvSpec, bound: Sequence[Wrap], modules: Sequence[str], count: int
) -> GymEngine:
    for module in filter(None, [*modules, str(settings.id).rpartition(":")[0]]):
        import_module(module)
    gym.registry[spec.id] = spec
    return GymEngine(partial(_make, settings, bound), count)


def _source(settings: GymEnv, env: gym.Env) -> str | None:
    """Of the environment's class and wrappers, the module that registers it, and files that its arguments name."""
    module = sys.modules.get(str(settings.id).rpartition(":")[0])
    code = [type(env.unwrapped), *filter(None, [module]), *(plugins.bind("wrapper", s).func for s in settings.wrappers)]
    files = [digest_path(Path(v)) for v in settings.kwargs.values() if isinstance(v, str) and Path(v).is_file()]
    digest = source_digest(code)
    return digest_values([digest, *files]) if files else digest


def gym_task(settings: GymEnv, threads: int = 1, modules: Sequence[str] = ()) -> Task:
    """A worker process imports `modules` first."""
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
        make_engine=Engines(name, partial(GymEngine, make_env), partial(_portable, settings, name, modules), threads),
        terminates=settings.terminates,
        true_reward=_pendulum_reward if bare and name == "Pendulum-v1" else None,
        make_screen=partial(GymScreen, make_env) if "rgb_array" in env.metadata.get("render_modes", ()) else None,
        paint=partial(paint_classic, make_env, name) if bare and name in STATE_OF_OBSERVATION else None,
        converted_from=(env.observation_space, env.action_space),
        standard=bare and not settings.kwargs,
        source=_source(settings, env),
    )
