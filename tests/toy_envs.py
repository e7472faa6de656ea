"""Small environments with unusual spaces, used as `env.id=toy_envs:Name-v0`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SPACES = {
    "box": lambda: spaces.Box(-3, 7, (2, 2), np.float64),
    "discrete": lambda: spaces.Discrete(5),
    "offset": lambda: spaces.Discrete(3, start=-1),
    "multi": lambda: spaces.MultiDiscrete([2, 3]),
    "dict": lambda: spaces.Dict({"speed": spaces.Box(-1, 1, (2,)), "gear": spaces.Discrete(3)}),
    "image": lambda: spaces.Box(0, 255, (40, 44, 3), np.uint8),
}


class Noise(gym.Env):
    """Random observations from any space. It prints, as users' environments do."""

    def __init__(self, observations="box", actions="discrete", nan_after=None):
        self.observation_space, self.action_space = SPACES[observations](), SPACES[actions]()
        self.nan_after, self.steps = nan_after, 0
        print("made an environment")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        broken = self.nan_after is not None and self.steps > self.nan_after
        return self.observation_space.sample(), np.nan if broken else float(np.sum(action)), False, False, {}


class Corridor(gym.Env):
    """Action 1 ends the episode at once, and action 0 walks on."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.position += 1
        return np.float32([self.position / 40]), 1.0, bool(action == 1), False, {}


gym.register("Noise-v0", Noise, max_episode_steps=12)
gym.register("Corridor-v0", Corridor, max_episode_steps=40)


class Slide(gym.Env):
    """The action sets the speed, times `gear`, and the reward is that speed. The second value is a distraction."""

    observation_space = spaces.Box(-10, 10, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, gear=1.0, pay=1.0, crash=False):
        self.gear, self.pay, self.crash = gear, pay, crash

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0, self.np_random.normal()]), {}

    def step(self, action):
        if self.crash:
            raise ZeroDivisionError("the simulator broke")
        speed = self.gear * float(action[0])
        return np.float32([speed, self.np_random.normal()]), self.pay * speed, False, False, {}


gym.register("Slide-v0", Slide, max_episode_steps=20)


class OtherUnits(gym.Wrapper):
    """Powers of two, so that rounding is the same."""

    SEEN, ACTED = np.float32([2**12, 2**-10, 1]), 2**6

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.Box(env.action_space.low * self.ACTED, env.action_space.high * self.ACTED)

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return obs * self.SEEN, info

    def step(self, action):
        obs, *rest = self.env.step(action / self.ACTED)
        return obs * self.SEEN, *rest


class Doors(gym.Env):
    """Both ends of the hall end the episode, as soon as each other. Only the last state shows which was the way out."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        side = over * (2 * action - 1)
        return np.float32([self.time / 4, side]), float(side), over, False, {}


gym.register("Doors-v0", Doors, max_episode_steps=20)


def faster(left, right):
    return "left" if left["actions"].sum() > right["actions"].sum() else "right"


def moody(left, right):
    """It does what the file `mood` says, after three answers."""
    with Path("asked").open("a") as log:
        print(left["observations"].sum(), file=log)
    mood = Path("mood").read_text() if len(Path("asked").read_text().split()) > 3 else "calm"
    if mood == "angry":
        raise KeyError("no")
    return faster(left, right) if mood == "calm" else mood


class Paid(gym.RewardWrapper):
    def __init__(self, env, pay=1):
        super().__init__(env)
        self.pay = pay

    def reward(self, reward):
        return self.pay * reward
