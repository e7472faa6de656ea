"""Several encoders, trained apart on the same episodes. Their features stand side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from rlx.core.errors import reading
from rlx.core.protocols import Metrics, State
from rlx.envs.spaces import describe, rebuild
from rlx.methods.pretraining import PretrainingLearner
from rlx.nets import networks
from rlx.nets.encoder import Encoder
from rlx.store.tensors import load_state, save_state


class Ensemble(nn.Module):
    def __init__(self, members: Sequence[Encoder]) -> None:
        super().__init__()
        self.encoders, self.members = list(members), nn.ModuleList(members)

    @torch.inference_mode()
    def features(self, obs: np.ndarray) -> np.ndarray:
        tensor = torch.as_tensor(obs, device=networks.device_of(self))
        return torch.cat([member(tensor) for member in self.members], dim=1).cpu().numpy()

    def save(self, path: Path) -> None:
        sizes = [member.size for member in self.encoders]
        space = describe(self.encoders[0].space)
        save_state(path, {"observations": space, "features": sizes, "weights": self.state_dict()})

    @classmethod
    def load(cls, path: Path) -> Ensemble:
        state = load_state(path)
        with reading(path, "Is it an rlx encoder?"):
            ensemble = cls([Encoder(rebuild(state["observations"]), size) for size in state["features"]])
            networks.load_weights(ensemble, state["weights"])
        return ensemble


class EnsembleLearner:
    """Its steps are those of each member, and its metrics their mean."""

    def __init__(self, members: Sequence[PretrainingLearner]) -> None:
        self.members, self.step = members, 0

    def advance(self) -> Metrics:
        rows = [member.advance() for member in self.members]
        self.step = self.members[0].step
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def state(self) -> State:
        return {str(index): member.state() for index, member in enumerate(self.members)}

    def restore(self, state: State) -> None:
        for index, member in enumerate(self.members):
            member.restore(state[str(index)])
        self.step = self.members[0].step
