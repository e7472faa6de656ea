"""Several encoders, trained apart on the same episodes. Their features stand side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from rlx.core.errors import reading
from rlx.envs.spaces import describe, rebuild
from rlx.nets import networks
from rlx.nets.encoder import Encoder
from rlx.store.tensors import load_state, save_state


class Ensemble(nn.Module):
    def __init__(self, members: Sequence[Encoder]) -> None:
        super().__init__()
        self.encoders, self.members = list(members), nn.ModuleList(members)

    @torch.inference_mode()
    def features(self, obs: np.ndarray) -> np.ndarray:
        tensor = networks.to_tensor(obs, networks.device_of(self))
        return torch.cat([member(tensor) for member in self.members], dim=1).cpu().numpy()

    def save(self, path: Path) -> None:
        sizes = [member.size for member in self.encoders]
        space, network = describe(self.encoders[0].space), self.encoders[0].network
        plugin = {"network": network} if network else {}
        save_state(path, {"observations": space, "features": sizes, "weights": self.state_dict(), **plugin})

    @classmethod
    def load(cls, path: Path) -> Ensemble:
        state = load_state(path)
        with reading(path, "Is it an rlx encoder?"):
            space, network = rebuild(state["observations"]), state.get("network")
            ensemble = cls([Encoder(space, size, None, network) for size in state["features"]])
            networks.load_weights(ensemble, state["weights"])
        return ensemble
