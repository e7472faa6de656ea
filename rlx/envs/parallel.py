"""Engines that move to worker processes, once that is shown to save time and to change nothing."""

import logging
import math
import multiprocessing
import statistics
import time
import zlib
from collections.abc import Callable
from itertools import count as numbers
from typing import Any

import numpy as np

from rlx.envs.pool import Pool, WorkerError
from rlx.envs.task import Engine, Outcome
from rlx.envs.worker import pack, unpack

TRIAL_SECONDS, TRIAL_STEPS = 0.25, 3
"""An engine does at least this much in rlx's own process, so that a short job starts no workers."""
CALL_SECONDS, WORKER_SECONDS, BYTE_SECONDS = 4e-4, 1.5e-4, 3e-9
"""What a step costs in messages, on a slow core: once, for each worker, and for each byte of observations."""
LEAST_GAIN = 1.25
PATIENCE_SECONDS, PATIENCE_FACTOR = 300, 20
"""A worker has hung after this long, or this many times the trial's longest call if that is more."""

type MakeEngine = Callable[[int], Engine]

log = logging.getLogger(__name__)
_keys = numbers()


def best_size(seconds: float, obs_bytes: float, count: int, threads: int) -> int:
    """How many workers step `count` environments soonest, from one environment's step. 1 stands for none."""

    def cost(size: int) -> float:
        return (
            seconds * math.ceil(count / size) + CALL_SECONDS + WORKER_SECONDS * size + BYTE_SECONDS * obs_bytes * count
        )

    size = min(range(1, min(threads, count) + 1), key=cost)
    return size if cost(size) * LEAST_GAIN < seconds * count else 1


class Engines:
    """A task's `make_engine`. Its engines share one timing and one pool, so that an evaluation starts no process."""

    def __init__(self, name: str, here: MakeEngine, portable: Callable[[], MakeEngine], threads: int) -> None:
        self.name, self.here, self.portable, self.threads = name, here, portable, threads
        self.timing: tuple[float, float] | None = None
        self.pool: Pool | None = None

    def __call__(self, count: int) -> Engine:
        size = best_size(*self.timing, count, self.threads) if self.timing else min(count, self.threads)
        if size == 1 or multiprocessing.current_process().daemon:  # a daemon may have no children
            return self.here(count)
        # A new pool is worth its start only if it is much larger.
        if self.pool and not self.pool.vector.closed and size < 2 * self.pool.size:
            return WorkerEngine(self.pool, count)
        return TrialEngine(self, count)


class WorkerEngine:
    def __init__(self, pool: Pool, count: int) -> None:
        self.pool, self.key = pool, next(_keys)
        pool.call("open", self.key, count)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return unpack(*self.pool.call("reset", self.key, slots, seeds))

    def step(self, actions: np.ndarray) -> Outcome:
        return Outcome(*map(unpack, *self.pool.call("step", self.key, pack(actions)), strict=True))

    def close(self) -> None:
        if not self.pool.vector.closed:
            self.pool.call("close", self.key)


class TrialEngine:
    """Times and records its first calls. Workers repeat those, and take over only if every result is the same."""

    def __init__(self, engines: Engines, count: int) -> None:
        started = time.perf_counter()
        self.engines, self.count, self.engine = engines, count, engines.here(count)
        self.longest, self.spent, self.on_trial = time.perf_counter() - started, 0.0, True
        self.calls: list[tuple[str, list[np.ndarray], int]] = []
        self.step_seconds: list[float] = []

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self._recorded("reset", slots, seeds) if self.on_trial else self.engine.reset(slots, seeds)

    def step(self, actions: np.ndarray) -> Outcome:
        if not self.on_trial:
            return self.engine.step(actions)
        outcome = self._recorded("step", actions)
        if self.spent > TRIAL_SECONDS and len(self.step_seconds) >= TRIAL_STEPS:
            timing = statistics.median(self.step_seconds) / self.count, outcome.next_obs[0].nbytes
            self.engines.timing, self.on_trial = timing, False
            if (size := best_size(*timing, self.count, self.engines.threads)) > 1:
                self._move(size)
            self.calls.clear()
        return outcome

    def _recorded(self, method: str, *arguments: np.ndarray) -> Any:
        kept, started = [each.copy() for each in arguments], time.perf_counter()
        result = getattr(self.engine, method)(*arguments)
        seconds = time.perf_counter() - started
        self.spent, self.longest = self.spent + seconds, max(self.longest, seconds)
        self.step_seconds += [seconds] * (method == "step")
        self.calls.append((method, kept, _checksum(result)))
        return result

    def _move(self, size: int) -> None:
        engines, pool = self.engines, None
        try:
            pool = Pool(engines.name, engines.portable(), size, max(PATIENCE_SECONDS, PATIENCE_FACTOR * self.longest))
            moved = WorkerEngine(pool, self.count)
            if any(_checksum(getattr(moved, method)(*given)) != checksum for method, given, checksum in self.calls):
                raise WorkerError(
                    f"{engines.name} gives other results in a worker process. "
                    "Does it draw random numbers other than from self.np_random, or read global state?"
                )
        except Exception as error:  # pickling and starting processes can fail in many ways, and the run needs neither
            reason = str(error) if isinstance(error, WorkerError) else f"{engines.name} cannot be moved ({error!r})."
            log.warning(f"{reason.splitlines()[0]} It stays in this process, on one core.")
            engines.threads = 1
            if pool:
                pool.stop()
        else:
            log.info(f"{engines.name} is slow to step, so it runs in {size} worker processes.")
            self.engine.close()
            self.engine, engines.pool = moved, pool

    def close(self) -> None:
        self.engine.close()


def _checksum(result: np.ndarray | Outcome) -> int:
    return zlib.crc32(b"".join(part.tobytes() for part in result))
