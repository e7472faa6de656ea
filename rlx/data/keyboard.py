"""Recording a person's play from the keyboard, through gymnasium's play utility."""

import os
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import pygame
from gymnasium.utils.play import play

from rlx.core.errors import InputError
from rlx.data.record import Recorder
from rlx.envs.task import Task

LEFT, RIGHT, UP, DOWN, SPACE = pygame.K_LEFT, pygame.K_RIGHT, pygame.K_UP, pygame.K_DOWN, pygame.K_SPACE
JOYSTICK = {"UP": UP, "DOWN": DOWN, "LEFT": LEFT, "RIGHT": RIGHT, "FIRE": SPACE}
CLASSIC: dict[str, tuple[Any, Any, Any]] = {
    "CartPole-v1": (0, None, 1),
    "Acrobot-v1": (0, 1, 2),
    "MountainCar-v0": (0, 1, 2),
    "MountainCarContinuous-v0": ([-1.0], [0.0], [1.0]),
    "Pendulum-v1": ([-2.0], [0.0], [2.0]),
}
"""The actions for left, for no key, and for right. A cart is always pushed, so there no key repeats the last push."""
STEPS_PER_SECOND, ATARI_ZOOM = 15, 3
NO_KEY = -1


def key_map(task: Task) -> tuple[dict[tuple[int, ...], Any], Any]:
    """The action for each combination of keys, and the one for none."""
    if task.game:
        from rlx.envs.atari import action_names

        names = action_names(task.game)
        combinations = [tuple(key for part, key in JOYSTICK.items() if part in name) for name in names]
        return {keys or (pygame.K_RETURN,): action for action, keys in enumerate(combinations)}, 0
    if task.name not in CLASSIC:
        raise InputError(f"rlx has no keys for {task.name}. policy=keyboard plays Atari and {', '.join(CLASSIC)}.")
    left, idle, right = CLASSIC[task.name]
    return {(LEFT,): left, (RIGHT,): right}, idle


class Console(gym.Env):
    """The task as the play utility wants it. Each episode waits for its first key, and is handed over as it ends."""

    render_mode = "rgb_array"

    def __init__(self, task: Task, episodes: int, seed: int, on_episode: Callable[[Recorder], None]) -> None:
        keys, self.idle = key_map(task)
        assert task.make_screen is not None
        self.task, self.episodes, self.first_seed, self.on_episode = task, episodes, seed, on_episode
        self.actions, self.choices = list(keys.values()), {each: index for index, each in enumerate(keys)}
        self.action_space = gym.spaces.Discrete(len(keys))
        self.engine, self.screen = task.make_engine(1), task.make_screen()
        self.recorder = Recorder(keep_observations=not task.game)
        self.number, self.age, self.last = 0, 0, self.idle

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.obs = self.engine.reset(np.array([0]), np.array([self.first_seed + self.number]))
        self.screen.reset(self.first_seed + self.number)
        return self.obs, {}

    def step(self, choice: Any) -> tuple[Any, float, bool, bool, dict]:
        if (choice == NO_KEY and not self.age) or self.number == self.episodes:
            return self.obs, 0.0, False, False, {}
        self.last = self.actions[choice] if choice != NO_KEY else self.last if self.idle is None else self.idle
        action = np.array([self.last], self.task.action_space.dtype)
        outcome = self.engine.step(action)
        self.screen.step(action[0])
        self.recorder(np.array([self.number]), self.obs, action, outcome)
        self.obs, self.age = outcome.next_obs, self.age + 1
        ended = bool(outcome.terminated[0] or outcome.truncated[0]) or self.age == self.task.horizon
        if ended:
            self.end_episode()
            if self.number == self.episodes:
                pygame.event.post(pygame.event.Event(pygame.QUIT))
        return self.obs, 0.0, ended, False, {}

    def end_episode(self) -> None:
        if self.age:
            self.number, self.age = self.number + 1, 0
            self.on_episode(self.recorder)

    def render(self) -> Any:
        return self.screen.image()

    def close(self) -> None:
        self.engine.close()
        self.screen.close()


def record_from_keyboard(task: Task, episodes: int, seed: int, on_episode: Callable[[Recorder], None]) -> None:
    """Until `episodes` are played or the window is closed. An episode under way by then is kept as far as it went."""
    with Console(task, episodes, seed, on_episode) as console:
        assert isinstance(console, Console)
        try:
            zoom = ATARI_ZOOM if task.game else None
            play(console, fps=STEPS_PER_SECOND, zoom=zoom, keys_to_action=console.choices, noop=NO_KEY)
        finally:
            console.end_episode()


def check_display() -> None:
    """With no display SDL falls back on a window that nobody can see, and the game would wait for ever."""
    try:
        pygame.display.init()
    except pygame.error as error:
        raise InputError(f"policy=keyboard needs a display, and none could be opened ({error}).") from error
    if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
        raise InputError("policy=keyboard needs a display, and this terminal has none. Over ssh, try `ssh -X`.")
