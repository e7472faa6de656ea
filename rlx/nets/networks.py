"""Building blocks shared by policies and reward networks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.core.episodes import Episodes
from rlx.envs.spaces import choice_counts, is_image, shape_of, visible_pixels

ACTIVATIONS = (
    *("Tanh", "ReLU", "LeakyReLU", "ELU", "GELU", "SiLU", "SELU", "CELU", "Mish", "ReLU6"),
    *("Sigmoid", "Softplus", "Softsign", "Hardtanh", "Hardswish", "Identity"),
)

STRAY_SHARE, RANGE_SHARE = 0.1, 0.03
"""An input's spread is at least these shares of how far random actions take it, and of its range. Otherwise one that
the data hold nearly still would blow up when a policy moves it."""

STATISTICS_BYTES = 2**26


def mlp(sizes: Sequence[int], activation: str) -> nn.Sequential:
    """Linear layers, each but the last followed by the activation."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), getattr(nn, activation)()]
    return nn.Sequential(*layers[:-1])


def convolutions(
    shape: Sequence[int], layers: Sequence[tuple[int, int, int]], activation: str
) -> tuple[nn.Sequential, int]:
    """Unpadded (channels, kernel, stride) layers ending in a flat vector, and that vector's size."""
    channels, height, width = shape
    modules: list[nn.Module] = []
    for outputs, kernel, stride in layers:
        kernel = min(kernel, height, width)
        modules += [nn.Conv2d(channels, outputs, kernel, stride), getattr(nn, activation)()]
        channels, height, width = outputs, (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return nn.Sequential(*modules, nn.Flatten()), channels * height * width


def initialize_orthogonally(network: nn.Module, last_gain: float) -> None:
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else 2**0.5)
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)


def _bounded(box: spaces.Box) -> np.ndarray:
    return (box.low > -1e6) & (box.high < 1e6) & (box.low < box.high)


def centre_and_radius(box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """The map from [-1, 1] to a box; the identity along its unbounded sides."""
    bounded = _bounded(box)
    low, high = np.where(bounded, box.low, -1), np.where(bounded, box.high, 1)
    return ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)


def used_range(box: Any, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and radius of the part of a box that these actions use."""
    centre, radius = centre_and_radius(box)
    bounded = _bounded(box)
    mean = actions.mean(axis=0, dtype=np.float64)
    used = np.maximum(2 * actions.std(axis=0, dtype=np.float64), np.abs(actions - mean).max(axis=0) / 2)
    own = np.where(bounded, used.clip(RANGE_SHARE * radius, radius), np.where(used > 0, used, radius))
    room = np.where(bounded, radius - own, np.inf)
    return mean.clip(centre - room, centre + room).astype(np.float32), own.astype(np.float32)


def safe_spread(spread: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """What to divide inputs by, given their SDs and their ranges. It is 1 for one that never moves."""
    return np.where(extent > 0, np.maximum(spread, RANGE_SHARE * extent), 1)


class Inputs(nn.Module):
    """Turns observations or actions into floats: standardised vectors, one-hot choices, or masked pixels in [0, 1]."""

    mean: Tensor
    scale: Tensor
    pixel_scale: Tensor
    limit: Tensor | None

    def __init__(self, space: spaces.Space, mask: Sequence[Sequence[int]] | None = None) -> None:
        super().__init__()
        self.pixels = is_image(space)
        self.choices = [] if isinstance(space, spaces.Box) else choice_counts(space)
        self.shape = (sum(self.choices),) if self.choices else shape_of(space)
        self.is_vector = not self.pixels and not self.choices
        self.register_buffer("limit", None, persistent=False)
        if self.is_vector:
            self.register_buffer("mean", torch.zeros(self.shape))
            self.register_buffer("scale", torch.ones(self.shape))
        if self.pixels:
            self.register_buffer("pixel_scale", to_tensor(visible_pixels(self.shape, mask) / 255))

    def standardize(self, mean: np.ndarray, spread: np.ndarray) -> None:
        self.mean.copy_(to_tensor(mean))
        self.scale.copy_(to_tensor(1 / spread))

    def fit(self, episodes: Episodes, rows: np.ndarray, random: Episodes | None = None) -> None:
        """Standardise vectors by the observations at `rows`, or by a random sample if they are very many."""
        if self.is_vector:
            most = STATISTICS_BYTES // (4 * self.shape[0])
            obs = episodes.observations[np.random.default_rng(0).choice(rows, most) if len(rows) > most else rows]
            mean, spread = obs.mean(axis=0, dtype=np.float64), obs.std(axis=0, dtype=np.float64)
            strayed = np.sqrt(np.mean((random.observations[:] - mean) ** 2, axis=0)) if random else 0 * mean
            self.standardize(mean, safe_spread(spread + STRAY_SHARE * strayed, np.ptp(obs, axis=0) + strayed))

    def forward(self, values: Tensor) -> Tensor:
        if self.is_vector:
            standardized = (values - self.mean) * self.scale
            return standardized if self.limit is None else standardized.clamp(-self.limit, self.limit)
        if self.pixels:
            # Channels last, for the convolutions. Stacking is ten times as fast as torch's transposing or broadcasting.
            scale = torch.stack([self.pixel_scale] * self.shape[0], dim=-1)
            return torch.stack(values.unbind(1), dim=-1).float().mul_(scale).permute(0, 3, 1, 2)
        columns = values.long().reshape(len(values), -1).T
        return torch.cat([nn.functional.one_hot(*pair) for pair in zip(columns, self.choices, strict=True)], 1).float()


def action_inputs(space: spaces.Space) -> Inputs:
    inputs = Inputs(space)
    if isinstance(space, spaces.Box):
        inputs.standardize(*centre_and_radius(space))
    return inputs


def to_tensor(array: np.ndarray | Tensor, device: torch.device | None = None) -> Tensor:
    """In single precision before it moves, since Apple's GPUs have no other."""
    tensor = torch.as_tensor(array)
    return (tensor.float() if tensor.dtype == torch.float64 else tensor).to(device)


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Such a processor trains convolutions three times as fast in it as in single precision."""
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def load_weights(network: nn.Module, arrays: dict[str, Any]) -> None:
    network.load_state_dict({name: torch.as_tensor(array) for name, array in arrays.items()})


def seed_torch(rng: np.random.Generator) -> None:
    """Seed the global generator that torch's initialisers and samplers draw from."""
    # Seeding the devices that a machine lacks takes milliseconds, in every round.
    seed = torch.manual_seed if torch.accelerator.is_available() else torch.default_generator.manual_seed
    seed(int(rng.integers(2**31)))
