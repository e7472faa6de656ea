"""Scripted Atari players, which see only the frames. They make ranked sets, and stand in for people's styles of play.

The four styles are for Breakout, as in `rlx evaluate algo=brex env=breakout 'policies=[atari_players:good]'`.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from harness import OUTPUTS

from rlx.data.replays import Replay, write_replays
from rlx.data.sources import BUNDLED
from rlx.envs.atari import AtariEngine, action_names

type Player = Callable[[np.ndarray], int]
RANKED = 16
NOOP, FIRE, RIGHT, LEFT, RIGHT_FIRE, LEFT_FIRE = 0, 1, 2, 3, 7, 8


def habit(game: str, rng: np.random.Generator) -> Player:
    """Blind, with likes of its own among the actions, each of which it holds for a while."""
    count = len(action_names(game))
    likes, hold, action = rng.dirichlet(np.full(count, 4 / count + 0.2)), np.exp(rng.uniform(0, np.log(12))), NOOP

    def act(obs: np.ndarray) -> int:
        nonlocal action
        action = int(rng.choice(count, p=likes)) if rng.random() < 1 / hold else action
        return action

    return act


def paddle(rng: np.random.Generator, skill: float, serves: float = 1, aim: int = 1) -> Player:
    """Breakout. It fidgets before it `serves`, and then heads for the ball, or with `aim` -1 away from it."""

    def act(obs: np.ndarray) -> int:
        before, now = (np.flatnonzero(frame[38:74, 5:79].max(axis=0)) for frame in obs[-2:])
        if not len(now):
            return FIRE if rng.random() < serves else int(rng.choice([RIGHT, LEFT]))
        if rng.random() > skill:
            return int(rng.choice([NOOP, RIGHT, LEFT]))
        was, bat = (np.median(np.flatnonzero(frame[76, 5:81] > 40)[:4]) + 2 for frame in obs[-2:])
        lead = 2 * (now.mean() - before.mean()) if len(before) else 0
        gap = aim * (now.mean() + lead - bat - (bat - was) / 2)
        return NOOP if abs(gap) < 3 else RIGHT if gap > 0 else LEFT

    return act


def driver(rng: np.random.Generator, skill: float, haste: float) -> Player:
    """Enduro. On a share `skill` of the steps it heads for the clearest lane, and on a share `haste` goes too fast."""
    rows, lanes = np.arange(28, 55), np.array([0.24, 0.5, 0.76])

    def act(obs: np.ndarray) -> int:
        frame = obs[-1, :, 5:]
        marks = np.abs(frame - np.median(frame, axis=1, keepdims=True)) > 5
        left, right = marks.argmax(axis=1), frame.shape[1] - 1 - marks[:, ::-1].argmax(axis=1)
        across = (np.arange(frame.shape[1]) - left[:, None]) / (right - left).clip(1)[:, None]
        in_lane = marks[rows, :, None] & (np.abs(across[rows, :, None] - lanes) < 0.09)
        danger = (np.exp((rows - rows[-1]) / 7)[:, None] * in_lane.any(axis=1)).max(axis=0)
        own = np.convolve(np.abs(frame[56:61] - np.median(frame[56:61])).sum(axis=0), np.ones(8), "same").argmax()
        gaps = lanes - np.median(across[56:61, own])
        crossing = 0.3 * danger[1] * (np.abs(gaps) > 0.35)
        gap = gaps[(danger + crossing + 0.03 * (lanes != 0.5) + 0.05 * np.abs(gaps)).argmin()]
        turn = 0 if abs(gap) < 0.06 or rng.random() > skill else 1 if gap > 0 else 2
        quick = marks[55, max(own - 2, 0) : own + 3].all()  # the car rises on the screen with its speed
        return [[NOOP, RIGHT, LEFT], [FIRE, RIGHT_FIRE, LEFT_FIRE]][int(not quick or rng.random() < haste)][turn]

    return act


def player(game: str, rng: np.random.Generator) -> Player:
    if game == "breakout":
        return paddle(rng, rng.uniform(0.3, 1), 1 / rng.uniform(1, 25))
    return driver(rng, rng.random() ** 2, rng.random() ** 4) if game == "enduro" else habit(game, rng)


def play(game: str, seeds: range) -> list[Replay]:
    """A whole game for each seed, each by a player of its own."""
    replays = []
    with closing(AtariEngine(game, threads=1, count=1)) as engine:
        for seed in seeds:
            act, actions, score, over = player(game, np.random.default_rng(seed)), [], 0, False
            obs = engine.reset(np.array([0]), np.array([seed]))
            while not over:
                actions.append(act(obs[0]))
                obs, reward, terminated, truncated = engine.step(np.array(actions[-1:]))
                score, over = score + int(reward[0]), terminated[0] or truncated[0]
            replays.append(Replay(game, seed, actions, score))
    return replays


def scripted_games(game: str, seeds: range) -> Path:
    path = OUTPUTS / "games" / f"{game}-{seeds.start}-{seeds.stop}.jsonl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_replays(path, play(game, seeds))
    return path


def ranked_games(game: str) -> list[str]:
    """The overrides for a game and its ranked set: the bundled one, or else scripted players'."""
    bundled = any(BUNDLED.glob(f"{game}.*"))
    return ["env=atari", f"env.game={game}", *([] if bundled else [f"demos={scripted_games(game, range(RANKED))}"])]


def run_folder(game: str, *parts: object) -> str:
    """As an override. The recipe and the benchmark find each other's rewards there."""
    return f"run={OUTPUTS / 'atari' / game / '-'.join(map(str, parts))}"


_rng = np.random.default_rng(0)
good, bad = paddle(_rng, 1), paddle(_rng, 0.4)
deceptive, pessimal = paddle(_rng, 1, serves=0.005, aim=-1), paddle(_rng, 1, aim=-1)
