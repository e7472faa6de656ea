"""From a file's raw steps to demonstrations that fit the task, or to an error that says why they do not."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space, Tuple

from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.errors import InputError
from rlx.data import parts
from rlx.data.endings import Ending, settle
from rlx.data.plausible import check_unaltered, forbidden_moves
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


@dataclass(frozen=True)
class Loaded(Demonstrations):
    """Demonstrations from a file. Read without a task, they leave open what only a task can settle."""

    unknown_endings: tuple[int, ...] = ()
    """The episodes that are not `terminated`, and may yet have been."""
    converted: bool = True


def count_endings(demonstrations: Demonstrations) -> dict[str, int]:
    """How many episodes ended each way. Only without a task can any be unknown."""
    count, terminated = len(demonstrations.episodes), int(demonstrations.episodes.terminated.sum())
    unknown = sum(each < count for each in demonstrations.unknown_endings) if isinstance(demonstrations, Loaded) else 0
    return {"terminated": terminated, "truncated": count - terminated - unknown, "unknown_endings": unknown}


def ask_for_endings(source: object, count: int, task: Task | None) -> InputError:
    other = f"{task.name} cannot tell. Give" if task else "there is no task to ask. Give env=, or"
    return InputError(
        f"{source} does not say how {count:,} of its episodes ended, and {other} endings=terminated if the task "
        "ended them (a fall, a goal), or endings=truncated if time or the recording did. If they differ, add "
        "'terminated' to the file, true on the steps that ended the task."
    )


class Checker:
    def __init__(self, path: Path, raw: Raw) -> None:
        self.path, self.raw = path, raw
        self.clipped = 0

    def check_numbers(self) -> None:
        raw = self.raw
        obs, actions, final, rewards = raw.observations, raw.actions, raw.final_observations, raw.rewards
        if rewards is not None:
            if rewards.size != len(rewards):
                raise InputError(f"{self.path}: rewards has shape {rewards.shape}, but it needs one number per step.")
            raw.rewards = rewards.reshape(-1)
        for name, array in (("observation", obs), ("action", actions), ("reward", rewards), ("observation", final)):
            if isinstance(array, np.ndarray) and array.dtype.kind == "f" and not np.isfinite(array.sum(dtype=float)):
                self._refuse_first(name, array, ~np.isfinite(array), "Remove or repair that episode.")

    def demonstrations(self, task: Task | None, answer: str | None) -> Loaded:
        self.check_numbers()
        raw = self.raw
        obs, actions, final = raw.observations, raw.actions, raw.final_observations
        if task:
            self._check_identity(task)
            if isinstance(obs, np.ndarray) or obs.shape[1:] != task.observation_space.shape:
                obs, final = self._in_order(task, obs[:], final)
                obs, final = self._observations(task, obs), None if final is None else self._observations(task, final)
        if isinstance(obs, np.ndarray) and not raw.converted and not (task and task.mdp):
            check_unaltered(self.path, obs, raw.offsets, actions is None or bool((actions != actions[0]).any()), task)
        if task:
            for array in (obs, final):
                self._check_plausible(task, array)
            actions = None if actions is None else self._actions(task, actions)
        episodes = Episodes(obs, actions, raw.offsets, np.zeros(len(raw.endings), bool), final)
        if task and task.mdp:
            cure = f"{task.name} never moves from there to the next state. Are states and actions numbered from 0?"
            self._refuse_first("state", obs[:], forbidden_moves(episodes, task), f"{cure} {OTHER_ENV}")
        endings = settle(self.path, raw.endings, episodes, task, answer)
        unknown = tuple(np.flatnonzero(endings == Ending.UNKNOWN).tolist())
        if unknown and task:
            raise ask_for_endings(self.path, len(unknown), task)
        episodes, converted = replace(episodes, terminated=endings == Ending.TERMINATED), bool(task or raw.converted)
        return Loaded(episodes, raw.rewards, raw.env_id, raw.names, self.clipped, unknown, converted)

    def _in_order(self, task: Task, obs: np.ndarray, final: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        space, raw = task.native_spaces[0], self.raw
        composite = isinstance(space, Dict | Tuple) and not raw.converted and not raw.parts
        if not composite or not (order := parts.column_order(self.path, task, obs, raw.offsets)):
            return obs, final
        if final is not None:
            final = parts.join_parts(self.path, parts.split(final, order, space), space)
        return parts.join_parts(self.path, parts.split(obs, order, space), space), final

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
        # A vector environment of one adds an axis.
        obs = obs[:, None] if obs.ndim == 1 else obs[:, 0] if obs.shape[1:] == (1, *space.shape) else obs
        if obs.shape[1:] != space.shape:
            raise self._wrong_shape(task, "observation", obs, space)
        return obs.astype(space.dtype, copy=False)

    def _check_plausible(self, task: Task, obs: object) -> None:
        space = task.observation_space
        if not isinstance(obs, np.ndarray) or not isinstance(space, Box) or spaces.is_image(space):
            return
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
        return np.clip(actions, space.low, space.high)


def _family(env_id: str) -> str:
    """An environment's name without namespace, version or spelling: seals/HalfCheetah-v1 is HalfCheetah-v5's."""
    return re.sub(r"^.*[/:]|-v\d+$|NoFrameskip|_", "", env_id).lower()
