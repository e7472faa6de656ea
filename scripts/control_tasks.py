"""Small tasks with what users' own have: odd units, useless sensors, and endings both good and bad.

Each runs as `env=gym env.id=control_tasks:Docking-v0`, with this folder on the path.
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Control(gym.Env):
    """A subclass gives `start`, and `move`, which returns the reward and whether the episode terminates."""

    size: int
    state: list[float]

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (self.size,), np.float32)

    def start(self) -> list[float]:
        raise NotImplementedError

    def move(self, action: Any) -> tuple[float, bool]:
        raise NotImplementedError

    def observe(self) -> np.ndarray:
        return np.array(self.state, np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.start()
        return self.observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, terminated = self.move(np.asarray(action).tolist())
        return self.observe(), reward, terminated, False, {}


class Docking(Control):
    """Reach the port slowly and on its axis. Distances are in millimetres and speeds in kilometres a second."""

    size, action_space = 4, Box(-1, 1, (2,), np.float32)

    def start(self) -> list[float]:
        return self.np_random.uniform([4, -2, -0.3, -0.2], [7, 2, 0, 0.2]).tolist()

    def observe(self) -> np.ndarray:
        return np.multiply(self.state, [1e3, 1e3, 1e-3, 1e-3], dtype=np.float32)

    def move(self, action: list[float]) -> tuple[float, bool]:
        x, y, vx, vy = self.state
        vx, vy = vx + 0.1 * action[0], vy + 0.1 * action[1]
        self.state = [x := x + 0.2 * vx, y := y + 0.2 * vy, vx, vy]
        cost = 0.03 * math.hypot(x, y) + 0.1 * (action[0] ** 2 + action[1] ** 2)
        if x > 0:
            return -cost, False
        return (50 if math.hypot(vx, vy) < 0.5 and abs(y) < 0.5 else -50) - cost, True


class Thermostat(Control):
    """Hold a room at 21 degrees with a heater that costs. Ten of its twelve sensors are noise."""

    size, action_space = 12, Discrete(3)

    def start(self) -> list[float]:
        return [*self.np_random.uniform([14, 0], [26, 14]).tolist(), *self.np_random.standard_normal(10).tolist()]

    def move(self, action: int) -> tuple[float, bool]:
        inside, outside, *idle = self.state
        noise = self.np_random.standard_normal(12).tolist()
        inside += 0.05 * (outside - inside) + 0.7 * action + 0.1 * noise[0]
        self.state = [
            inside,
            outside + 0.2 * noise[1],
            *(0.9 * a + 0.4 * b for a, b in zip(idle, noise[2:], strict=True)),
        ]
        return -abs(inside - 21) - 0.4 * action, False


class GoalAndPit(Control):
    """Both end the episode, both move between episodes, and every step costs. It sees where each lies from itself."""

    size, action_space = 6, Box(-1, 1, (2,), np.float32)

    def start(self) -> list[float]:
        while True:
            here, goal, pit = self.np_random.uniform(-1, 1, (3, 2))
            if math.dist(here, goal) > 1 and min(math.dist(pit, here), math.dist(pit, goal)) > 0.5:
                return [*here.tolist(), *(goal - here).tolist(), *(pit - here).tolist()]

    def move(self, action: list[float]) -> tuple[float, bool]:
        x, y, goal_x, goal_y, pit_x, pit_y = self.state
        dx, dy = (min(max(at + 0.08 * push, -1.2), 1.2) - at for at, push in zip((x, y), action, strict=True))
        self.state = [x + dx, y + dy, goal_x - dx, goal_y - dy, pit_x - dx, pit_y - dy]
        won, fell = math.hypot(*self.state[2:4]) < 0.15, math.hypot(*self.state[4:]) < 0.3
        return -0.1 + 10 * won - 10 * fell, won or fell


class Pursuit(Control):
    """Stay near a wandering target. It sees both positions, so the reward is no sum of terms in one input each."""

    size, action_space = 6, Box(-1, 1, (2,), np.float32)

    def start(self) -> list[float]:
        return [*self.np_random.uniform(-2, 2, 4).tolist(), 0, 0]

    def move(self, action: list[float]) -> tuple[float, bool]:
        x, y, target_x, target_y, vx, vy = self.state
        noise = self.np_random.standard_normal(2).tolist()
        vx, vy = 0.7 * vx + 0.06 * action[0], 0.7 * vy + 0.06 * action[1]
        target_x, target_y = 0.99 * target_x + 0.1 * noise[0], 0.99 * target_y + 0.1 * noise[1]
        self.state = [x := x + vx, y := y + vy, target_x, target_y, vx, vy]
        return -math.hypot(x - target_x, y - target_y) - 0.05 * (action[0] ** 2 + action[1] ** 2), False


class Reactor(Control):
    """Hotter makes more product, and too hot runs away. Temperatures are in kelvin, and one gauge never moves."""

    size, action_space = 4, Box(0, 100, (1,), np.float32)

    def start(self) -> list[float]:
        return [*self.np_random.uniform([0.7, 330, 290], [1, 345, 300]).tolist(), 101_325]

    def move(self, action: list[float]) -> tuple[float, bool]:
        reagent, temperature, coolant, pressure = self.state
        made = 0.03 * reagent * math.exp((temperature - 350) / 20)
        temperature += 1.2 + 30 * made - 0.0008 * action[0] * (temperature - coolant) + self.np_random.normal(0, 0.4)
        self.state = [reagent + 0.1 * (1 - reagent) - made, temperature, coolant, pressure]
        return 20 * made - 0.002 * action[0] - 30 * (temperature > 385), temperature > 385


class Ferry(Control):
    """Cross a river to the jetty, against a current that varies. Thrust costs, and the weir downstream wrecks."""

    size, action_space = 5, Discrete(4)

    def start(self) -> list[float]:
        return [0, self.np_random.uniform(-20, 20), 0, 0, self.np_random.uniform(0.1, 0.5)]

    def move(self, action: int) -> tuple[float, bool]:
        across, along, forward, drift, current = self.state
        forward = 0.85 * forward + 0.4 * (action == 1)
        drift = 0.85 * drift + 0.4 * ((action == 3) - (action == 2)) + 0.3 * current
        self.state = [across := across + forward, along := along + drift, forward, drift, current]
        cost = 0.1 + 0.2 * (action > 0)
        if along > 70:
            return -40 - cost, True
        return (max(60 - 2 * abs(along), 0) if across > 80 else 0) - cost, across > 80


class Courier(Control):
    """Fetch a parcel and bring it home. It observes a Dict, in metres, and its thrust has no bounds but saturates."""

    action_space = Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self) -> None:
        place = Box(-np.inf, np.inf, (2,), np.float32)
        self.observation_space = Dict(laden=Discrete(2), parcel=place, position=place, velocity=place)

    def start(self) -> list[float]:
        return [0, *self.np_random.uniform([100, -300, -50, -50], [400, 300, 50, 50]).tolist(), 0, 0]

    def observe(self) -> Any:
        parcel, position, velocity = np.float32(self.state[1:]).reshape(3, 2)
        return {"laden": int(self.state[0]), "parcel": parcel, "position": position, "velocity": velocity}

    def move(self, action: list[float]) -> tuple[float, bool]:
        laden, parcel_x, parcel_y, x, y, vx, vy = self.state
        vx, vy = (0.7 * speed + 6 * math.tanh(push / 40) for speed, push in zip((vx, vy), action, strict=True))
        x, y = x + vx, y + vy
        found, home = not laden and math.hypot(x - parcel_x, y - parcel_y) < 35, bool(laden) and math.hypot(x, y) < 35
        self.state = [laden or found, parcel_x, parcel_y, x, y, vx, vy]
        return -0.1 + 10 * found + 20 * home, home


HORIZONS = {Docking: 200, Thermostat: 100, GoalAndPit: 100, Pursuit: 100, Reactor: 150, Ferry: 150, Courier: 150}
for task, horizon in HORIZONS.items():
    gym.register(f"{task.__name__}-v0", task, max_episode_steps=horizon)
