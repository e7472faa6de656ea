"""The one policy network: what rlx trains, saves, and turns other libraries' policies into."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import make_proba_distribution
from torch import Tensor, nn

from rlx.core.errors import InputError, reading
from rlx.envs.spaces import choice_counts, describe, in_words, is_image, rebuild
from rlx.envs.task import Task
from rlx.nets import dense, networks
from rlx.nets.parts import plugin_trunk
from rlx.nets.trunks import NATURE_FEATURES, PartsTrunk, convolve_blocks, nature_cnn
from rlx.store.tensors import load_state, save_state

MOTION_GAIN = 8
HIGHEST_LOG_STD = 2.0


@dataclass(frozen=True)
class Architecture:
    hidden: Sequence[int]
    activation: str = "Tanh"
    image_features: int = NATURE_FEATURES
    squash: bool = False
    """Continuous actions pass through tanh, as SAC's do, instead of being clipped."""
    greedy: bool = False
    """The policy never draws its actions, like DQN's."""
    epsilon: float = 0.0
    """The share of a greedy policy's drawn actions that are uniformly random."""
    noise: str = "constant"
    """What sets the Gaussian's SD: "constant", "state" (SAC's layer), "gsde", or "lost" if it was not saved."""
    lowest_log_std: float = -20.0
    input_limit: float | Sequence[float] | None = None
    output_limit: float | None = None
    """The two limits are clippings that other libraries' policies rely on."""
    parts: Sequence[Sequence[int]] = ()
    """For `PartsTrunk`, where another library's policy does not read images as rlx does."""
    network: str | None = None
    """A plug-in that reads the observation."""
    mixed: bool = False
    """The policy always draws its actions, since the mixture is what was optimised."""

    def __post_init__(self) -> None:
        if self.activation not in networks.ACTIVATIONS:
            raise ValueError(f"its activation {self.activation} is not one of {', '.join(networks.ACTIVATIONS)}")


class _Views(NamedTuple):
    """An actor's layers in NumPy, if it has them all. They share the weights' memory, until `weight` moves."""

    weight: Tensor
    address: int
    layers: list[Callable[[np.ndarray], np.ndarray]]


