"""Learn rewards and policies from demonstrations. The Python API is in `rlx.api`, and loads on first use."""

import time
from importlib import import_module
from typing import Any

STARTED = time.monotonic()
"""When the process began, as nearly as Python can tell without asking the operating system."""

__version__ = "0.1.0"
__all__ = ["LearnedReward", "load_policy", "load_posterior", "load_reward"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("rlx.api"), name)
    raise AttributeError(f"module 'rlx' has no attribute '{name}'")
