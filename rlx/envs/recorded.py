"""A task that is known only from its recordings: it has spaces, and no simulator."""

from typing import NoReturn

import numpy as np
from gymnasium import spaces

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.protocols import State
from rlx.envs.spaces import is_image, working_action_space, working_observation_space
from rlx.envs.task import Task

MOST_CHOICES, NO_LIMIT = 64, 1_000_000


class RecordedTask(Task):
    simulated = False


def no_simulator(*_: object) -> NoReturn:
    raise InputError("this needs a simulator to act in, and there are only recordings. Give env=.")


def describe_recordings(episodes: Episodes) -> State:
    """Actions that are a few whole numbers are choices."""
    obs, actions = episodes.observations, episodes.actions
    columns = np.zeros((1, 1)) if actions is None else actions.reshape(len(actions), -1)
    low, high = columns.min(axis=0), columns.max(axis=0)
    choices = not (columns % 1).any() and (high - low.clip(max=0)).max() < MOST_CHOICES
    image = obs.dtype == np.uint8 and is_image(spaces.Box(0, 255, obs.shape[1:], np.uint8))
    shape = list(obs.shape[1:]) or [1]
    return {"shape": shape, "image": bool(image), "choices": bool(choices), "low": low, "high": high}


def recorded_task(described: State) -> Task:
    shape, start = described["shape"], described["low"].clip(max=0).astype(int)
    observations = spaces.Box(0, 255, shape, np.uint8) if described["image"] else spaces.Box(-np.inf, np.inf, shape)
    counts = described["high"].astype(int) - start + 1
    actions: spaces.Space = spaces.Box(-np.inf, np.inf, start.shape)
    if described["choices"]:
        single = len(start) == 1
        actions = spaces.Discrete(counts[0], start=start[0]) if single else spaces.MultiDiscrete(counts, start=start)
    working = working_observation_space(observations), working_action_space(actions)
    return RecordedTask("the recorded task", *working, NO_LIMIT, no_simulator, converted_from=(observations, actions))
