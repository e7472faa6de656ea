"""GAIL (Ho and Ermon, 2016): a free-form discriminator."""

from pathlib import Path
from typing import TYPE_CHECKING

from rlx.core.errors import InputError
from rlx.core.plugins import register
from rlx.core.settings import one_of
from rlx.methods.adversarial.method import Adversarial, AdversarialSettings
from rlx.methods.base.rewards import SavedReward
from rlx.methods.base.run import Run

if TYPE_CHECKING:
    from torch import Tensor

    from rlx.envs.task import Task
    from rlx.nets.discriminator import Batch


class GailSettings(AdversarialSettings):
    reward: str = one_of("logit", "softplus", "log_d")


@register("method")
class Gail(Adversarial):
    """D(s, a), or D(s, s') where only states are known."""

    Settings = GailSettings
    title = "GAIL"

    def __init__(self, settings: GailSettings) -> None:
        super().__init__(settings)
        self.reads_next_obs = settings.state_only

    def build(self, task: Task, gamma: float) -> None:
        super().build(task, gamma)
        self.net = self.discriminator.add("net", observations=1 + self.reads_next_obs)

    def logit(self, batch: Batch, log_pi: Tensor) -> Tensor:
        return self.net(batch.both_ends(1) if self.reads_next_obs else batch.obs, batch.actions)

    def reward_of(self, logit: Tensor) -> Tensor:
        """log D - log(1 - D); or softplus, -log(1 - D); or log D."""
        from torch.nn.functional import logsigmoid, softplus

        name = self.settings.reward
        return logit if name == "logit" else softplus(logit) if name == "softplus" else logsigmoid(logit)

    def reward(self, run: Run, estimate: str = "mean", posterior: Path | None = None) -> SavedReward:
        why = "GAIL's discriminator only tells its own policy from the demonstrator"
        raise InputError(f"{run.path} holds no reward: {why}. Try algo=airl.")
