"""How unlike the demonstrator's an ending is.

A network would memorise the few that there are, so each value of the last observation has a heavy-tailed density.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

FREEDOM, REACH = 4, 3
"""Of Student's t; and the SDs of surprise, past the usual, over which an ending comes to count as a failure."""
MOST_ENDINGS = 64


class Endings(nn.Module):
    centre: Tensor
    spread: Tensor
    surprises: Tensor
    """The mean and SD for an ending of the demonstrator's. The SD is 0 if there is none."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        for name, size in (("centre", shape), ("spread", shape), ("surprises", [2])):
            self.register_buffer(name, torch.zeros(tuple(size)))

    @property
    def known(self) -> bool:
        return bool(self.surprises[1])

    def fit(self, last: Tensor) -> None:
        """`last` are standardised observations."""
        last, size = last[:MOST_ENDINGS], self.centre.numel()
        left_out = [_surprise(last[[row]], *_density(last[torch.arange(len(last)) != row])) for row in range(len(last))]
        usual = torch.cat(left_out) if len(last) > 2 else last.new_tensor([size])
        self.centre, self.spread = _density(last)
        self.surprises = torch.stack([usual.median(), usual.std(correction=0).clamp(min=0.7 * size**0.5)])

    def forward(self, last: Tensor) -> Tensor:
        """From 0, for an ending like the demonstrator's, to 1."""
        if not self.known:
            return last.new_ones(len(last))
        usual, spread = self.surprises
        return -torch.expm1(-((_surprise(last, self.centre, self.spread) - usual) / spread - 1).relu() / REACH)


def _density(last: Tensor) -> tuple[Tensor, Tensor]:
    """The fewer endings there are, the less their agreeing proves."""
    count = max(len(last), 1)
    variance = (last - (centre := last.mean(dim=0))).square().sum(dim=0) / max(count - 1, 1)
    return centre, (variance + 1 / count**2).sqrt()


def _surprise(last: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    return (FREEDOM + 1) / 2 * (((last - centre) / spread).square() / FREEDOM).log1p().flatten(1).sum(dim=1)
