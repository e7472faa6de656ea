"""Scripted demonstrators whose skill is a dial, for tasks that rlx has no tuned settings for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

LONGEST_LAPSE = 8
GAINS = [0.076, 0.802, 4.055, 0.155, 0.537, 0.605]


@dataclass(frozen=True)
class Scripted:
    env_id: str
    expert: Callable[[np.ndarray], Any]
    idle: Callable[[np.ndarray], Any]
    """A policy that stalls: it does nothing, or puts off the end."""
    mediocre: tuple[float, float]
    """The skills of the ranked episodes."""
    set_aside: bool = False
    """Whether it played no part in the model's design."""

    def record(self, skills: Sequence[float | None], seed: int) -> list[dict[str, np.ndarray]]:
        """An episode for each skill: the share of time without a lapse into a random action. None stalls."""
        env, rng, episodes = gym.make(self.env_id), np.random.default_rng(seed), []
        env.action_space.seed(seed)
        for skill in skills:
            obs, steps, over, left = env.reset(seed=int(rng.integers(2**31)))[0], [], False, 0
            while not over:
                if not left:
                    left = rng.integers(1, LONGEST_LAPSE + 1)
                    lapse = env.action_space.sample() if skill is not None and rng.random() > skill else None
                action = (self.idle if skill is None else self.expert)(obs) if lapse is None else lapse
                if isinstance(space := env.action_space, gym.spaces.Box):
                    action = np.clip(action, space.low, space.high).astype(np.float32)
                next_obs, reward, terminated, truncated, _ = env.step(action)
                seen = [gym.spaces.flatten(env.observation_space, each) for each in (obs, next_obs)]
                steps.append((seen[0], action, seen[1], reward, terminated, truncated and not terminated))
                obs, over, left = next_obs, terminated or truncated, left - 1
            names = ("observations", "actions", "next_observations", "rewards", "terminals", "timeouts")
            episodes.append(dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True)))
        return episodes

    def ranked(self, seed: int, count: int = 24) -> list[dict[str, np.ndarray]]:
        return self.record(np.linspace(*self.mediocre, count).tolist(), seed)


def save(path: Path, episodes: list[dict[str, np.ndarray]], rewards: bool = True) -> Path:
    names = [name for name in episodes[0] if rewards or name != "rewards"]
    np.savez(path, **{name: np.concatenate([each[name] for each in episodes]) for name in names})
    return path


def returns_of(episodes: list[dict[str, np.ndarray]]) -> np.ndarray:
    return np.array([each["rewards"].sum() for each in episodes])


def dock(obs: np.ndarray) -> list[float]:
    x, y, vx, vy = obs * [1e-3, 1e-3, 1e3, 1e3]
    return [4 * (-min(0.25 + 0.3 * x, 1.2) - vx), 4 * (-0.7 * y - vy)]


def heat(obs: np.ndarray) -> int:
    return int(np.clip(round((20.9 - obs[0] - 0.05 * (obs[1] - obs[0])) / 0.7), 0, 2))


def seek_goal(obs: np.ndarray) -> np.ndarray:
    goal, pit = obs[2:4] / np.linalg.norm(obs[2:4]), obs[4:] / np.linalg.norm(obs[4:])
    if np.linalg.norm(obs[4:]) < 0.48 and goal @ pit > 0:
        goal = goal - 1.1 * (goal @ pit) * pit
    return goal / np.abs(goal).max()


def steer_ferry(obs: np.ndarray) -> int:
    heading = obs[1] + 8 * obs[3]
    return 2 if heading > 6 else 3 if heading < -8 else 1


def swing_up(obs: np.ndarray) -> list[float]:
    angle, speed = math.atan2(obs[1], obs[0]), obs[2]
    if obs[0] > 0.85:
        return [-10 * angle - 2 * speed]
    return [math.copysign(2, speed * (15 - speed**2 / 2 - 15 * obs[0]))]


