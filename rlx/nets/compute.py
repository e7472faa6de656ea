"""Where networks run."""

import ctypes
import platform
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rlx.core.errors import InputError

if TYPE_CHECKING:
    import torch

    from rlx.envs.task import Task

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def _keep_freed_memory() -> None:
    """glibc would return each minibatch's activations to the system, and page them in again: a tenth of the time."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**28)


def usable_cores() -> int:
    from joblib import cpu_count  # unlike Python's, it knows a container's quota

    return int(cpu_count())


@dataclass(frozen=True)
class Compute:
    threads: int = 1
    device: str = "cpu"

    def check(self) -> None:
        if self.device not in ("auto", "cpu"):
            import torch

            kind, _, index = self.device.partition(":")
            if int(index or 0) >= getattr(torch, kind).device_count():
                raise InputError(f"device={self.device} is not available on this machine. Use device=cpu.")

    def start(self, task: Task) -> torch.device:
        """Set torch up. Small dense networks are fastest on one CPU thread; convolutions take all there is."""
        import torch

        from rlx.envs.spaces import is_image

        self.check()
        pixels = is_image(task.observation_space)
        torch.set_num_threads(self.threads if pixels else 1)
        if pixels:
            _keep_freed_memory()
        torch.distributions.Distribution.set_default_validate_args(False)
        automatic = "cuda" if pixels and torch.cuda.is_available() else "cpu"
        return torch.device(automatic if self.device == "auto" else self.device)
