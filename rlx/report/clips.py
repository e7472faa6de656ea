"""Clips of episodes, as MP4 files, optionally with the learned reward traced beneath."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw

from rlx.core.protocols import Reward
from rlx.data.feature_sums import step_rewards
from rlx.data.record import Footage
from rlx.envs.spaces import is_image
from rlx.envs.task import Task
from rlx.evaluation.candidates import Candidate
from rlx.methods.base.rewards import SavedReward
from rlx.store.files import atomic_write

MOST_FRAMES, FRAME_RATE = 500, 20
SIDE, TRACE_HEIGHT, FONT_SIZE = 400, 96, 13
INK, CURSOR = "#1f77b4", "#d62728"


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
    """A long episode is sped up by leaving steps out."""
    steps = footage.episode.steps
    rows = np.arange(0, steps, -(-steps // MOST_FRAMES))
    trace = _trace(step_rewards(reward, footage.episode)) if reward else None
    size = SIDE, SIDE + TRACE_HEIGHT * bool(trace)
    with tempfile.TemporaryDirectory() as scratch:
        encoded = Path(scratch, "clip.mp4")
        options = ["-preset", "veryfast", "-movflags", "+faststart"]
        with closing(imageio_ffmpeg.write_frames(encoded, size, fps=FRAME_RATE, output_params=options)) as writer:
            writer.send(None)
            for row, pixels in zip(rows, _frames(task, footage, rows), strict=True):
                writer.send(_compose(pixels, size, trace, int(row), steps).tobytes())
        with atomic_write(path) as file:
            file.write(encoded.read_bytes())


def read_clip(path: Path) -> Iterator[Image.Image]:
    with closing(imageio_ffmpeg.read_frames(path.resolve())) as frames:
        size = next(frames)["size"]
        yield from (Image.frombytes("RGB", size, frame) for frame in frames)


def _frames(task: Task, footage: Footage, rows: np.ndarray) -> Iterator[np.ndarray]:
    obs, actions = footage.episode.observations, footage.episode.actions
    if task.paint:
        yield from task.paint(obs[:], rows)
    elif task.make_screen and footage.seed is not None and actions is not None:
        with closing(task.make_screen()) as screen:
            screen.reset(footage.seed)
            for shown in np.split(actions, rows[1:]):
                yield screen.image()
                for action in shown:
                    screen.step(action)
    elif is_image(task.observation_space):
        yield from (obs[row].transpose(1, 2, 0) if len(obs[row]) == 3 else obs[row][-1] for row in rows)
    else:
        yield from _bars(obs[:].reshape(len(obs), -1)[:, :SIDE], rows)


def _bars(obs: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For an environment with no pixels: each observed value as a bar, over its range in the episode."""
    heights = (obs - obs.min(axis=0)) / (np.ptp(obs, axis=0) + 1e-12)
    columns = np.arange(SIDE) * obs.shape[1] // SIDE
    for row in rows:
        yield np.where(np.linspace(1, 0, SIDE)[:, None] <= heights[row, columns], 90, 255).astype(np.uint8)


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


def _compose(pixels: np.ndarray, size: tuple[int, int], trace: Image.Image | None, row: int, steps: int) -> Image.Image:
    image, frame = Image.fromarray(pixels).convert("RGB"), Image.new("RGB", size)
    scale = SIDE / max(image.size)
    blocky = Image.Resampling.NEAREST if scale > 2 else Image.Resampling.BILINEAR
    image = image.resize((round(scale * image.width), round(scale * image.height)), blocky)
    frame.paste(image, ((SIDE - image.width) // 2, (SIDE - image.height) // 2))
    pen = ImageDraw.Draw(frame)
    count = f"step {row + 1:,} of {steps:,}"
    pen.rectangle(pen.textbbox((4, 2), count, font_size=FONT_SIZE), "black")
    pen.text((4, 2), count, "white", font_size=FONT_SIZE)
    if trace:
        frame.paste(trace, (0, SIDE))
        x = (SIDE - 1) * row / max(steps - 1, 1)
        pen.line([x, SIDE + 18, x, size[1]], CURSOR, 2)
    return frame
