"""Clips of a policy's episodes, for a teacher to compare.

All have one length, except where a termination cuts them short. Only those can say what an ending is worth, and so
what staying alive is, and a share of the clips is always of that kind.
"""

from dataclasses import dataclass, replace

import numpy as np

from rlx.core.episodes import Demonstrations, Episodes, offsets_of
from rlx.data.record import Footage
from rlx.envs.spaces import is_image
from rlx.envs.task import Task

ENDING_SHARE, SHORT, LONG = 0.25, 25, 200


@dataclass(frozen=True)
class Clip:
    episodes: Episodes
    number: int
    start: int
    end: int
    seed: int | None = None

    @property
    def steps(self) -> Episodes:
        """A copy, as an episode of its own."""
        steps = self.episodes.transitions(self.episodes.offsets[self.number] + np.arange(self.start, self.end))
        return Episodes(steps.obs, steps.actions, offsets_of([len(steps)]), steps.terminated[-1:], steps.next_obs[-1:])

    @property
    def footage(self) -> Footage:
        return Footage(self.episodes.view(self.number, self.end), self.seed, self.start)

    def true_return(self, recorded: Demonstrations) -> float:
        assert recorded.rewards is not None
        return float(recorded.rewards[self.episodes.offsets[self.number] :][self.start : self.end].sum())


def clip_lengths(task: Task, falls: bool) -> list[int]:
    """Longest first. Short clips tell most about each step, but only long ones can say how many an ending is worth."""
    long = falls and not is_image(task.observation_space)
    return sorted({min(each, task.horizon) for each in (SHORT, LONG if long else SHORT)}, reverse=True)


def cut_clips(episodes: Episodes, count: int, length: int, rng: np.random.Generator, seed: int | None) -> list[Clip]:
    """`seed` is that of the first episode, if they can be replayed."""
    lengths, clips = episodes.lengths, []
    for index in range(count):
        number = int(rng.choice(len(lengths), p=lengths / lengths.sum()))
        start = int(rng.integers(max(lengths[number] - length, 0) + 1))
        if index < ENDING_SHARE * count and episodes.terminated.any():
            number = int(rng.choice(np.flatnonzero(episodes.terminated)))
            start = max(int(lengths[number] - rng.integers(max(length // 5, 1), length + 1)), 0)
        clip = Clip(episodes, number, start, min(start + length, int(lengths[number])))
        clips.append(clip if seed is None else replace(clip, seed=seed + number))
    return list({(clip.number, clip.start): clip for clip in clips}.values())
