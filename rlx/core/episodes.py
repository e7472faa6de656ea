"""Episodes as flat arrays. The true reward travels apart from them, so that a reward learner cannot read it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

UNASKED = "unasked"
"""In place of `endings=`, where they matter too little to ask: what nothing settles is truncated."""


@dataclass(frozen=True)
class StackedFrames:
    """Reads like an array of frame stacks, and stores each frame once."""

    frames: np.ndarray
    newest: np.ndarray
    """For each observation, the row of its last frame."""
    depth: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), self.depth, *self.frames.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.frames.dtype

    def __len__(self) -> int:
        return len(self.newest)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.frames[self.newest[rows][..., None] + np.arange(1 - self.depth, 1)]


@dataclass(frozen=True)
class Transitions:
    obs: np.ndarray
    actions: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray

    def __len__(self) -> int:
        return len(self.obs)

    def __getitem__(self, rows: Any) -> Transitions:
        return Transitions(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Transitions]) -> Transitions:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Episodes:
    observations: np.ndarray | StackedFrames
    """One row per step: what the agent saw before it acted."""
    actions: np.ndarray | None
    offsets: np.ndarray
    """Episode e is rows offsets[e] up to offsets[e + 1]."""
    terminated: np.ndarray
    """Per episode: the task ended it. False when a time limit or the recording did."""
    final_observations: np.ndarray | None
    """Per episode: what followed its last action, where the file says."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def steps(self) -> int:
        return int(self.offsets[-1])

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def episode_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def rows(self, stride: int = 1, need_next: bool = False) -> np.ndarray:
        """Every `stride`th step; with `need_next`, only steps whose outcome is known."""
        # Each episode starts at another phase, or a gait whose period divides the stride would show one pose.
        phases = np.arange(len(self)) % np.minimum(stride, self.lengths)
        unknown_last = need_next & (self.final_observations is None) & ~self.terminated
        starts, ends = self.offsets[:-1] + phases, self.offsets[1:] - unknown_last
        return np.concatenate([np.arange(start, end, stride) for start, end in zip(starts, ends, strict=True)])

    def transitions(self, rows: np.ndarray) -> Transitions:
        """The steps at `rows`. None of them spans two episodes."""
        episode = self.episode_of(rows)
        last = rows + 1 == self.offsets[episode + 1]
        next_obs = self.observations[np.where(last, rows, rows + 1)]
        if self.final_observations is not None:
            next_obs[last] = self.final_observations[episode[last]]
        actions = np.zeros((len(rows), 0), np.float32) if self.actions is None else self.actions[rows]
        return Transitions(self.observations[rows], actions, next_obs, last & self.terminated[episode])

    def select(self, numbers: np.ndarray) -> Episodes:
        """A copy of these episodes, in this order."""
        rows = np.concatenate([np.arange(*self.offsets[number : number + 2]) for number in numbers])
        actions, final = self.actions, self.final_observations
        return Episodes(
            self.observations[rows],
            None if actions is None else actions[rows],
            offsets_of(self.lengths[numbers]),
            self.terminated[numbers],
            None if final is None else final[numbers],
        )

    def view(self, number: int, steps: int | None = None) -> Episodes:
        """The start of one episode, or all of it, to watch. It copies nothing: a game's frames are large."""
        start, length, obs = self.offsets[number], self.lengths[number], self.observations
        rows = slice(start, start + (steps or length))
        return Episodes(
            replace(obs, newest=obs.newest[rows]) if isinstance(obs, StackedFrames) else obs[rows],
            None if self.actions is None else self.actions[rows],
            offsets_of([steps or length]),
            self.terminated[[number]] & (steps in (None, length)),
            None,
        )

    @classmethod
    def join(cls, parts: Sequence[Episodes]) -> Episodes:
        """Of parts that all have actions and final observations."""
        columns = (
            (each.observations[:], each.actions, each.lengths, each.terminated, each.final_observations)
            for each in parts
        )
        obs, actions, lengths, terminated, final = map(np.concatenate, zip(*columns, strict=True))
        return cls(obs, actions, offsets_of(lengths), terminated, final)

    def first(self, count: int) -> Episodes:
        end = self.offsets[count]
        stacked = self.observations
        return Episodes(
            replace(stacked, newest=stacked.newest[:end]) if isinstance(stacked, StackedFrames) else stacked[:end],
            None if self.actions is None else self.actions[:end],
            self.offsets[: count + 1],
            self.terminated[:count],
            None if self.final_observations is None else self.final_observations[:count],
        )


@dataclass(frozen=True)
class Demonstrations:
    """Episodes, with what only ranking and reporting may know about them."""

    episodes: Episodes
    rewards: np.ndarray | None
    env_id: str | None = None
    names: tuple[str, ...] | None = None
    clipped_actions: int = 0

    @property
    def returns(self) -> np.ndarray | None:
        return self.discounted_returns(1)

    def discounted_returns(self, gamma: float) -> np.ndarray | None:
        if self.rewards is None:
            return None
        starts, rewards = self.episodes.offsets[:-1], self.rewards
        if gamma != 1:
            rewards = rewards * gamma ** (np.arange(len(rewards)) - np.repeat(starts, self.episodes.lengths))
        return np.add.reduceat(rewards, starts, dtype=np.float64)

    def first(self, count: int) -> Demonstrations:
        episodes = self.episodes.first(count)
        rewards = None if self.rewards is None else self.rewards[: episodes.steps]
        return replace(self, episodes=episodes, rewards=rewards, names=self.names and self.names[:count])


def spread_rows(count: int, most: int) -> np.ndarray:
    """At most so many of `count` rows, evenly spread."""
    return np.unique(np.linspace(0, count - 1, most).astype(int))


def offsets_of(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
