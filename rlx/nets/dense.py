"""Small dense networks without autograd, whose bookkeeping costs more than their arithmetic."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

aten = torch.ops.aten

ACTIVATIONS: dict[type, tuple[Callable[..., Tensor], Callable[..., Tensor], Callable[..., np.ndarray]]] = {
    nn.Tanh: (torch.tanh_, aten.tanh_backward.default, np.tanh),
    nn.ReLU: (torch.relu_, lambda slope, x: aten.threshold_backward.default(slope, x, 0), lambda x: np.maximum(x, 0)),
    nn.SiLU: (nn.functional.silu, aten.silu_backward.default, lambda x: (half := 0.5 * x) * np.tanh(half) + half),
}
"""The function, its backward pass, and the function in NumPy. It works in place if its output gives its slope."""


def is_dense(layers: Iterable[nn.Module]) -> bool:
    return all(type(layer) in (nn.Linear, nn.LayerNorm, *ACTIVATIONS) for layer in layers)


def in_numpy(layers: Iterable[nn.Module]) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Linear layers and activations as functions of arrays. They share the weights' memory, and so follow training."""

    def linear(weight: np.ndarray, bias: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return lambda x: x.dot(weight.T) + bias

    return [
        linear(*(each.detach().numpy() for each in layer.parameters()))
        if isinstance(layer, nn.Linear)
        else ACTIVATIONS[type(layer)][2]
        for layer in layers
    ]


class Dense:
    """Both passes through layers that are `is_dense`. Use it where torch records no gradients.

    It holds on to the parameters' `grad`, and each backward pass writes over those.
    """

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        self.layers = []
        for layer in layers:
            parameters = list(layer.parameters())
            for each in parameters:
                if each.grad is None and each.requires_grad:
                    each.grad = torch.zeros_like(each)
            self.layers.append((type(layer), [each.data for each in parameters], [each.grad for each in parameters]))
        self.seen: list[Any] = []

    def __call__(self, x: Tensor) -> Tensor:
        self.seen = []
        for kind, weights, _ in self.layers:
            self.seen.append(x)
            if kind is nn.Linear:
                x = x.mm(weights[0].T).add_(weights[1])  # quicker than addmm
            elif kind is nn.LayerNorm:
                x, *moments = torch.native_layer_norm(x, x.shape[1:], weights[0], weights[1], 1e-5)
                self.seen[-1] = self.seen[-1], moments
            else:
                x = ACTIVATIONS[kind][0](x)
        return x

    def backward(self, slope: Tensor, to_weights: bool = True, to_inputs: bool = False) -> Tensor:
        """Carry a loss's slope back from the outputs of the last call."""
        for (kind, weights, gradients), x in zip(reversed(self.layers), reversed(self.seen), strict=True):
            if kind is nn.Linear:
                if to_weights:
                    torch.mm(slope.T, x, out=gradients[0])
                    torch.sum(slope, 0, out=gradients[1])
                if to_inputs or x is not self.seen[0]:
                    slope = slope.mm(weights[0])
            elif kind is nn.LayerNorm:
                wanted = [True, to_weights, to_weights]
                slope, *own = aten.native_layer_norm_backward.default(
                    slope, x[0], slope.shape[1:], *x[1], *weights, wanted
                )
                for gradient, value in zip(gradients, own, strict=True) if to_weights else ():
                    gradient.copy_(value)  # type: ignore[union-attr]
            else:
                slope = ACTIVATIONS[kind][1](slope, x)
        return slope
