"""Where episodes end, in any file with a row per step."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlx.core.errors import InputError
from rlx.data.names import EPISODE, SOURCE, STEP, TRIAL, is_a, label, plain

CHUNK_VALUES = 2**20


@dataclass(frozen=True)
class Numbering:
    """The columns that say which episode a row belongs to, and where in it."""

    episode: str | None
    groups: list[str]
    """With `episode`, they tell episodes apart: each session or environment may count from 0."""
    step: str | None

    @classmethod
    def among(cls, names: Iterable[str]) -> Numbering:
        names = list(names)
        episodes, trials, sources, steps = (
            [name for name in names if is_a(plain(name), kind)] for kind in (EPISODE, TRIAL, SOURCE, STEP)
        )
        episode = next(iter(episodes + trials), None)
        steps.sort(key=lambda name: ("ep" not in plain(name).replace("step", ""), "step" not in plain(name)))
        return cls(episode, [name for name in episodes + trials + sources if name != episode], next(iter(steps), None))

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.episode, *self.groups, self.step) if name]


def arrange(
    path: Path, numbering: Numbering, columns: Mapping[str, np.ndarray], flagged: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of episode and step, and in that order which of them is an episode's last.

    An episode ends wherever its number changes or its steps start again. But vector environments log their episodes
    interleaved, and spreadsheets get sorted, so rows of one number stay together where they carry on from each other.
    """
    rows = np.arange(len(flagged))
    keys = np.zeros(len(rows), np.int64)
    for name in filter(None, (numbering.episode, *numbering.groups)):
        codes = np.unique(columns[name], return_inverse=True)[1]
        # A seed that is drawn anew at each step groups nothing.
        if name == numbering.episode or codes.max() < len(rows) / 2:
            keys = np.unique(keys * len(rows) + codes, return_inverse=True)[1]
    interleaved = np.count_nonzero(np.diff(keys)) > len(rows) / 2
    order = np.argsort(keys, kind="stable")
    if numbering.step is None:
        ends = (np.diff(order) != 1) & (not interleaved)
        # Some logs repeat a flag on several rows of one episode.
        ends |= flagged[order][:-1] & ~(flagged[order][1:] & bool(numbering.episode))
    else:
        steps = columns[numbering.step].astype(float)
        by_step = np.lexsort([steps, keys])
        if numbering.episode and (np.diff(keys[by_step]) | (np.diff(steps[by_step]) != 0)).all():
            order = by_step
        gaps, same = np.diff(steps[order]), np.diff(keys[order]) == 0
        repeated = same & (gaps == 0) & (steps[order][1:] > steps.min())
        if repeated.any():
            raise InputError(
                f"{path} has {numbering.step} {steps[order][repeated.argmax()]:g} twice in one episode. "
                "Remove the copy, or give each episode its own number in a column named 'episode'."
            )
        ends = (gaps <= 0) | ((np.diff(order) != 1) & (gaps != 1) & (not interleaved))
        ends |= flagged[order][:-1] & (not numbering.episode)
    ends = np.append(ends | (np.diff(keys[order]) != 0), True)
    starts = np.flatnonzero(np.roll(ends, 1))
    as_in_file = np.argsort(
        np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(rows))), stable=True
    )
    return order[as_in_file], ends[as_in_file]


def episode_names(numbers: Sequence[object]) -> tuple[str, ...] | None:
    """None where the file's numbers are the row numbers. One that comes twice gives 3#1 and 3#2."""
    labels = [label(number) for number in numbers]
    if labels == [str(row) for row in range(len(labels))]:
        return None
    counts, seen = Counter(labels), Counter[str]()
    names = []
    for name in labels:
        seen[name] += 1
        names.append(f"{name}#{seen[name]}" if counts[name] > 1 else name)
    return tuple(names)


def breaks(obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    """The rows whose next observation is not the next row's."""
    ends, chunk = np.ones(len(obs), bool), max(1, CHUNK_VALUES // obs[0].size)
    sample = np.nan_to_num(obs[:: 1 + len(obs) // chunk], posinf=0, neginf=0)
    tolerance = 1e-3 * sample.std(axis=0) * (sample % 1 != 0).any()
    for start in range(0, len(obs) - 1, chunk):
        following = obs[start + 1 : start + 1 + chunk]
        rows = slice(start, start + len(following))
        ends[rows] = ~np.isclose(next_obs[rows], following, 0, tolerance).reshape(len(following), -1).all(axis=1)
    return ends


def cut_at_limit(ends: np.ndarray, horizon: int) -> None:
    """Mark the time limits that a file left out, where the environment puts them."""
    last = np.flatnonzero(ends)
    starts = np.concatenate([[0], last[:-1] + 1])
    for start, end in np.column_stack([starts, last])[last - starts >= horizon]:
        ends[start + horizon - 1 : end : horizon] = True


def resets(obs: np.ndarray) -> bool:
    """Whether these ever jump back towards their start, which one episode does not."""
    if obs.dtype.kind != "f" or len(obs) < 3:
        return False
    obs = obs.reshape(len(obs), -1)
    moves, away = np.abs(np.diff(obs, axis=0)), np.linalg.norm((obs - obs[0]) / (obs.std(axis=0) + 1e-30), axis=1)
    jumps = (moves > 3 * np.quantile(moves, 0.9, axis=0)).any(axis=1)
    return bool((jumps & (away[1:] < away[:-1] / 2)).any())
