"""The first layers of a policy that reads images."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlx.nets import networks

NATURE_CNN = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
NATURE_FEATURES = 512


def nature_cnn(shape: Sequence[int], features: int) -> nn.Sequential:
    layers, size = networks.convolutions(shape, NATURE_CNN, "ReLU")
    return nn.Sequential(*layers, nn.Linear(size, features), nn.ReLU())


def convolve_blocks(layer: nn.Conv2d, images: Tensor, scale: Tensor) -> Tensor:
    """A stride-4 convolution of `scale` times byte images, as a stride-1 convolution of their 4 x 4 blocks.

    On a CPU that is quicker, and four bytes move at a time into the layout that it wants. The weights take the scale.
    """
    count, channels, height, width = images.shape
    order = torch.arange(channels * height * width // 4).view(channels, height // 4, 4, -1).permute(1, 3, 0, 2)
    blocks = images.flatten(1).view(torch.int32).gather(1, order.flatten().expand(count, -1)).view(torch.uint8)
    blocks = blocks.view(count, height // 4, width // 4, 16 * channels).permute(0, 3, 1, 2)
    return nn.functional.conv2d(blocks.float(), nn.functional.pixel_unshuffle(layer.weight * scale, 4), layer.bias)


class PartsTrunk(nn.Module):
    """Reorders a vector and cuts it into parts, each given as (features, *shape). One with features is an image."""

    order: Tensor

    def __init__(self, parts: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.sizes = [math.prod(shape) for _, *shape in parts]
        self.register_buffer("order", torch.arange(sum(self.sizes)))
        self.readers = nn.ModuleList(
            nn.Sequential(nn.Unflatten(1, tuple(shape)), nature_cnn(shape, features)) if features else nn.Identity()
            for features, *shape in parts
        )

    def forward(self, values: Tensor) -> Tensor:
        parts = values[:, self.order].split(self.sizes, dim=1)
        return torch.cat([read(part) for read, part in zip(self.readers, parts, strict=True)], dim=1)
