"""From a file's raw steps to demonstrations that fit the task, or to an error that says why they do not."""

import re
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.errors import InputError
from rlx.data.raw import Raw
from rlx.envs import spaces
from rlx.envs.task import Task

PRESET_OF_SHAPE = {
    (3,): "Is this a Pendulum file? Try env=pendulum.",
    (4,): "Is this a CartPole file? Try env=cartpole.",
    (6,): "Is this an Acrobot file? Try env=acrobot.",
    (8,): "Is this a Swimmer file? Try env=swimmer.",
    (11,): "Is this a Hopper file? Try env=hopper.",
    (17,): "Is this a HalfCheetah or Walker2d file? Try env=halfcheetah or env=walker2d.",
    (27,): "Is this an Ant-v4 file? Try env=ant env.kwargs.include_cfrc_ext_in_observation=false.",
    (105,): "Is this an Ant file? Try env=ant.",
}
OTHER_ENV = "Choose the env that it was recorded in."
FAR = 3
"""Actions this many half-ranges from the centre are in other units, not merely unclipped."""


class Checker:
    def __init__(self, path: Path, raw: Raw) -> None:
        self.path, self.raw = path, raw
        self.clipped = 0

    def demonstrations(self, task: Task | None) -> Demonstrations:
        raw = self.raw
        obs, actions, final, rewards = raw.observations, raw.actions, raw.final_observations, raw.rewards
        if rewards is not None:
            if rewards.size != len(rewards):
                raise InputError(f"{self.path}: rewards has shape {rewards.shape}, but it needs one number per step.")
            rewards = rewards.reshape(-1)
        for name, array in (("observation", obs), ("action", actions), ("reward", rewards), ("observation", final)):
            if isinstance(array, np.ndarray) and array.dtype.kind == "f" and not np.isfinite(array.sum(dtype=float)):
                self._refuse_first(name, array, ~np.isfinite(array), "Remove or repair that episode.")
        if task:
            self._check_identity(task)
            if isinstance(obs, np.ndarray) or obs.shape[1:] != task.observation_space.shape:
                obs, final = (
                    self._observations(task, obs[:]),
                    None if final is None else self._observations(task, final),
                )
            actions = None if actions is None else self._actions(task, actions)
        episodes = Episodes(obs, actions, raw.offsets, self._terminations(task), final)
        return Demonstrations(episodes, rewards, raw.env_id, raw.names, self.clipped)

    def _refuse_first(self, name: str, array: np.ndarray, wrong: np.ndarray, cure: str) -> None:
        if not wrong.any():
            return
        row, column = np.divmod(wrong.argmax(), wrong[0].size)
        if len(array) != self.raw.offsets[-1]:
            place = f"the end of episode {row}"
        elif self.raw.lines is not None:
            place = f"line {self.raw.lines[row]}"
        else:
            episode = np.searchsorted(self.raw.offsets, row, side="right") - 1
            place = f"episode {episode}, step {row - self.raw.offsets[episode]} (row {row})"
        place += f", column {column}" if wrong[0].size > 1 else ""
        raise InputError(f"{self.path}, {place}: the {name} is {array[row].flat[column]:g}. {cure}")

    def _check_identity(self, task: Task) -> None:
        if self.raw.env_id and _family(self.raw.env_id) != _family(task.name):
            raise InputError(f"{self.path} was recorded in {self.raw.env_id}, not {task.name}. {OTHER_ENV}")

    def _wrong_shape(self, task: Task, name: str, array: np.ndarray, space: Space) -> InputError:
        hint = PRESET_OF_SHAPE.get(array.shape[1:], OTHER_ENV) if name == "observation" else OTHER_ENV
        found, needed = spaces.shape_in_words(array.shape[1:]), spaces.in_words(space)
        return InputError(f"{self.path} has {found} per {name}, but {task.name} has {needed}. {hint}")

    def _choices(self, task: Task, name: str, array: np.ndarray, space: Space, native: Space) -> np.ndarray:
        counts = spaces.choice_counts(space)
        if array[0].size != len(counts):
            raise self._wrong_shape(task, name, array, space)
        start = 0 if self.raw.converted else np.ravel(getattr(native, "start", 0))
        array = array.reshape(len(array), -1)
        low, high = np.min(start), np.max(start + np.array(counts) - 1)
        cure = f"{task.name} has whole {name}s from {low} to {high}."
        self._refuse_first(name, array, (array < start) | (array >= start + np.array(counts)) | (array % 1 != 0), cure)
        return (array - start).astype(np.int64).reshape(len(array), *spaces.shape_of(space))

    def _observations(self, task: Task, obs: np.ndarray) -> np.ndarray:
        space = task.observation_space
        native = task.native_spaces[0]
        if isinstance(space, Discrete):
            return self._choices(task, "state", obs, space, native)
        assert isinstance(space, Box)
        if spaces.is_image(space) and obs.dtype != np.uint8 and obs.ndim > 2:
            cure = "Pixels are whole numbers from 0 to 255."
            self._refuse_first("pixel", obs, (obs < 0) | (obs > 255) | (obs % 1 != 0), cure)
        if obs.shape[1:] != space.shape and obs.shape[1:] == native.shape:
            obs = spaces.convert_observations(native, obs)
        obs = obs[:, None] if obs.ndim == 1 else obs
        if obs.shape[1:] != space.shape:
            raise self._wrong_shape(task, "observation", obs, space)
        obs = obs.astype(space.dtype, copy=False)
        if not spaces.is_image(space):
            self._check_plausible(task, obs, space)
        return obs

    def _check_plausible(self, task: Task, obs: np.ndarray, space: Box) -> None:
        # Environments overstep their stated bounds a little, so only data far outside them is refused.
        with np.errstate(over="ignore"):
            margin = space.high - space.low
            low, high = space.low - margin, space.high + margin
        if np.isfinite(margin).any() and ((obs.min(axis=0) < low) | (obs.max(axis=0) > high)).any():
            cure = f"That is far outside the bounds of {task.name}. Is it scaled, or from another env?"
            self._refuse_first("observation", obs, (obs < low) | (obs > high), cure)
        if task.heights and len(obs) == self.raw.offsets[-1]:
            height = np.median(obs[:, 0])
            if not task.heights[0] <= height <= task.heights[1]:
                raise InputError(
                    f"{self.path} has a median height (column 0) of {height:.2f}, but {task.name} moves between "
                    f"{task.heights[0]} and {task.heights[1]}. Is it scaled, or another robot's? {OTHER_ENV}"
                )

    def _actions(self, task: Task, actions: np.ndarray) -> np.ndarray:
        space = task.action_space
        if not isinstance(space, Box):
            return self._choices(task, "action", actions, space, task.native_spaces[1])
        if actions[0].size != space.shape[0]:
            raise self._wrong_shape(task, "action", actions, space)
        actions = actions.reshape(len(actions), -1).astype(np.float32, copy=False)
        self.clipped = int(np.count_nonzero(actions < space.low) + np.count_nonzero(actions > space.high))
        if not self.clipped:
            return actions
        margin = (FAR - 1) * (space.high - space.low) / 2
        far = (actions < space.low - margin) | (actions > space.high + margin)
        if far.mean() > 0.5:
            cure = f"Most are as far outside the bounds of {task.name}. Are they in other units?"
            self._refuse_first("action", actions, far, cure)
        return np.clip(actions, space.low, space.high, out=actions if actions.flags.writeable else None)

    def _terminations(self, task: Task | None) -> np.ndarray:
        raw, lengths = self.raw, np.diff(self.raw.offsets)
        if task is None or not task.terminates:
            return np.zeros(len(lengths), bool) if task or raw.terminated is None else raw.terminated
        if raw.terminated is not None and raw.marks_timeouts:
            return raw.terminated
        # Many formats flag every ending, or none; one that came before the time limit was the task's doing.
        early = lengths < task.horizon
        return early if raw.terminated is None else early & raw.terminated


def _family(env_id: str) -> str:
    """An environment's name without namespace, version or spelling: seals/HalfCheetah-v1 is HalfCheetah-v5's."""
    return re.sub(r"^.*[/:]|-v\d+$|NoFrameskip|_", "", env_id).lower()
