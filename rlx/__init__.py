"""Learn rewards and policies from demonstrations. Each name loads on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlx.core import errors  # noqa: F401 (`except rlx.core.errors.InputError` needs no other import)
from rlx.core.version import __version__

if TYPE_CHECKING:
    from rlx.api import LearnedReward, evaluate, load_policy, load_posterior, load_reward, mcmc, train
    from rlx.core.errors import InputError
    from rlx.core.plugins import register
    from rlx.core.settings import one_of, positive, setting, within

_HOMES = {
    "rlx.api": ("LearnedReward", "evaluate", "load_policy", "load_posterior", "load_reward", "mcmc", "train"),
    "rlx.core.errors": ("InputError",),
    "rlx.core.plugins": ("register",),
    "rlx.core.settings": ("one_of", "positive", "setting", "within"),
}
__all__ = [
    "InputError", "LearnedReward", "__version__", "evaluate", "load_policy", "load_posterior", "load_reward",
    "mcmc", "one_of", "positive", "register", "setting", "train", "within",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'rlx' has no attribute '{name}'")
