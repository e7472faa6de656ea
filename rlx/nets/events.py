"""Features of a step between two images: where things came, went or moved, and how suddenly. No game is assumed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlx.core.episodes import Transitions

BANDS, JUMP_BANDS, CELLS = (14, 7, 4, 2, 1), (7, 4, 2, 1), 6
"""How many of each fit into an image's side."""
JUMP_SIZES = 0.6 * 4.0 ** -np.arange(1, 7)
"""As shares of a white image: from a flash of the whole screen down to a pixel or so."""
CONTRAST = 16
"""In grey levels. A flow counts a stronger edge no more, so that dark things weigh as much as bright ones."""
JUMPS = ("row_jump", "column_jump")
FEW_EVENTS, RARE = 24, 0.05
FLICKER = 0.2
"""A feature's SD between episodes over that of a random walk with its steps. Below this its share is cut."""


def event_families(steps: Transitions, visible: np.ndarray) -> dict[str, Callable[[], np.ndarray]]:
    """Summed over an episode, a signed change is what came or went for good, and a jump counts sudden changes.

    A flow is then how far things went down, or to the right.
    """
    before, after = (_newest_frame(obs) for obs in (steps.obs, steps.next_obs))
    change = np.subtract(after, before, dtype=np.float32) * (visible / np.float32(256))  # sums stay exact
    height, width = visible.shape
    rows, moving = change @ np.ones(width, np.float32), np.abs(change) @ _windows(width, [CELLS], 1)
    bands, sizes = _windows(height, BANDS, 2), visible.size * JUMP_SIZES
    both = np.add(after, before, dtype=np.float32) * (visible / np.float32(256))
    return {
        "band_change": lambda: rows @ bands,
        "band_motion": lambda: moving.sum(axis=2) @ bands,
        "cell_motion": lambda: (_windows(height, [CELLS], 1).T @ moving).reshape(len(change), -1),
        "row_jump": lambda: _jumps(rows @ _windows(height, JUMP_BANDS, 2), sizes),
        "column_jump": lambda: _jumps(change.sum(axis=1) @ _windows(width, JUMP_BANDS[:-1], 2), sizes),
        "flow_down": lambda: _flow(both, change) @ bands[1:-1],
        "flow_right": lambda: _flow(both.mT, change.mT) @ _windows(width, JUMP_BANDS, 2)[1:-1],
    }


def event_shares(name: str, sums: np.ndarray, lengths: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each feature's part of its family's share, given its `sums[episode]` and its `spread` between steps.

    Rewards in games are rare, so rare jumps get more. A feature that flickers gets little, even if its sums order
    the episodes, since the flicker would drown the events in each step's reward.
    """
    totals, shares = sums.sum(axis=0), np.ones(sums.shape[1])
    if name in JUMPS:
        shares = (totals / FEW_EVENTS).clip(1e-2, 1) ** 2 / (totals / lengths.sum() / RARE).clip(1)
    steadiness = sums.std(axis=0) / (spread * np.sqrt(lengths.mean()))
    return shares / shares.sum() * (steadiness / FLICKER).clip(1e-3, 1) ** 3


def _flow(images: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Downwards, through each inner row: an edge that moves changes its pixels against its own slope."""
    limit = CONTRAST / 256
    slopes = (images[:, :-2] - images[:, 2:]).clip(-limit, limit)
    return np.einsum("nrc,nrc->nr", slopes, change[:, 1:-1].clip(-limit, limit))


def _jumps(changes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    both = np.hstack([changes, -changes])
    return (both[..., None] > sizes).reshape(len(changes), -1)


def _windows(size: int, counts: Sequence[int], overlap: int) -> np.ndarray:
    """[pixel, window]: for each count, windows of that share of the size, `overlap` of them over each pixel."""
    place = (np.arange(size)[:, None] + 0.5) / size
    return np.hstack([(place * n - np.arange((n - 1) * overlap + 1) / overlap) // 1 == 0 for n in counts], dtype="f")


def _newest_frame(images: Any) -> np.ndarray:
    """Three channels are colours, and any others a stack. During training, images are tensors on the device."""
    frames = images if images.shape[1] == 3 else images[:, -1]
    frames = frames if isinstance(frames, np.ndarray) else frames.numpy(force=True)
    return frames.sum(axis=1, dtype=np.float32) if frames.ndim > 3 else frames
