"""The settings of pre-training."""

from typing import Any

from rlx.core import plugins
from rlx.core.errors import InputError
from rlx.core.settings import Settings, positive, setting, within


class Pretrain(Settings):
    vae: float = within(0)
    temporal: float = within(0)
    inverse: float = within(0)
    forward: float = within(0)
    ranking: float = within(0)
    sparsity: float = within(0)
    losses: list[Any] = setting([])
    pairs: int = within(1, 4096)
    snippet_min: int = within(1)
    snippet_max: int = within(1)
    frames: int | None = within(1)
    episode_frames: int | None = within(1)
    shift: int = within(0, 16)
    windows: int = within(1, 65_536)
    lr: float = positive()
    weight_decay: float = within(0)

    def check(self) -> None:
        if self.snippet_min > self.snippet_max:
            raise InputError("pretrain.snippet_min is above pretrain.snippet_max. Lower it.")

    def loss_weights(self, has_actions: bool) -> dict[str, float]:
        """The losses that are on. The two dynamics losses need actions."""
        names = ["ranking", "vae", "temporal", *(["inverse", "forward"] if has_actions else [])]
        own = {name: getattr(self, name) for name in names if getattr(self, name)}
        return own | {plugins.parse(spec)[0]: 1.0 for spec in self.losses}
