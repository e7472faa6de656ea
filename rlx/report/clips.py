"""Clips of episodes, as MP4 files, optionally with the learned reward traced beneath."""

import re
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw

from rlx.core.protocols import Reward
from rlx.data.feature_sums import step_rewards
from rlx.data.record import Footage
from rlx.envs.screens import SKETCHES
from rlx.envs.spaces import is_image
from rlx.envs.task import Task
from rlx.evaluation.candidates import Candidate
from rlx.methods.base.rewards import SavedReward
from rlx.store.files import atomic_write

MOST_FRAMES, FRAME_RATE = 500, 20
SIDE, TRACE_HEIGHT, FONT_SIZE = 400, 96, 13
INK, CURSOR = "#1f77b4", "#d62728"


@dataclass(frozen=True)
class Look:
    """How to draw some episodes so that they look alike and play at one speed."""

    stride: int
    """Long episodes are sped up by leaving steps out."""
    replayed: bool
    """On the environment's own screen. Otherwise they are drawn from their observations."""
    ranges: tuple[tuple[float, ...], tuple[float, ...]] | None
    """Where those can only be drawn as bars: the least and the greatest of each value."""

    @classmethod
    def of(cls, task: Task, shown: Sequence[Footage], most_frames: int = MOST_FRAMES) -> Look:
        stride = -(-max(each.episode.steps - each.start for each in shown) // most_frames)
        seeded = all(each.seed is not None and each.episode.actions is not None for each in shown)
        replayed = bool(seeded and task.make_screen and not task.paint)
        if replayed or _painter(task) or is_image(task.observation_space):
            return cls(stride, replayed, None)
        values = np.vstack([_values(each) for each in shown]).astype(float)
        return cls(stride, False, (tuple(values.min(axis=0)), tuple(values.max(axis=0))))

    def rows(self, footage: Footage) -> np.ndarray:
        return np.arange(footage.start, footage.episode.steps, self.stride)


def write_clips(
    folder: Path, task: Task, candidates: Sequence[Candidate], reward: SavedReward | None
) -> dict[str, str]:
    clips = {}
    for index, each in enumerate(candidates):
        if each.footage:
            footage, path = each.footage(), folder / f"{index}_{re.sub(r'[^A-Za-z0-9]+', '_', each.name)[-60:]}.mp4"
            unknown = reward is None or (reward.reads_actions and footage.episode.actions is None)
            write_clip(path, task, footage, reward.function(task) if reward and not unknown else None)
            clips[each.name] = str(path)
    return clips


def write_clip(path: Path, task: Task, footage: Footage, reward: Reward | None = None) -> None:
    """With a count of the steps."""
    look, steps = Look.of(task, [footage]), footage.episode.steps
    trace = _trace(step_rewards(reward, footage.episode)) if reward else None
    numbered = zip(look.rows(footage), frames(task, footage, look), strict=True)
    annotated = (_annotated(frame, trace, int(row), steps) for row, frame in numbered)
    encode(path, annotated, (SIDE, SIDE + TRACE_HEIGHT * bool(trace)))


def encode(path: Path, images: Iterable[Image.Image], size: tuple[int, int], preset: str = "veryfast") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        encoded = Path(scratch, "clip.mp4")
        options = ["-preset", preset, "-movflags", "+faststart"]
        with closing(imageio_ffmpeg.write_frames(encoded, size, fps=FRAME_RATE, output_params=options)) as writer:
            writer.send(None)
            for image in images:
                writer.send(image.tobytes())
        with atomic_write(path) as file:
            file.write(encoded.read_bytes())


def read_clip(path: Path) -> Iterator[Image.Image]:
    with closing(imageio_ffmpeg.read_frames(path.resolve())) as frames:
        size = next(frames)["size"]
        yield from (Image.frombytes("RGB", size, frame) for frame in frames)


def frames(task: Task, footage: Footage, look: Look, side: int = SIDE) -> Generator[Image.Image]:
    """Squares, with nothing written on them."""
    for pixels in _pixels(task, footage, look):
        image, frame = Image.fromarray(pixels).convert("RGB"), Image.new("RGB", (side, side))
        scale = side / max(image.size)
        blocky = Image.Resampling.NEAREST if scale > 2 else Image.Resampling.BILINEAR
        image = image.resize((round(scale * image.width), round(scale * image.height)), blocky)
        frame.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
        yield frame


def _pixels(task: Task, footage: Footage, look: Look) -> Iterator[np.ndarray]:
    obs, actions, rows = footage.episode.observations, footage.episode.actions, look.rows(footage)
    if look.ranges:
        yield from _bars(_values(footage)[:: look.stride], *np.array(look.ranges))
    elif look.replayed:
        assert task.make_screen and actions is not None and footage.seed is not None
        with closing(task.make_screen()) as screen:
            screen.reset(footage.seed)
            for leading in np.split(actions, rows)[:-1]:
                for action in leading:
                    screen.step(action)
                yield screen.image()
    elif paint := _painter(task):
        yield from paint(obs[:], rows)
    else:
        yield from (obs[row].transpose(1, 2, 0) if len(obs[row]) == 3 else obs[row][-1] for row in rows)


def _painter(task: Task) -> Callable[[np.ndarray, np.ndarray], Iterator[np.ndarray]] | None:
    return task.paint or (SKETCHES.get(task.name) if task.standard else None)


def _values(footage: Footage) -> np.ndarray:
    obs = footage.episode.observations[footage.start :]
    return obs.reshape(len(obs), -1)[:, :SIDE]


def _bars(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> Iterator[np.ndarray]:
    """For an environment with no pixels: each observed value as a bar."""
    columns = np.arange(SIDE) * len(low) // SIDE
    for heights in (values - low) / (high - low + 1e-12):
        yield np.where(np.linspace(1, 0, SIDE)[:, None] <= heights[columns], 90, 255).astype(np.uint8)


def _trace(rewards: np.ndarray) -> Image.Image:
    strip = Image.new("RGB", (SIDE, TRACE_HEIGHT), "white")
    low, high = rewards.min(), rewards.max()
    heights = TRACE_HEIGHT - 5 - (TRACE_HEIGHT - 26) * (rewards - low) / (high - low + 1e-12)
    pen = ImageDraw.Draw(strip)
    pen.line(np.column_stack([np.linspace(0, SIDE - 1, len(rewards)), heights]).ravel().tolist(), INK)
    pen.text(
        (5, 3),
        f"learned reward: {low:.3g} to {high:.3g} a step, {rewards.sum():.4g} in all",
        "black",
        font_size=FONT_SIZE,
    )
    return strip


def _annotated(image: Image.Image, trace: Image.Image | None, row: int, steps: int) -> Image.Image:
    frame = image.crop((0, 0, SIDE, SIDE + TRACE_HEIGHT * bool(trace)))
    pen = ImageDraw.Draw(frame)
    count = f"step {row + 1:,} of {steps:,}"
    pen.rectangle(pen.textbbox((4, 2), count, font_size=FONT_SIZE), "black")
    pen.text((4, 2), count, "white", font_size=FONT_SIZE)
    if trace:
        frame.paste(trace, (0, SIDE))
        x = (SIDE - 1) * row / max(steps - 1, 1)
        pen.line([x, SIDE + 18, x, frame.height], CURSOR, 2)
    return frame
