"""Bayesian REX's feature map phi(s): the mean of a variational encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.core.errors import reading
from rlx.envs.spaces import describe, rebuild
from rlx.rl import networks
from rlx.store.tensors import load_state, save_state

CONVOLUTIONS = ((16, 7, 3), (32, 5, 2), (32, 3, 1), (16, 3, 1))
HIDDEN = 128


class Encoder(nn.Module):
    def __init__(self, space: spaces.Space, features: int, mask: Sequence[Sequence[int]] | None = None) -> None:
        super().__init__()
        self.space, self.size = space, features
        self.inputs = networks.Inputs(space, mask)
        if self.inputs.pixels:
            layers, width = networks.convolutions(self.inputs.shape, CONVOLUTIONS, "LeakyReLU")
        else:
            layers, width = nn.Sequential(nn.Linear(self.inputs.shape[0], 2 * HIDDEN), nn.LeakyReLU()), 2 * HIDDEN
        self.trunk = nn.Sequential(*layers, nn.Linear(width, HIDDEN), nn.LeakyReLU())
        self.mean = nn.Linear(HIDDEN, features)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, obs: Tensor) -> Tensor:
        return self.mean(self.trunk(self.inputs(obs)))

    @torch.inference_mode()
    def features(self, obs: np.ndarray) -> np.ndarray:
        return self(torch.as_tensor(obs, device=networks.device_of(self))).cpu().numpy()

    def save(self, path: Path) -> None:
        save_state(path, {"observations": describe(self.space), "features": self.size, "weights": self.state_dict()})

    @classmethod
    def load(cls, path: Path) -> "Encoder":
        state = load_state(path)
        with reading(path, "Is it an rlx encoder?"):
            encoder = cls(rebuild(state["observations"]), state["features"])
            networks.load_weights(encoder, state["weights"])
        return encoder
