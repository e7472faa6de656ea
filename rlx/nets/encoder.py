"""The learned feature map phi(s): the mean of a variational encoder."""

from collections.abc import Sequence

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.nets import networks
from rlx.nets.parts import plugin_trunk

CONVOLUTIONS = ((16, 7, 3), (32, 5, 2), (32, 3, 1), (16, 3, 1))
HIDDEN = 128


class Encoder(nn.Module):
    def __init__(
        self,
        space: spaces.Space,
        features: int,
        mask: Sequence[Sequence[int]] | None = None,
        network: str | None = None,
    ) -> None:
        super().__init__()
        self.space, self.size, self.network = space, features, network
        self.inputs = networks.Inputs(space, mask)
        if network:
            layers, width = plugin_trunk(network, self.inputs.shape)
        elif self.inputs.pixels:
            layers, width = networks.convolutions(self.inputs.shape, CONVOLUTIONS, "LeakyReLU")
        else:
            layers, width = nn.Sequential(nn.Linear(self.inputs.shape[0], 2 * HIDDEN), nn.LeakyReLU()), 2 * HIDDEN
        self.trunk = nn.Sequential(*layers, nn.Linear(width, HIDDEN), nn.LeakyReLU())
        self.mean = nn.Linear(HIDDEN, features)
        self.to(memory_format=torch.channels_last)

    def forward(self, obs: Tensor) -> Tensor:
        return self.mean(self.trunk(self.inputs(obs)))

    @torch.no_grad()
    def project(self, matrix: Tensor) -> None:
        """Replace the features by `matrix` times them."""
        self.mean.weight, self.mean.bias = (nn.Parameter(matrix @ part) for part in (self.mean.weight, self.mean.bias))
        self.size = len(matrix)
