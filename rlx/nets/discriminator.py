"""The networks of the adversarial methods."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.episodes import Episodes, Transitions
from rlx.core.protocols import State
from rlx.envs.task import Task
from rlx.nets import networks
from rlx.nets.parts import plugin_trunk, sparsity_loss

SMALL_CNN = ((16, 8, 4), (32, 4, 2))
NO_LIMIT = 1e9
MOST_AVERAGED, MOST_AVERAGED_ON_PIXELS = 64, 6


class Batch(NamedTuple):
    """Transitions as the networks see them."""

    obs: Tensor
    actions: Tensor
    next_obs: Tensor
    terminated: Tensor

    def both_ends(self, dim: int) -> Tensor:
        """The observations and the next ones: stacked along dimension 0, or side by side along 1."""
        return torch.cat([self.obs, self.next_obs], dim)


class ScalarNet(nn.Module):
    """One number from an encoded observation and, optionally, an encoded action."""

    def __init__(self, shape: Sequence[int], action_size: int, hidden: Sequence[int], network: str | None) -> None:
        super().__init__()
        self.trunk, size = nn.Sequential(), shape[0]
        if network:
            self.trunk, size = plugin_trunk(network, shape)
        elif len(shape) == 3:
            self.trunk, size = networks.convolutions(shape, SMALL_CNN, "LeakyReLU")
        self.reads_actions = action_size > 0
        # Among an image's many features an action would be lost, so there it weights the outputs instead.
        self.output_per_action = self.reads_actions and len(shape) == 3
        ends = (size, 1 + action_size) if self.output_per_action else (size + action_size, 1)
        self.head = networks.mlp([ends[0], *hidden, ends[1]], "ReLU")

    def forward(self, obs: Tensor, actions: Tensor | None = None) -> Tensor:
        features = self.trunk(obs)
        if self.reads_actions:
            assert actions is not None
            if self.output_per_action:
                outputs = self.head(features)
                return outputs[:, 0] + (outputs[:, 1:] * actions).sum(dim=1)
            features = torch.cat([features, actions], dim=1)
        return self.head(features).squeeze(1)

    def sparsity(self, obs: Tensor) -> Tensor:
        return sparsity_loss(self, obs.detach())


class History(nn.ModuleList):
    """Copies of a network from along its training."""

    @torch.no_grad()
    def keep(self, network: ScalarNet, offset: float, gain: float = 1) -> None:
        self.append(deepcopy(network).requires_grad_(False))
        weight, bias = self[-1].get_submodule(f"head.{len(network.head) - 1}").parameters()
        weight.mul_(gain)
        bias.mul_(gain)[0] += offset

    def resize(self, network: ScalarNet, count: int) -> None:
        """Make room for saved copies."""
        del self[:]
        self.extend(deepcopy(network).requires_grad_(False) for _ in range(count))

    def mean(self, most: int, *inputs: Tensor) -> Tensor:
        return torch.stack([each.forward(*inputs) for each in list(self)[:: -(-len(self) // most)]]).mean(dim=0)


class Discriminator(nn.Module):
    """The networks that an adversarial method trains, and the encoding of their inputs."""

    limits: Tensor
    """Of the reward that is kept: the worst ending's, and the best one's."""

    def __init__(self, task: Task, state_only: bool, hidden: Sequence[int], network: str | None) -> None:
        super().__init__()
        self.inputs = networks.Inputs(task.observation_space, task.mask)
        self.action_inputs = networks.action_inputs(task.action_space)
        self.action_size = 0 if state_only else self.action_inputs.shape[0]
        self.hidden, self.network, self.reads_next_obs = hidden, network, True
        self.action_space = task.action_space
        self.ending = self.add("ending", actions=False)
        self.past, self.past_endings = History(), History()
        self.register_buffer("limits", torch.tensor([-NO_LIMIT, NO_LIMIT]))

    @property
    def device(self) -> torch.device:
        return networks.device_of(self)

    def fit(self, episodes: Episodes, rows: np.ndarray, random: Episodes | None) -> None:
        self.inputs.fit(episodes, rows, random)
        if self.action_inputs.is_vector and episodes.actions is not None:
            self.action_inputs.standardize(*networks.used_range(self.action_space, episodes.actions[rows]))

    def add(self, name: str, actions: bool = True, observations: int = 1) -> ScalarNet:
        """A new network, which reads so many observations side by side."""
        width, *image = self.inputs.shape
        net = ScalarNet([width * observations, *image], self.action_size * actions, self.hidden, self.network)
        self.add_module(name, net)
        return net

    def make_room(self, network: ScalarNet, state: State) -> None:
        for name, each in (("past", network), ("past_endings", self.ending)):
            getattr(self, name).resize(each, len({key.split(".")[1] for key in state if key.startswith(f"{name}.")}))

    def encode_obs(self, obs: np.ndarray) -> Tensor:
        return self.inputs(self._tensor(obs))

    def encode_step(self, obs: np.ndarray, actions: np.ndarray) -> tuple[Tensor, Tensor]:
        encoded_actions = self.action_inputs(self._tensor(actions)) if self.action_size else torch.zeros(0)
        return self.encode_obs(obs), encoded_actions

    def encode(self, steps: Transitions) -> Batch:
        next_obs = self.encode_obs(steps.next_obs) if self.reads_next_obs else torch.zeros(0)
        return Batch(*self.encode_step(steps.obs, steps.actions), next_obs, self._tensor(steps.terminated))

    @torch.inference_mode()
    def mean_reward(self, network: ScalarNet, steps: Transitions, gamma: float) -> np.ndarray:
        """The mean of the network's past copies. A terminating step also gets all that its ending is worth."""
        most = MOST_AVERAGED_ON_PIXELS if self.inputs.pixels else MOST_AVERAGED
        inputs = self.encode_step(steps.obs, steps.actions)
        worst, best = self.limits.tolist()
        rewards = (self.past.mean(most, *inputs) if self.past else network(*inputs)).clamp(worst, best)
        if not self.past_endings:
            return (rewards - (worst if worst > -NO_LIMIT else 0)).numpy(force=True)
        if (ended := steps.terminated).any():
            later = self.past_endings.mean(most, self.encode_obs(steps.next_obs[ended])).clamp(worst, best)
            rewards[ended] += gamma / (1 - gamma) * (later - best)
        return (rewards - best).numpy(force=True)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return networks.to_tensor(array, self.device)

    def restore(self, state: State) -> None:
        newer = self.ending.state_dict(prefix="ending.") | {"limits": self.limits}  # than format 1
        networks.load_weights(self, newer | state)
