"""Environments that are slow enough for worker processes, used as `env.id=slow_envs:Name-v0`."""

import ctypes
import multiprocessing
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from toy_envs import Noise


class Trouble(Exception):
    def __init__(self, what, where):  # like many, it cannot be unpickled
        super().__init__(f"{what} in {where}")


class Slow(Noise):
    """It ends at random. In a worker it leaves its process's number, and does what the file `trouble` says."""

    def __init__(self, seconds=0.002, sloppy=False, **spaces):
        super().__init__(**spaces)
        self.seconds, self.sloppy = seconds, sloppy
        self.in_worker = multiprocessing.current_process().name.startswith("Worker")
        if self.in_worker:
            Path(f"{os.getpid()}.pid").touch()
            os.write(1, b"native code prints too\n")

    def step(self, action):
        time.sleep(self.seconds)
        if self.in_worker and Path("trouble").exists():
            self.misbehave(Path("trouble").read_text())
        obs, reward, *_ = super().step(action)
        draw = np.random.random() if self.sloppy else self.np_random.random()  # noqa: NPY002
        return obs, reward + draw, draw < 0.1, False, {}

    def misbehave(self, how):
        if how == "raise":
            raise Trouble("a loose wire", "the left wheel")
        if how == "exit":
            os._exit(7)
        if how == "kill":
            os.kill(os.getpid(), 9)
        if how == "hang":
            Path(f"{os.getpid()}.hung").touch()
            while True:
                ctypes.PyDLL(None).sleep(60)  # it keeps the GIL


class Sleep(gym.Wrapper):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


gym.register("Slow-v0", Slow, max_episode_steps=12)
