"""GAIL (Ho and Ermon, 2016): a free-form discriminator."""

import torch
from torch import Tensor, nn

from rlx.core.settings import Gail
from rlx.envs.task import Task
from rlx.nets.discriminator import Batch, Discriminator, ScalarNet

REWARD_OF_LOGIT = {
    "logit": nn.Identity(),  # log D - log(1 - D)
    "softplus": nn.Softplus(),  # -log(1 - D)
    "log_d": nn.LogSigmoid(),
}


class GailDiscriminator(Discriminator):
    """D(s, a), or D(s, s') where only states are known."""

    def __init__(self, task: Task, settings: Gail) -> None:
        super().__init__(task, settings.state_only)
        self.reads_next_obs = settings.state_only
        width, *image = self.inputs.shape
        self.net = ScalarNet([width * (1 + self.reads_next_obs), *image], self.action_size, settings.hidden)
        self.reward_of_logit = REWARD_OF_LOGIT[settings.reward]

    def forward(self, batch: Batch, log_pi: Tensor) -> Tensor:
        obs = torch.cat([batch.obs, batch.next_obs], dim=1) if self.reads_next_obs else batch.obs
        return self.net(obs, batch.actions)

    def reward(self, batch: Batch, log_pi: Tensor, offset: float) -> Tensor:
        return self.reward_of_logit(self(batch, log_pi) + offset)

    def absorbing_reward(self, logit: float) -> float:
        return self.reward_of_logit(torch.tensor(logit)).item()
