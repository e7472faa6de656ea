"""Starting, calling and stopping worker processes. Every job imports this, so its heavy imports wait."""

import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.util import Finalize
from typing import Any
from weakref import WeakSet

from rlx.core.errors import RlxError

CLOSING_SECONDS = 5
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_pools: WeakSet[Pool] = WeakSet()


class Pool:
    """Gymnasium's AsyncVectorEnv, with one message to each worker for all of that worker's environments.

    loky starts them as new interpreters. A fork would inherit threads, locks and CUDA, and multiprocessing's
    spawn would run the user's script again.
    """

    def __init__(self, name: str, make_engine: Callable[[int], Any], size: int, patience: float) -> None:
        import cloudpickle
        import joblib.externals.loky  # noqa: F401 (it registers its context)
        from gymnasium.vector import AsyncVectorEnv

        from rlx.envs.worker import SIGNALS, Worker

        self.name, self.size, self.patience = name, size, patience
        pickled = cloudpickle.dumps(make_engine)
        workers: list[Any] = [partial(Worker, index, size) for index in range(size)]
        with _inherited(SIGNALS):
            # They are not daemons, so that a simulator may start processes of its own.
            self.vector: Any = AsyncVectorEnv(workers, shared_memory=False, context="loky", daemon=False)
            # Unlike weakref's, this finaliser runs before multiprocessing waits for its children at exit.
            self.stop = Finalize(self, _stop, [self.vector], exitpriority=0)
        _pools.add(self)
        self.call("start", os.getpid(), pickled)

    def call(self, request: str, *arguments: Any) -> list[Any]:
        """The answers of the workers that have one, in their order."""
        try:
            answers = _ask(self.vector, self.patience, request, *arguments)
        except BaseException as error:  # the workers are out of step from here on
            statuses = [process.exitcode for process in self.vector.processes if _has_ended(process)]
            _kill(self.vector)
            if isinstance(error, TimeoutError):
                raise self._failure(f"hung in a worker process: no answer in {self.patience:.0f} s") from None
            if isinstance(error, EOFError | ConnectionError):
                raise self._failure(f"crashed in a worker process{_in_words(statuses)}") from None
            raise
        for _, trace in answers:
            if trace:
                raise self._failure(f"failed in a worker process: {trace.splitlines()[-1]}", f"\n{trace.rstrip()}")
        return [answer for answer, _ in answers if answer is not None]

    def _failure(self, what: str, details: str = "") -> WorkerError:
        cure = "What was saved is intact: repeat the command to resume, with threads=1 to do without workers."
        return WorkerError(f"{self.name} {what.rstrip('.')}.\n{cure}{details}")


class WorkerError(RlxError):
    """Its first line says what went wrong."""


@contextmanager
def stopping_workers() -> Iterator[None]:
    """Around a job, since its process may go on to others."""
    try:
        yield
    finally:
        for pool in list(_pools):
            pool.stop()


@contextmanager
def _inherited(blocked: tuple[int, ...]) -> Iterator[None]:
    """Processes that start here get one thread each, and no signal until they are ready for it."""
    unset = [name for name in THREAD_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "1"))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _ask(vector: Any, patience: float, *request: Any) -> Any:
    vector.call_async("answer", *request)
    for pipe, process in zip(vector.parent_pipes, vector.processes, strict=True):
        answered = select.poll()  # the pipe's own `poll` takes as long as reading the answer
        answered.register(pipe, select.POLLIN)
        # Seconds are counted, not read from a clock, so that a job that was suspended has not hung.
        while not answered.poll(1000):
            patience -= 1
            if not process.is_alive():  # a child of the simulator's holds the pipe open
                raise EOFError
            if patience <= 0:
                raise TimeoutError
    return vector.call_wait()


def _has_ended(process: Any) -> bool:
    process.join(0.05)  # its pipe closes a moment before it has a status
    return not process.is_alive()


def _in_words(statuses: list[int]) -> str:
    if not statuses:
        return ""
    return f" (exit status {statuses[0]})" if statuses[0] >= 0 else f" ({signal.strsignal(-statuses[0])})"


def _stop(vector: Any) -> None:
    try:
        with suppress(Exception):
            _ask(vector, CLOSING_SECONDS, "close")
    finally:
        _kill(vector)


def _kill(vector: Any) -> None:
    """AsyncVectorEnv's own `close` waits for ever for a worker that hangs."""
    vector.closed = True
    for pipe, process in zip(vector.parent_pipes, vector.processes, strict=True):
        if process.is_alive():
            os.kill(process.pid, signal.SIGKILL)
        process.join()
        pipe.close()
