"""The networks of the adversarial methods."""

import math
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
from rlx.nets.endings import Endings
from rlx.nets.parts import plugin_trunk, sparsity_loss

SMALL_CNN = ((16, 8, 4), (32, 4, 2))
ROOM = 0.3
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
    def keep(self, network: ScalarNet, offset: float) -> None:
        self.append(deepcopy(network).requires_grad_(False))
        self[-1].get_parameter(f"head.{len(network.head) - 1}.bias")[0] += offset

    def resize(self, network: ScalarNet, state: State) -> None:
        """Make room for saved copies."""
        del self[:]
        count = len({name.split(".")[1] for name in state if name.startswith("past.")})
        self.extend(deepcopy(network).requires_grad_(False) for _ in range(count))


class Discriminator(nn.Module):
    """The networks that an adversarial method trains, and the encoding of their inputs."""

    absorbed: Tensor
    """Sums, over the copies in `past` since an episode first terminated: of the worst logit, and of 1."""
    guided: Tensor
    """Whether the saved reward includes the policy's advantage."""

    def __init__(self, task: Task, state_only: bool, hidden: Sequence[int], network: str | None) -> None:
        super().__init__()
        self.inputs = networks.Inputs(task.observation_space, task.mask)
        self.action_inputs = networks.action_inputs(task.action_space)
        self.action_size = 0 if state_only else self.action_inputs.shape[0]
        self.hidden, self.network, self.reads_next_obs = hidden, network, True
        self.action_space, self.foresight = task.action_space, task.foresight
        self.endings, self.past = Endings(self.inputs.shape), History()
        self.register_buffer("absorbed", torch.zeros(2))
        self.register_buffer("guided", torch.tensor(not state_only))

    @property
    def device(self) -> torch.device:
        return self.absorbed.device

    def fit(self, episodes: Episodes, rows: np.ndarray, random: Episodes | None) -> None:
        self.inputs.fit(episodes, rows, random)
        if self.inputs.is_vector and random and not self.action_size:
            # A reward of the state may serve other dynamics, where the best way is not the demonstrated one.
            spread = self.inputs.scale.reciprocal().numpy() + ROOM * random.observations[:].std(axis=0)
            self.inputs.standardize(self.inputs.mean.numpy(), spread)
        if self.action_inputs.is_vector and episodes.actions is not None:
            self.action_inputs.standardize(*networks.used_range(self.action_space, episodes.actions[rows]))
        if len(last := episodes.offsets[1:][episodes.terminated] - 1):
            self.endings.fit(self.encode_obs(episodes.transitions(last).next_obs))

    def failure(self, last_obs: np.ndarray) -> Tensor:
        return self.endings(self.encode_obs(last_obs))

    def add(self, name: str, actions: bool = True, observations: int = 1) -> ScalarNet:
        """A new network, which reads so many observations side by side."""
        width, *image = self.inputs.shape
        net = ScalarNet([width * observations, *image], self.action_size * actions, self.hidden, self.network)
        self.add_module(name, net)
        return net

    def encode_obs(self, obs: np.ndarray) -> Tensor:
        return self.inputs(self._tensor(obs))

    def encode_step(self, obs: np.ndarray, actions: np.ndarray) -> tuple[Tensor, Tensor]:
        encoded_actions = self.action_inputs(self._tensor(actions)) if self.action_size else torch.zeros(0)
        return self.encode_obs(obs), encoded_actions

    def encode(self, steps: Transitions) -> Batch:
        next_obs = self.encode_obs(steps.next_obs) if self.reads_next_obs else torch.zeros(0)
        return Batch(*self.encode_step(steps.obs, steps.actions), next_obs, self._tensor(steps.terminated))

    @torch.inference_mode()
    def mean_reward(self, network: ScalarNet, steps: Transitions, advantage: Tensor | float = 0) -> np.ndarray:
        """The mean of the network's past copies, shifted so that nothing is earned after a termination."""
        most = MOST_AVERAGED_ON_PIXELS if self.inputs.pixels else MOST_AVERAGED
        members = list(self.past)[:: -(-len(self.past) // most) or 1] or [network]
        inputs = self.encode_step(steps.obs, steps.actions)
        rewards = torch.stack([member.forward(*inputs) for member in members]).mean(dim=0) + advantage
        if not self.absorbed[1]:
            return rewards.numpy(force=True)
        worst = (self.absorbed[0] / self.absorbed[1]).item() - isinstance(advantage, Tensor)
        if not self.endings.known:
            return (rewards - worst).relu().numpy(force=True)
        # As log D, every step costs something, or a new policy would linger wherever it looks demonstrated.
        rewards, cost = nn.functional.logsigmoid(rewards), self.foresight * math.log1p(math.exp(-worst))
        if (ended := steps.terminated).any():
            rewards[ended] -= cost * self.failure(steps.next_obs[ended])
        return rewards.numpy(force=True)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return networks.to_tensor(array, self.device)

    def restore(self, state: State) -> None:
        """Format 1 lacks some parts."""
        newer = self.endings.state_dict(prefix="endings.") | {"absorbed": self.absorbed, "guided": False}
        networks.load_weights(self, newer | state)
