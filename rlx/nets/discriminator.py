"""What GAIL's and AIRL's discriminators share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.episodes import Transitions
from rlx.core.protocols import State
from rlx.envs.task import Task
from rlx.nets import networks

SMALL_CNN = ((16, 8, 4), (32, 4, 2))


class Batch(NamedTuple):
    """Transitions as the networks see them."""

    obs: Tensor
    actions: Tensor
    next_obs: Tensor
    terminated: Tensor


class ScalarNet(nn.Module):
    """One number from an encoded observation and, optionally, an encoded action."""

    def __init__(self, shape: Sequence[int], action_size: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.trunk, size = nn.Sequential(), shape[0]
        if len(shape) == 3:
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


class Discriminator(nn.Module):
    """Its forward pass gives the logit log D - log(1 - D), where D is the probability of "demonstration"."""

    temperature = 0.0
    """The weight of log pi in the logit; at 0 it is not computed."""
    reads_next_obs = True

    def __init__(self, task: Task, state_only: bool) -> None:
        super().__init__()
        self.inputs = networks.Inputs(task.observation_space, task.mask)
        self.action_inputs = networks.action_inputs(task.action_space)
        self.action_size = 0 if state_only else self.action_inputs.shape[0]

    def encode_step(self, obs: np.ndarray, actions: np.ndarray) -> tuple[Tensor, Tensor]:
        encoded_actions = self.action_inputs(self._tensor(actions)) if self.action_size else torch.zeros(0)
        return self.inputs(self._tensor(obs)), encoded_actions

    def encode(self, steps: Transitions) -> Batch:
        next_obs = self.inputs(self._tensor(steps.next_obs)) if self.reads_next_obs else torch.zeros(0)
        return Batch(*self.encode_step(steps.obs, steps.actions), next_obs, self._tensor(steps.terminated))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=networks.device_of(self))

    def reward(self, batch: Batch, log_pi: Tensor, offset: float) -> Tensor:
        """What the policy is paid, once `offset` is added to the logit."""
        raise NotImplementedError

    def absorbing_reward(self, logit: float) -> float:
        """The same, in the state that follows a termination."""
        return logit

    def penalty(self, batch: Batch) -> Tensor | float:
        """An algorithm's own addition to the loss."""
        return 0.0

    def end_round(self, step: int, level: float) -> None:
        """`level` added to the reward would make the state that follows a termination worth 0."""

    def restore(self, state: State) -> None:
        networks.load_weights(self, state)
