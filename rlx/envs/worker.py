"""What runs inside a worker process."""

import ctypes
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs.task import Engine

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)
"""Terminals and Slurm send these to all of a job's processes. rlx needs its workers to finish the round and save."""
PR_SET_PDEATHSIG = 1

type Packed = tuple[str, tuple[int, ...], bytes]


def pack(array: np.ndarray) -> Packed:
    """Pickling small arrays themselves takes much of a message's time."""
    return array.dtype.str, array.shape[1:], array.tobytes()


def unpack(*parts: Packed) -> np.ndarray:
    """The parts' rows as one new array."""
    dtype, shape, _ = parts[0]
    return np.frombuffer(bytearray().join([data for _, _, data in parts]), dtype).reshape(-1, *shape)


class Worker(gym.Env):
    """Its share of the slots of several engines. It is an environment only so that AsyncVectorEnv can call it."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, index: int, size: int) -> None:
        self.index, self.size = index, size
        self.shares: dict[int, tuple[Engine, int, int]] = {}
        """Under each engine's key: its part here, that part's first slot, and the slot after its last."""

    def answer(self, request: str, *arguments: Any) -> tuple[Any, str | None]:
        """The result, or a traceback as text, since not every exception survives pickling."""
        try:
            return getattr(self, f"_{request}")(*arguments), None
        except BaseException:  # also a simulator's sys.exit
            return None, traceback.format_exc()

    def _start(self, parent: int, make_engine: bytes) -> None:
        _end_with(parent)
        for each in SIGNALS:
            signal.signal(each, lambda *_: None)  # SIG_IGN would pass on to processes that the simulator starts
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        os.dup2(2, 1)  # standard output is for rlx's result alone
        sys.stdout = sys.stderr
        self.make_engine = pickle.loads(make_engine)

    def _open(self, key: int, count: int) -> None:
        first, end = (count * index // self.size for index in (self.index, self.index + 1))
        if end > first:
            self.shares[key] = self.make_engine(end - first), first, end

    def _reset(self, key: int, slots: np.ndarray, seeds: np.ndarray) -> Packed | None:
        if key not in self.shares:
            return None
        engine, first, end = self.shares[key]
        own = (first <= slots) & (slots < end)
        return pack(engine.reset(slots[own] - first, seeds[own])) if own.any() else None

    def _step(self, key: int, actions: Packed) -> list[Packed] | None:
        if key not in self.shares:
            return None
        engine, first, end = self.shares[key]
        return [pack(part) for part in engine.step(unpack(actions)[first:end])]

    def _close(self, key: int | None = None) -> None:
        for each in [each for each in self.shares if key in (each, None)]:
            self.shares.pop(each)[0].close()


def _end_with(parent: int) -> None:
    """Even if the parent is killed while a simulator is busy here."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":  # unlike a thread, this also ends native code that keeps the GIL
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    else:
        threading.Thread(target=watch, daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)