def reach(obs: np.ndarray) -> np.ndarray:
    first, second = np.arctan2(obs[2:4], obs[:2])
    distance = min(np.linalg.norm(obs[4:6]), 0.209)
    elbow = math.copysign(math.acos(np.clip((distance**2 - 0.0221) / 0.022, -0.98, 1)), second)
    shoulder = math.atan2(obs[5], obs[4]) - math.atan2(0.11 * math.sin(elbow), 0.1 + 0.11 * math.cos(elbow))
    return 0.15 * np.array([math.remainder(shoulder - first, math.tau), elbow - second]) - 0.025 * obs[6:8]


def balance_two_poles(obs: np.ndarray) -> list[float]:
    """The gains are those of a linear-quadratic regulator about the upright."""
    return [-np.dot(GAINS, [obs[0], *np.arctan2(obs[1:3], obs[3:5]), *obs[5:8]])]


def deliver(obs: dict[str, Any]) -> np.ndarray:
    return np.clip(0.6 * (obs["parcel"] * (1 - obs["laden"]) - obs["position"]) - obs["velocity"], -60, 60)


TASKS = {
    "docking": Scripted("control_tasks:Docking-v0", dock, lambda obs: -4e3 * obs[2:], (0.2, 0.7)),
    "thermostat": Scripted("control_tasks:Thermostat-v0", heat, lambda obs: 0, (0.05, 0.55)),
    "goal_and_pit": Scripted("control_tasks:GoalAndPit-v0", seek_goal, lambda obs: [0, 0], (0.1, 0.55)),
    "pursuit": Scripted(
        "control_tasks:Pursuit-v0", lambda obs: 2 * (obs[2:4] - obs[:2]) - 4 * obs[4:], lambda obs: [0, 0], (0.05, 0.5)
    ),
    "pendulum": Scripted("Pendulum-v1", swing_up, lambda obs: [0], (0.1, 0.6)),
    "cart_pole": Scripted(
        "CartPole-v1", lambda obs: int(obs @ [0.1, 0.3, 5, 1] > 0), lambda obs: int(obs[1] < 0), (0.3, 0.8)
    ),
    "mountain_car": Scripted("MountainCar-v0", lambda obs: 2 * int(obs[1] > 0), lambda obs: 1, (0.55, 0.85)),
    "reacher": Scripted("Reacher-v5", reach, lambda obs: [0, 0], (0.3, 0.8)),
    "reactor": Scripted(
        "control_tasks:Reactor-v0", lambda obs: [36 + 6 * (obs[1] - 377)], lambda obs: [100], (0.05, 0.5), True
    ),
    "ferry": Scripted(
        "control_tasks:Ferry-v0", steer_ferry, lambda obs: 2 * int(obs[1] + 8 * obs[3] > 0), (0.15, 0.6), True
    ),
    "acrobot": Scripted("Acrobot-v1", lambda obs: 2 * int(obs[5] > 0), lambda obs: 1, (0.2, 0.6), True),
    "double_pendulum": Scripted("InvertedDoublePendulum-v5", balance_two_poles, lambda obs: [0], (0.8, 0.97), True),
}
IMITATED = {
    **{name: TASKS[name] for name in ("docking", "thermostat", "goal_and_pit", "pursuit", "mountain_car")},
    "double_pendulum": replace(TASKS["double_pendulum"], set_aside=False),
    **{name: replace(TASKS[name], set_aside=True) for name in ("reactor", "ferry", "reacher")},
    "courier": Scripted("control_tasks:Courier-v0", deliver, lambda obs: [0, 0], (0.3, 0.8), True),
    "hill_climb": Scripted(
        "MountainCarContinuous-v0", lambda obs: [0.5 * np.tanh(300 * obs[1] + 0.5)], lambda obs: [0], (0.5, 0.9), True
    ),
}
"""For GAIL and AIRL, with LunarLander as a twelfth, which is set aside too."""
