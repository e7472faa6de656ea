"""The five losses that shape Bayesian REX's features. Each owns the small head that it needs."""

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from rlx.nets import networks
from rlx.nets.encoder import HIDDEN, Encoder

TEMPORAL_UNIT = 100


class RankingLoss(nn.Module):
    """T-REX: the better snippet should have the larger sum of a linear reward."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.reward = nn.Linear(features, 1, bias=False)

    def forward(
        self, phi: Tensor, snippet: Tensor, weights: Tensor, pairs: int, known: Tensor | float = 0
    ) -> tuple[Tensor, Tensor]:
        """The loss, and the share of pairs in the right order. `known` is added to each step's reward."""
        returns = phi.new_zeros(2 * pairs).index_add(0, snippet, weights * (self.reward(phi).squeeze(1) + known))
        margins = returns[0::2] - returns[1::2]
        return -functional.logsigmoid(margins).mean(), (margins > 0).float().mean()


class VaeLoss(nn.Module):
    """Reconstruct the (masked) observation from a sample around phi. Both terms are per value reconstructed."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.pixels, self.shape = encoder.inputs.pixels, encoder.inputs.shape
        self.log_variance = nn.Linear(HIDDEN, encoder.size)
        if not self.pixels:
            self.decoder = networks.mlp([encoder.size, HIDDEN, self.shape[0]], "LeakyReLU")
            return
        # Two strided layers, each tripling or quadrupling the side: a tenth of the cost of the paper's decoder.
        channels, height, width = self.shape
        seed = (16, -(-height // 12), -(-width // 12))
        self.decoder = nn.Sequential(
            *networks.mlp([encoder.size, HIDDEN, seed[0] * seed[1] * seed[2]], "LeakyReLU"),
            *(nn.LeakyReLU(), nn.Unflatten(1, seed), nn.ConvTranspose2d(16, 16, 3, 3)),
            *(nn.LeakyReLU(), nn.Conv2d(16, 16 * channels, 1), nn.PixelShuffle(4)),
        )

    def decode(self, z: Tensor) -> Tensor:
        """Pixel logits, or standardised values."""
        decoded = self.decoder(z)
        return decoded[..., : self.shape[1], : self.shape[2]] if self.pixels else decoded

    def forward(self, inputs: Tensor, hidden: Tensor, phi: Tensor) -> Tensor:
        log_variance = self.log_variance(hidden).clamp(max=10)
        decoded = self.decode(phi + torch.randn_like(phi) * (log_variance / 2).exp())
        error = functional.binary_cross_entropy_with_logits if self.pixels else functional.mse_loss
        divergence = (phi.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return error(decoded, inputs) + divergence / inputs.numel()


class TemporalLoss(nn.Module):
    """Predict the signed number of steps between two observations."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.head = nn.Linear(2 * features, 1, bias=False)

    def forward(self, phi: Tensor, other_phi: Tensor, steps: Tensor) -> Tensor:
        return functional.mse_loss(self.head(torch.cat([phi, other_phi], 1)).squeeze(1), steps / TEMPORAL_UNIT)


class InverseDynamicsLoss(nn.Module):
    """Predict the action between two consecutive observations."""

    def __init__(self, features: int, action_space: spaces.Space) -> None:
        super().__init__()
        self.actions = networks.action_inputs(action_space)
        self.head = nn.Linear(2 * features, self.actions.shape[0], bias=False)

    def forward(self, phi: Tensor, next_phi: Tensor, actions: Tensor) -> Tensor:
        predicted, target = self.head(torch.cat([phi, next_phi], 1)), self.actions(actions)
        if not self.actions.choices:
            return functional.mse_loss(predicted, target)
        parts = zip(predicted.split(self.actions.choices, 1), target.split(self.actions.choices, 1), strict=True)
        return torch.stack([functional.cross_entropy(*part) for part in parts]).mean()


class ForwardDynamicsLoss(nn.Module):
    """Predict phi several steps on, by applying one linear model once per action."""

    def __init__(self, features: int, action_space: spaces.Space) -> None:
        super().__init__()
        self.actions = networks.action_inputs(action_space)
        self.model = nn.Linear(features + self.actions.shape[0], features, bias=False)

    def forward(self, phi: Tensor, later_phi: Tensor, actions: Tensor) -> Tensor:
        """`actions` is [step, window, ...]."""
        for step in actions:
            phi = self.model(torch.cat([phi, self.actions(step)], 1))
        # A target with a gradient would reward the encoder for shrinking every feature to zero.
        return functional.mse_loss(phi, later_phi.detach())
