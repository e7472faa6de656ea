"""AIRL (Fu, Luo and Levine, 2018): a discriminator with a reward g inside it."""

import numpy as np
import torch
from torch import Tensor

from rlx.core.episodes import Transitions
from rlx.core.settings import Airl
from rlx.envs.task import Task
from rlx.rewards.discriminator import Batch, Discriminator, ScalarNet


class AirlDiscriminator(Discriminator):
    """D = exp(f) / (exp(f) + pi^temperature), where f = g(s, a) + gamma * h(s') - h(s)."""

    def __init__(self, task: Task, settings: Airl, gamma: float) -> None:
        super().__init__(task, settings.state_only)
        self.g = ScalarNet(self.inputs.shape, self.action_size, settings.hidden)
        self.h = ScalarNet(self.inputs.shape, 0, settings.hidden)
        self.gamma, self.temperature, self.paid = gamma, settings.temperature, settings.reward

    def f(self, batch: Batch) -> Tensor:
        shaping = self.gamma * self.h(batch.next_obs) * ~batch.terminated - self.h(batch.obs)
        return self.g(batch.obs, batch.actions) + shaping

    def forward(self, batch: Batch, log_pi: Tensor) -> Tensor:
        return self.f(batch) - self.temperature * log_pi

    def reward(self, batch: Batch, log_pi: Tensor, offset: float) -> Tensor:
        if self.paid == "g":
            return self.g(batch.obs, batch.actions) + offset
        return (self.f(batch) if self.paid == "f" else self(batch, log_pi)) + offset

    @torch.no_grad()
    def learned_reward(self, obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """g, the part that is meant to outlive the training dynamics."""
        batch = self.encode(Transitions(obs, actions, next_obs, np.zeros(len(obs), bool)))
        return self.g(batch.obs, batch.actions).cpu().numpy()
