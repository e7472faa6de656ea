"""A small task from pixels, registered as `pixel_task:Chase-v0`, with a scripted demonstrator."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CELLS, CELL = 6, 6
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Chase(gym.Env):
    """Steer the red square onto the green one, which earns 1 and moves it somewhere new."""

    observation_space = spaces.Box(0, 255, (CELLS * CELL, CELLS * CELL, 3), np.uint8)
    action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.player = self.np_random.integers(CELLS, size=2)
        self._move_target()
        return self._draw(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.player = (self.player + MOVES[action]).clip(0, CELLS - 1)
        caught = bool((self.player == self.target).all())
        if caught:
            self._move_target()
        return self._draw(), float(caught), False, False, {}

    def _move_target(self) -> None:
        offset = np.divmod(self.np_random.integers(1, CELLS**2), CELLS)
        self.target = (self.player + offset) % CELLS

    def _draw(self) -> np.ndarray:
        image = np.zeros(self.observation_space.shape, np.uint8)
        for channel, (row, column) in enumerate(CELL * np.array([self.player, self.target])):
            image[row : row + CELL, column : column + CELL, channel] = 255
        return image


class Demonstrator:
    """Steps along the axis on which the target is farther away."""

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        cells = obs[:, :2, ::CELL, ::CELL].reshape(len(obs), 2, -1).argmax(axis=2)
        player, target = np.stack(np.divmod(cells, CELLS), axis=2).transpose(1, 0, 2)
        return ((target - player) @ MOVES.T).argmax(axis=1)


gym.register("Chase-v0", Chase, max_episode_steps=40)
