"""Leaving the caller's process as it was found."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rlx.envs.pool import stopping_workers

_turn = threading.RLock()


@contextmanager
def borrowed(uses_torch: bool = True) -> Iterator[None]:
    """Calls take turns, since torch has one generator for all threads, and a seed must decide a run."""
    with _turn, ExitStack() as undo:
        if (here := str(Path.cwd())) not in sys.path:  # for the user's own modules, as on the command line
            sys.path.append(here)
            undo.callback(sys.path.remove, here)
        undo.enter_context(stopping_workers())
        if uses_torch:
            import torch

            distribution = torch.distributions.Distribution
            undo.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.callback(distribution.set_default_validate_args, distribution._validate_args)
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
            undo.enter_context(torch.enable_grad())
        yield
