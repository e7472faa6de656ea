"""AIRL (Fu, Luo and Levine, 2018): a discriminator with a reward g inside it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Transitions
from rlx.core.plugins import register
from rlx.core.protocols import State
from rlx.core.settings import one_of, within
from rlx.data.feature_sums import reward_sums
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.methods.adversarial.method import DISCRIMINATOR, Adversarial, AdversarialSettings
from rlx.methods.base.rewards import SavedReward
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.rl.policies import load_actor

if TYPE_CHECKING:
    from torch import Tensor

    from rlx.envs.task import Task
    from rlx.methods.adversarial.absorbing import AbsorbingState
    from rlx.nets.discriminator import Batch

FIRST_KEPT = 1024


class AirlSettings(AdversarialSettings):
    reward: str = one_of("g", "f", "logit")
    temperature: float = within(0)
    sparsity: float = within(0)


@register("method")
class Airl(Adversarial):
    """D = exp(f) / (exp(f) + pi^temperature), where f = g(s, a) + gamma * h(s') - h(s)."""

    Settings = AirlSettings
    title = "AIRL"
    has_reward = True
    policy: Any = None
    """The trained one, where the saved reward includes its advantage."""

    def __init__(self, settings: AirlSettings) -> None:
        super().__init__(settings)
        self.temperature = settings.temperature

    def build(self, task: Task, gamma: float) -> None:
        super().build(task, gamma)
        self.g, self.h = self.discriminator.add("g"), self.discriminator.add("h", actions=False)
        self.gamma = gamma

    def f(self, batch: Batch) -> Tensor:
        h, next_h = self.h(batch.both_ends(0)).chunk(2)
        return self.g(batch.obs, batch.actions) + self.gamma * next_h * ~batch.terminated - h

    def logit(self, batch: Batch, log_pi: Tensor) -> Tensor:
        return self.f(batch) - self.temperature * log_pi

    def policy_logit(self, batch: Batch, log_pi: Tensor) -> Tensor:
        if self.settings.reward == "g":
            return self.g(batch.obs, batch.actions)
        return self.f(batch) if self.settings.reward == "f" else self.logit(batch, log_pi)

    def penalty(self, batch: Batch) -> Tensor | float:
        sparse = self.settings.sparsity and self.settings.state_only and self.discriminator.inputs.is_vector
        return self.settings.sparsity * self.g.sparsity(batch.obs) if sparse else 0.0

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [] if self.settings.state_only else ["algo.sparsity"]

    def end_round(self, step: int, absorbing: AbsorbingState) -> None:
        """Keep copies of g, from steps that grow as the squares do."""
        past, absorbed = self.discriminator.past, self.discriminator.absorbed
        if step >= FIRST_KEPT * (1 + len(past)) ** 2:
            past.keep(self.g, absorbing.logits()[1])
            absorbed += absorbing.matters * absorbed.new_tensor([absorbing.worst, 1])

    def restore(self, state: State) -> None:
        self.discriminator.past.resize(self.g, state)
        super().restore(state)

    def learned_reward(self, steps: Transitions) -> np.ndarray:
        """The part that is meant to outlive the training dynamics: the mean of g over training.

        The last g only tells a skilled policy from the demonstrator, and is flat or wrong where a new policy starts.
        The paper's g also holds log pi, which a low temperature leaves out. So one that reads actions gets that back.
        """
        advantage = self.policy.advantage(steps.obs, steps.actions) if self.policy else 0
        return self.discriminator.mean_reward(self.g, steps, advantage)

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        self.policy = learner.actor if self.discriminator.guided else None
        demonstrated = reward_sums(self.learned_reward, setup.demonstrations.episodes).mean()
        return super().save(setup, learner) | {"demo_learned_return": demonstrated}

    def reward(self, run: Run, estimate: str = "mean", posterior: Path | None = None) -> SavedReward:
        """A g that reads the action is entangled with the dynamics, and only a state-only one carries over."""
        self.build(run.task, run.settings["rl.gamma"] or run.derived["gamma"])
        self.restore(run.state(DISCRIMINATOR))
        self.discriminator.to(device := run.compute.start(run.task))
        if self.discriminator.guided:
            self.policy = load_actor(run.policy_file(), run.task).to(device)
        state_only = self.settings.state_only
        file, endings = run.file(DISCRIMINATOR), self.discriminator.endings.known
        return SavedReward(run, file, self.learned_reward, not state_only, endings, transfers=state_only)
