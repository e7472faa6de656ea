"""Where networks run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rlx.core.errors import InputError

if TYPE_CHECKING:
    import torch

    from rlx.envs.task import Task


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
        torch.distributions.Distribution.set_default_validate_args(False)
        automatic = "cuda" if pixels and torch.cuda.is_available() else "cpu"
        return torch.device(automatic if self.device == "auto" else self.device)
