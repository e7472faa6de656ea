"""Drawing training examples from ranked episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.core.episodes import Episodes
from rlx.methods.ranking.settings import Pretrain

FORWARD_STEPS = 5


@dataclass(frozen=True)
class SnippetPairs:
    """Pair p's better one is number 2p and its worse one 2p + 1."""

    rows: np.ndarray
    snippet: np.ndarray
    """Which snippet each row belongs to."""
    weights: np.ndarray
    """How many of its snippet's steps each row stands for."""


def draw_snippet_pairs(
    episodes: Episodes, preferences: np.ndarray, settings: Pretrain, rng: np.random.Generator
) -> SnippetPairs:
    """The better snippet starts no earlier than the worse, since play tends to get harder as an episode goes on."""
    spans, lengths = [], episodes.lengths
    for better, worse in rng.choice(preferences, settings.pairs):
        shortest = min(lengths[better], lengths[worse])
        length = min(rng.integers(settings.snippet_min, settings.snippet_max + 1), shortest)
        worse_start = rng.integers(shortest - length + 1)
        better_start = rng.integers(worse_start, lengths[better] - length + 1)
        spans += [(episodes.offsets[better] + better_start, length), (episodes.offsets[worse] + worse_start, length)]
    return _spread_over(spans, settings.frames, 1, rng)


def draw_episode_pairs(
    episodes: Episodes, preferences: np.ndarray, settings: Pretrain, rng: np.random.Generator
) -> SnippetPairs:
    """Whole episodes, weighted so that a typical one counts as much as a long snippet.

    A snippet inherits its episode's rank even where it shows the fall that ended a good run, and so teaches that
    falling is good.
    """
    chosen, lengths = rng.choice(preferences, settings.pairs).ravel(), episodes.lengths
    spans = list(zip(episodes.offsets[chosen], lengths[chosen], strict=True))
    return _spread_over(spans, settings.episode_frames, min(1, settings.snippet_max / lengths.mean()), rng)


def _spread_over(
    spans: Sequence[tuple[Any, Any]], frames: int | None, scale: float, rng: np.random.Generator
) -> SnippetPairs:
    """At most `frames` evenly spaced rows of each (start, length)."""
    rows, weights = [], []
    for start, length in spans:
        count = min(length, frames or length)
        rows.append(start + ((np.arange(count) + rng.random()) * length / count).astype(np.int64))
        weights.append(np.full(count, scale * length / count, np.float32))
    snippet = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    return SnippetPairs(np.concatenate(rows), snippet, np.concatenate(weights))


def window_starts(episodes: Episodes) -> np.ndarray:
    """The steps that have five more after them in the same episode."""
    rows = np.arange(episodes.steps)
    return rows[rows + FORWARD_STEPS < episodes.offsets[episodes.episode_of(rows) + 1]]


def nearby_rows(episodes: Episodes, rows: np.ndarray, reach: int, rng: np.random.Generator) -> np.ndarray:
    """For each row, another of the same episode at most `reach` steps before or after it."""
    episode = episodes.episode_of(rows)
    first, last = episodes.offsets[episode], episodes.offsets[episode + 1] - 1
    return rng.integers(np.maximum(first, rows - reach), np.minimum(last, rows + reach) + 1)
