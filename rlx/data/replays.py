"""Atari replays: a seed and the actions of each game, from which the emulator makes the frames again."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlx.core.episodes import StackedFrames, offsets_of
from rlx.core.errors import InputError
from rlx.core.limits import check_size
from rlx.core.text import read_text
from rlx.data.endings import endings_of
from rlx.data.fields import Request
from rlx.data.raw import Raw
from rlx.envs.atari import SIDE, STACK, AtariEngine, rom_name
from rlx.store.files import write_text


@dataclass(frozen=True)
class Replay:
    game: str
    seed: int
    actions: list[int]
    score: float
    name: str | None = None


def write_replays(path: Path, replays: list[Replay]) -> None:
    records = ({key: value for key, value in vars(replay).items() if value is not None} for replay in replays)
    write_text(path, "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))


def parse_replays(path: Path) -> dict[int, Replay]:
    """The replays by their line numbers."""
    replays = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = {key.lower(): value for key, value in json.loads(line).items()}
            game, seed, actions, score = (record[key] for key in ("game", "seed", "actions", "score"))
            whole = [int(value) for value in (seed, *actions)]
            if whole != [seed, *actions] or not actions or min(whole) < 0 or max(whole) >= 2**31:
                raise ValueError("the seed and the actions must be whole numbers from 0")
            name = None if record.get("name") is None else str(record["name"])
            replays[number] = Replay(rom_name(game), whole[0], whole[1:], float(score), name)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, InputError) as error:
            reason = f"no {error}" if isinstance(error, KeyError) else str(error).split(" Choose")[0]
            cure = "Each line is one JSON object with game, seed, actions and score."
            raise InputError(f"{path}, line {number}, is not a replay ({reason}). {cure}") from error
    if not replays:
        raise InputError(f"{path} holds no replays.")
    return replays


def read_replays(path: Path, request: Request) -> Raw:
    task, threads = request.task, request.threads
    replays = parse_replays(path)
    game = task.name if task else next(iter(replays.values())).game
    for number, replay in replays.items():
        if replay.game != game:
            raise InputError(f"{path}, line {number}, is a game of {replay.game}, not {game}. Choose that env.")
    offsets = offsets_of([len(replay.actions) for replay in replays.values()])
    count, steps = len(replays), offsets[-1]
    check_size(path, (steps + count * STACK) * SIDE**2)
    # Each game's frames start with the older ones of its first stack.
    newest = np.arange(steps) + (STACK - 1) * (1 + np.repeat(np.arange(count), np.diff(offsets)))
    frames = np.empty((newest[-1] + 1, SIDE, SIDE), np.uint8)
    final, terminated = np.empty((count, STACK, SIDE, SIDE), np.uint8), np.zeros(count, bool)
    rewards = np.zeros(steps, np.float32)
    numbered = list(replays.items())

    def replay_share(worker: int) -> None:
        with closing(AtariEngine(game, threads=1, count=1)) as engine:
            for index in range(worker, count, threads):
                rows, first = slice(*offsets[index : index + 2]), newest[offsets[index]]
                own_frames = frames[first - STACK + 1 : newest[rows.stop - 1] + 1]
                final[index], terminated[index] = _play(engine, path, *numbered[index], own_frames, rewards[rows])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(replay_share, range(min(threads, count))))
    names = tuple(replay.name for replay in replays.values() if replay.name)
    return Raw(
        StackedFrames(frames, newest, STACK),
        np.concatenate([replay.actions for replay in replays.values()]),
        *(rewards, offsets, endings_of({"terminated": terminated}, count), final),
        env_id=game,
        names=names if len(set(names)) == count else None,
    )


def _play(
    engine: AtariEngine, path: Path, line: int, replay: Replay, frames: np.ndarray, rewards: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Fill in one game's frames and rewards; return its last observation and whether the game was over."""
    place, cure = f"{path}, line {line},", "Was it edited, or recorded with other emulator settings?"
    choices = engine.envs.single_action_space.n  # type: ignore[attr-defined]
    if max(replay.actions) >= choices:
        raise InputError(f"{place} has action {max(replay.actions)}, but {replay.game} has 0 to {choices - 1}.")
    obs = engine.reset(np.array([0]), np.array([replay.seed]))
    frames[:STACK], over = obs[0], False
    for step, action in enumerate(np.array(replay.actions)[:, None]):
        if over:
            raise InputError(f"{place} has {len(replay.actions)} actions, but its game ends after {step}. {cure}")
        frames[STACK - 1 + step] = obs[0, -1]
        obs, reward, terminated, truncated = engine.step(action)
        rewards[step], over = reward[0], terminated[0] or truncated[0]
    if rewards.sum() != replay.score:
        raise InputError(f"{place} states a score of {replay.score:g}, but replays to {rewards.sum():g}. {cure}")
    return obs[0], bool(terminated[0])
