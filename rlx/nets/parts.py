"""Parts that several networks have: a plug-in's first layers, and the cost of reading many inputs."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from rlx.core import plugins
from rlx.core.errors import InputError

SPARSITY_REACH = 1.0
"""In SDs of the demonstrations."""


def plugin_trunk(spec: str, shape: Sequence[int]) -> tuple[nn.Sequential, int]:
    """A user's network from encoded observations to features, and their number."""
    trunk = plugins.bind("network", spec)(tuple(shape))
    if not isinstance(trunk, nn.Module):
        raise InputError(f"the network {spec} must return a torch.nn.Module.")
    trunk = nn.Sequential(trunk, nn.Flatten()).eval()  # a reward or an action must not depend on the rest of its batch
    with torch.no_grad():
        return trunk, trunk(torch.zeros(1, *shape)).shape[1]


def sparsity_loss(reward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """The sum over inputs of the reward's root-mean-square slope along each, around the demonstrations.

    A dozen episodes differ in many ways besides merit. This prefers the reward that reads the fewest values, and the
    straightest line through them, which is the one that still points somewhere beyond the best episode.
    """
    nearby = (inputs + SPARSITY_REACH * torch.randn_like(inputs)).requires_grad_()
    (slopes,) = torch.autograd.grad(reward(nearby).sum(), nearby, create_graph=True)
    return (slopes.square().mean(dim=0) + 1e-10).sqrt().sum()
