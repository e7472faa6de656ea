"""Atari games on ale-py's vector environment, with its default preprocessing and unclipped scores."""

import math
import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
from gymnasium import spaces

from rlx.core.errors import InputError, unknown
from rlx.envs.screens import AtariScreen
from rlx.envs.settings import AtariEnv
from rlx.envs.task import Outcome, Task

STACK, SIDE = 4, 84

SEED_SPACING = 1000
"""Seeding reloads the ROM, which takes as long as 250 steps. Resuming replays the steps since each seeding."""

MASKS: dict[str, tuple[tuple[int, ...], ...]] = {
    "beam_rider": ((0, 15), (73, 83)),
    "breakout": ((0, 9),),
    "demon_attack": ((0, 7), (75, 83)),
    "enduro": ((64, 83),),
    "freeway": ((0, 5),),
    "hero": ((54, 83),),
    "montezuma_revenge": ((0, 9),),
    "ms_pacman": ((69, 83),),
    "pong": ((0, 9),),
    "qbert": ((0, 12),),
    "seaquest": ((0, 11), (68, 83)),
    "space_invaders": ((0, 9), (74, 77, 44, 50)),  # the lives appear among the cannon's own rows
    "video_pinball": ((0, 14),),
}
"""Where the 84 x 84 frame shows the score or the lives."""


class AtariEngine:
    def __init__(self, game: str, threads: int, count: int) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self.envs = AtariVectorEnv(game, count, num_threads=min(threads, count), reward_clipping=False)
        self.lives = np.zeros(count, np.int32)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        obs, info = self.envs.reset(seed=seeds, options={"reset_mask": np.isin(range(self.envs.num_envs), slots)})
        self.lives[slots] = info["lives"][slots]
        return obs[slots]

    def step(self, actions: np.ndarray) -> Outcome:
        obs, reward, terminated, truncated, info = self.envs.step(actions.astype(np.int64, copy=False))
        self.lives = info["lives"]
        return Outcome(obs, reward, terminated, truncated)

    def close(self) -> None:
        self.envs.close()


class PracticeEngine(AtariEngine):
    """For training alone. With `by_life`, it notes each lost life and presses FIRE for the next.

    Otherwise a reward that counts time would teach a policy never to serve the ball.
    """

    def __init__(self, game: str, threads: int, by_life: bool, count: int) -> None:
        super().__init__(game, threads, count)
        self.fire = action_names(game).index("FIRE") if "FIRE" in action_names(game) else 0
        self.by_life, self.lost_life = by_life, np.zeros(count, bool)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self.lost_life[slots] = False
        return super().reset(slots, seeds)

    def step(self, actions: np.ndarray) -> Outcome:
        before = self.lives
        outcome = super().step(np.where(self.lost_life, self.fire, actions))
        self.lost_life = (self.lives < before) & self.by_life
        return outcome


class AtariTask(Task):
    samples_actions = can_stall = keeps_replays = True

    def reward_mask(self) -> tuple[tuple[int, ...], ...]:
        if self.mask is None:
            raise InputError(
                f"rlx does not know where {self.game} shows its score and lives, and a reward must not see them. Give "
                f"those rows of the {SIDE} x {SIDE} frame, such as 'env.mask=[[0,9]]', or 'env.mask=[]' for none."
            )
        return self.mask

    def for_training(self, by_life: bool, replayable: bool) -> Task:
        make_engine = partial(PracticeEngine, self.name, self.parallel_episodes, by_life)
        return replace(self, make_engine=make_engine, seed_spacing=SEED_SPACING if replayable else math.inf)


def rom_name(game: str) -> str:
    """ale-py's name for a game, however it is spelled: beam_rider for BeamRider."""
    from ale_py import roms

    names = {name.replace("_", ""): name for name in roms.get_all_rom_ids()}
    key = re.sub(r"[^a-z0-9]", "", game.lower())
    if key not in names:
        raise unknown("Atari game", game, names.values())
    return names[key]


@cache
def action_names(game: str) -> list[str]:
    from ale_py import ALEInterface, LoggerMode, roms

    ALEInterface.setLoggerMode(LoggerMode.Error)
    console, rom = ALEInterface(), str(roms.get_rom_path(game))
    if console.isSupportedROM(rom) is None:  # loading it would end the process
        raise InputError(f"ale-py has the ROM of {game} but cannot run it. Choose another env.game.")
    console.loadROM(rom)
    return [action.name for action in console.getMinimalActionSet()]


def atari_task(settings: AtariEnv, threads: int) -> Task:
    if settings.game is None:
        raise InputError("env=atari needs env.game, such as env.game=pong.")
    game = rom_name(settings.game)
    for area in settings.mask or []:
        ranges = zip(area[::2], area[1::2], strict=False)
        if len(area) not in (2, 4) or not all(0 <= first <= last < SIDE for first, last in ranges):
            raise InputError(
                f"env.mask has {area}, but each entry is a first and a last row from 0 to {SIDE - 1}, "
                "and optionally a first and a last column."
            )
    return AtariTask(
        name=game,
        observation_space=spaces.Box(0, 255, (STACK, SIDE, SIDE), np.uint8),
        action_space=spaces.Discrete(len(action_names(game))),
        horizon=settings.horizon,
        make_engine=partial(AtariEngine, game, threads),
        make_screen=partial(AtariScreen, game),
        body=game,
        game=game,
        mask=MASKS.get(game) if settings.mask is None else tuple(map(tuple, settings.mask)),
        parallel_episodes=threads,
    )
