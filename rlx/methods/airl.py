"""AIRL (Fu, Luo and Levine, 2018): a discriminator with a reward g inside it."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.protocols import State
from rlx.core.settings import Airl
from rlx.envs.task import Task
from rlx.methods.losses import sparsity_loss
from rlx.nets.discriminator import Batch, Discriminator, ScalarNet

FIRST_KEPT = 1024
MOST_AVERAGED, MOST_AVERAGED_ON_PIXELS = 64, 6


class AirlDiscriminator(Discriminator):
    """D = exp(f) / (exp(f) + pi^temperature), where f = g(s, a) + gamma * h(s') - h(s)."""

    def __init__(self, task: Task, settings: Airl, gamma: float) -> None:
        super().__init__(task, settings.state_only)
        self.g = ScalarNet(self.inputs.shape, self.action_size, settings.hidden)
        self.h = ScalarNet(self.inputs.shape, 0, settings.hidden)
        self.gamma, self.temperature, self.paid = gamma, settings.temperature, settings.reward
        self.sparsity = settings.sparsity if settings.state_only and self.inputs.is_vector else 0.0
        self.past = nn.ModuleList()
        """Copies of g, from steps that grow as the squares do."""

    def f(self, batch: Batch) -> Tensor:
        h, next_h = self.h(torch.cat([batch.obs, batch.next_obs])).chunk(2)
        return self.g(batch.obs, batch.actions) + self.gamma * next_h * ~batch.terminated - h

    def forward(self, batch: Batch, log_pi: Tensor) -> Tensor:
        return self.f(batch) - self.temperature * log_pi

    def reward(self, batch: Batch, log_pi: Tensor, offset: float) -> Tensor:
        if self.paid == "g":
            return self.g(batch.obs, batch.actions) + offset
        return (self.f(batch) if self.paid == "f" else self(batch, log_pi)) + offset

    def penalty(self, batch: Batch) -> Tensor | float:
        return self.sparsity * sparsity_loss(self.g, batch.obs.detach()) if self.sparsity else 0.0

    @torch.no_grad()
    def end_round(self, step: int, level: float) -> None:
        if step >= FIRST_KEPT * (1 + len(self.past)) ** 2:
            self.past.append(deepcopy(self.g).requires_grad_(False))
            self.past[-1].get_parameter(f"head.{len(self.g.head) - 1}.bias")[0] += level

    def restore(self, state: State) -> None:
        count = len({name.split(".")[1] for name in state if name.startswith("past.")})
        self.past = nn.ModuleList(deepcopy(self.g).requires_grad_(False) for _ in range(count))
        super().restore(state)

    @torch.no_grad()
    def learned_reward(self, obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """The part that is meant to outlive the training dynamics: the mean of g over training.

        The last g only tells a skilled policy from the demonstrator, and is flat or wrong where a new policy starts.
        """
        most = MOST_AVERAGED_ON_PIXELS if self.inputs.pixels else MOST_AVERAGED
        members = list(self.past)[:: -(-len(self.past) // most) or 1] or [self.g]
        inputs, encoded_actions = self.encode_step(obs, actions)
        return torch.stack([g(inputs, encoded_actions) for g in members]).mean(dim=0).cpu().numpy()