class Actor(nn.Module):
    """A Gaussian or categorical policy that carries its own input normaliser.

    The distribution is over *raw* actions; `to_actions` maps those into the environment's bounds.
    """

    centre: Tensor
    radius: Tensor
    trunk: nn.Module
    noise: nn.Linear | None
    _views: _Views | None
    in_bfloat16 = False
    """Whether the convolutions compute in that type. The weights stay in single precision."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, design: Architecture, log_std: float = 0.0
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space, self.design = observation_space, action_space, design
        self.inputs = networks.Inputs(spaces.flatten_space(observation_space) if design.parts else observation_space)
        self.trunk, self.feature_size = nn.Sequential(), self.inputs.shape[0]
        if design.parts:
            self.trunk = PartsTrunk(design.parts)
            self.feature_size = sum(features or shape[0] for features, *shape in design.parts)
        elif design.network:
            self.trunk, self.feature_size = plugin_trunk(design.network, self.inputs.shape)
        elif self.inputs.pixels:
            self.trunk, self.feature_size = nature_cnn(self.inputs.shape, design.image_features), design.image_features
        self.choices = [] if isinstance(action_space, spaces.Box) else choice_counts(action_space)
        if isinstance(action_space, spaces.Box):
            self.log_std = nn.Parameter(torch.full(action_space.shape, float(log_std)))
            centre, radius = networks.centre_and_radius(action_space)
            self.register_buffer("centre", torch.tensor(centre))
            self.register_buffer("radius", torch.tensor(radius))
        outputs = sum(self.choices) or len(self.log_std)
        self.head = networks.mlp([self.feature_size, *design.hidden, outputs], design.activation)
        self._distribution = make_proba_distribution(action_space)
        self.noise = None
        self.redesign()

    @classmethod
    def untrained(
        cls, task: Task, hidden: Sequence[int], activation: str, log_std: float, network: str | None = None
    ) -> Actor:
        # As in SB3, the convolutions' last layer is a pixel policy's only hidden one.
        convolutional = is_image(task.observation_space) and not network
        design = Architecture([] if convolutional else hidden, activation, network=network)
        actor = cls(task.observation_space, task.action_space, design, log_std)
        networks.initialize_orthogonally(actor.head if network else actor, last_gain=0.01)
        if task.game and not network:
            actor._attend_to_motion()
        return actor

    @classmethod
    @torch.no_grad()
    def from_table(cls, task: Task, table: np.ndarray) -> Actor:
        """`table` holds the probabilities [state, action]."""
        actor = cls(task.observation_space, task.action_space, Architecture([], mixed=True))
        actor.weighted_layers[0].weight.copy_(torch.tensor(np.log(table.T + 1e-20)))
        nn.init.zeros_(actor.weighted_layers[0].bias)  # type: ignore[arg-type]
        return actor

    @torch.no_grad()
    def table(self, states: np.ndarray) -> np.ndarray:
        """The probabilities of discrete actions."""
        return (
            self.head(self.features(networks.to_tensor(states, networks.device_of(self))))
            .double()
            .softmax(1)
            .numpy(force=True)
        )

    @torch.no_grad()
    def _attend_to_motion(self) -> None:
        """Let the first filters read the newest frame and, amplified, the changes between frames.

        A ball is two pixels of an image that otherwise stands still, and plain random filters take long to find it.
        """
        weight = self.weighted_layers[0].weight
        frames = torch.eye(weight.shape[1])
        readings = torch.cat([MOTION_GAIN * frames.diff(dim=0), frames[-1:]])
        weight.copy_(torch.einsum("orhw,rf->ofhw", weight, readings))

    @property
    def weighted_layers(self) -> list[nn.Linear | nn.Conv2d]:
        """From the observation to the most likely action."""
        layers = [*self.trunk.modules(), *self.head]
        return [layer for layer in layers if isinstance(layer, nn.Linear | nn.Conv2d)]

    def redesign(self, **changes: Any) -> None:
        """Change parts of the architecture that leave `weighted_layers` as they are."""
        self.design = design = replace(self.design, **changes)
        self._views = None
        last = self.weighted_layers[-1].weight
        self.inputs.limit = None if design.input_limit is None else last.new_tensor(design.input_limit)
        if design.noise not in ("state", "gsde"):
            self.noise = None
        elif self.noise is None:
            self.noise = nn.Linear(last.shape[1], len(last)).to(last.device)

    def fit_actions(self, actions: np.ndarray) -> None:
        """Count raw actions, and so the noise, in the range that these use."""
        if isinstance(self.action_space, spaces.Box):
            self.centre, self.radius = map(self.centre.new_tensor, networks.used_range(self.action_space, actions))

    def make_trainable(self, log_std: float) -> None:
        """Explore with constant noise, and drop the clippings that an exported zip could not keep."""
        if (self.design.greedy or self.design.noise != "constant") and not self.choices:
            nn.init.constant_(self.log_std, log_std)
        self.redesign(mixed=False, greedy=False, epsilon=0.0, noise="constant", input_limit=None, output_limit=None)

    def features(self, obs: Tensor) -> Tensor:
        if not self.inputs.pixels:
            return self.trunk.forward(self.inputs.forward(obs.flatten(1) if self.design.parts else obs))
        with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16):
            whole = obs.is_contiguous() and not any(each % 4 for each in (*obs.shape[2:], obs.data_ptr()))
            if self.design.network or not (obs.is_cpu and obs.dtype == torch.uint8 and whole):
                return self.trunk(self.inputs(obs)).float()
            first, *rest = self.trunk.children()
            x = convolve_blocks(first, obs, self.inputs.pixel_scale.max())  # type: ignore[arg-type]
            for layer in rest:
                x = x.relu_() if isinstance(layer, nn.ReLU) else layer(x)
            return x.float()

    def log_std_at(self, hidden: Tensor) -> Tensor:
        """The Gaussian's log SD, given what the last layer reads."""
        if self.design.noise == "lost":
            raise InputError(
                "rlx 0.1.0 saved this SAC policy without its noise, so its actions cannot be drawn. "
                "Leave sample out, or continue its run with more steps."
            )
        if self.noise is None:
            return self.log_std
        if self.design.noise == "gsde":
            return 0.5 * self.noise(hidden.square()).log()
        return self.noise(hidden).clamp(self.design.lowest_log_std, HIGHEST_LOG_STD)

    def log_prob_and_entropy(self, features: Tensor, raw_actions: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(features)
        if self.choices:
            distribution: Any = self._distribution.proba_distribution(outputs)
            return distribution.log_prob(raw_actions), distribution.entropy()
        # Written out, since torch's Normal takes three times the operations, and each costs more than its sums here.
        log_normaliser = self.log_std.sum() + 0.5 * len(self.log_std) * math.log(2 * math.pi)
        squares = nn.functional.mse_loss(outputs, raw_actions, reduction="none")
        return squares @ (-0.5 * (-2 * self.log_std).exp()) - log_normaliser, log_normaliser + 0.5 * len(self.log_std)

    def log_prob(self, obs: Tensor, actions: Tensor) -> Tensor:
        """log pi(a | s) of actions in the environment's units."""
        if not self.choices:
            actions = (actions - self.centre) / self.radius
            if self.design.squash:
                actions = actions.clamp(-0.999, 0.999).atanh()
        return self.log_prob_and_entropy(self.features(obs), actions)[0]

    @torch.inference_mode()
    def advantage(self, obs: np.ndarray, actions: np.ndarray) -> Tensor:
        """log pi(a | s) less its highest value, with heavy tails and a set noise, so that it is of the order of 1."""
        device = networks.device_of(self)
        taken = networks.to_tensor(actions, device)
        if not self.choices:
            chosen = networks.to_tensor(self.act(obs, np.random.default_rng(0), False), device)
            return -(2 * (taken - chosen) / self.radius).square().mean(dim=1).log1p()
        parts = self.head(self.features(networks.to_tensor(obs, device))).split(self.choices, dim=1)
        odds = [(part - part.amax(1, keepdim=True)).exp() for part in parts]
        picked = [each.gather(1, row[:, None]) for each, row in zip(odds, taken.reshape(len(taken), -1).T, strict=True)]
        return (0.15 + 0.85 * torch.cat(picked, dim=1)).log().mean(dim=1)

    @property
    def is_dense(self) -> bool:
        return not (self.inputs.pixels or self.design.network or self.design.parts) and dense.is_dense(self.head)

    def _outputs(self, obs: np.ndarray, noisy: bool, features: list[Tensor] | None) -> tuple[np.ndarray, Any]:
        """The last layer's outputs and, if `noisy`, the Gaussian's log SD."""
        if self._views is None or self._views.weight.data_ptr() != self._views.address:
            self._views = self._view()
        if layers := self._views.layers:
            for layer in layers[:-1]:
                obs = layer(obs)
            return layers[-1](obs), noisy and self.log_std_at(torch.from_numpy(obs)).numpy(force=True)
        *body, last = self.head
        with torch.inference_mode():
            hidden = self.features(torch.as_tensor(obs, device=self._views.weight.device))
            if features is not None:
                features.append(hidden)
            for module in body:
                hidden = module(hidden)
            return last(hidden).numpy(force=True), noisy and self.log_std_at(hidden).numpy(force=True)

    def _view(self) -> _Views:
        """For a simulator's few rows NumPy takes a third of torch's time."""
        weight, inputs, layers = self.weighted_layers[-1].weight, self.inputs, []
        if self.is_dense and weight.is_cpu and inputs.is_vector and inputs.limit is None:
            mean, scale = inputs.mean.numpy(), inputs.scale.numpy()
            layers = [lambda obs: (obs - mean) * scale, *dense.in_numpy(self.head)]
        return _Views(weight, weight.data_ptr(), layers)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_views": None}

    def raw_actions(
        self, obs: np.ndarray, rng: np.random.Generator, sample: bool, features: list[Tensor] | None = None
    ) -> np.ndarray:
        """The features of images are added to that list."""
        explores, sample = sample and self.design.epsilon, (sample and not self.design.greedy) or self.design.mixed
        outputs, log_std = self._outputs(obs, sample and not self.choices, features)
        if self.design.output_limit:
            outputs = outputs.clip(-self.design.output_limit, self.design.output_limit)
        if not self.choices:
            if sample:
                outputs += np.exp(log_std) * rng.standard_normal(outputs.shape, np.float32)
            return outputs
        logits = outputs + rng.gumbel(size=outputs.shape) if sample else outputs
        if explores:
            logits = np.where(rng.random((len(logits), 1)) < self.design.epsilon, rng.random(logits.shape), logits)
        if isinstance(self.action_space, spaces.Discrete):
            return logits.argmax(axis=1)
        return np.stack([part.argmax(axis=1) for part in np.split(logits, np.cumsum(self.choices)[:-1], axis=1)], 1)

    def to_actions(self, raw: np.ndarray) -> np.ndarray:
        if self.choices:
            return raw
        box: Any = self.action_space
        unit = np.tanh(raw) if self.design.squash else raw
        actions = self.centre.cpu().numpy() + self.radius.cpu().numpy() * unit
        return np.minimum(np.maximum(actions, box.low), box.high)

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        return self.to_actions(self.raw_actions(obs, rng, sample))

    def check_fits(self, task: Task, source: Path) -> None:
        for kind, own, needed in (
            ("observation", self.observation_space, task.observation_space),
            ("action", self.action_space, task.action_space),
        ):
            if in_words(own) != in_words(needed):
                raise InputError(
                    f"{source} has {in_words(own)} per {kind}, but {task.name} has {in_words(needed)}. "
                    "Choose the env that it was trained on."
                )

    def save(self, path: Path) -> None:
        described = {"observations": describe(self.observation_space), "actions": describe(self.action_space)}
        save_state(path, {**described, "architecture": asdict(self.design), "weights": self.state_dict()})

    @classmethod
    def load(cls, path: Path) -> Actor:
        state = load_state(path)
        with reading(path, "Is it an rlx policy?"):
            actor = cls(
                rebuild(state["observations"]), rebuild(state["actions"]), Architecture(**state["architecture"])
            )
            networks.load_weights(actor, state["weights"])
        # In a file from 0.1.0, a squashed policy whose constant noise never moved is SAC's.
        if "noise" not in state["architecture"] and actor.design.squash and len(actor.log_std.unique()) == 1:
            actor.redesign(noise="lost")
        return actor
