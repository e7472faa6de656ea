"""An adversarial method: it defines a discriminator's logit, its loss, and the reward that the policy gets from it."""

from typing import TYPE_CHECKING, Any

from rlx.core.protocols import Learner, State
from rlx.core.settings import positive, within
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.methods.base.method import MethodSettings
from rlx.methods.base.policy import PolicyMethod, check_optimizer, new_actor, new_optimizer
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.rl.rules import Imitation, optimizer_rules
from rlx.store.tensors import save_state

if TYPE_CHECKING:
    from torch import Tensor

    from rlx.envs.task import Task
    from rlx.methods.adversarial.absorbing import AbsorbingState
    from rlx.nets.discriminator import Batch

CLONE_STEPS = 3000
DISCRIMINATOR = "discriminator.safetensors"


class AdversarialSettings(MethodSettings):
    state_only: bool
    network: str | None = None
    hidden: list[int] = within(1, 8192)
    clone_steps: int | None = within(0, default=0)
    clone_updates: int = within(0, default=0)
    updates: int | None = within(1)
    batch: int = within(1, 1_000_000)
    lr: float = positive()
    gradient_penalty: float | None = within(0)
    final_share: float = within(0, 1)
    decay_steps: int | None = within(1)


class Adversarial(PolicyMethod):
    Settings = AdversarialSettings
    acts = True
    temperature = 0.0
    """The weight of log pi in the logit; at 0 it is not computed."""
    reads_next_obs = True

    def build(self, task: Task, gamma: float) -> None:
        """Make the networks. A subclass adds its own to `self.discriminator`."""
        from rlx.nets.discriminator import Discriminator

        settings = self.settings
        self.discriminator = Discriminator(task, settings.state_only, settings.hidden, settings.network)
        self.discriminator.reads_next_obs = self.reads_next_obs

    def logit(self, batch: Batch, log_pi: Tensor) -> Tensor:
        """log D - log(1 - D), where D is the probability of "demonstration"."""
        raise NotImplementedError

    def loss(self, logits: Tensor, is_expert: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(logits, is_expert)

    def penalty(self, batch: Batch) -> Tensor | float:
        """An addition to the loss."""
        return 0.0

    def policy_logit(self, batch: Batch, log_pi: Tensor) -> Tensor:
        """The part of the logit that the policy is rewarded by."""
        return self.logit(batch, log_pi)

    def reward_of(self, logit: Tensor) -> Tensor:
        """What the policy optimises."""
        return logit

    def end_round(self, step: int, absorbing: AbsorbingState) -> None:
        """A chance to keep something of the discriminator as it is now."""

    def restore(self, state: State) -> None:
        self.discriminator.restore(state)

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [*super().keys(env, sources), "rl"]

    def check_inputs(self, setup: Setup) -> None:
        setup.task.reward_mask()
        check_optimizer(setup)
        need_actions = not self.settings.state_only or bool(self.temperature)
        self.rows = self.usable_rows(setup, need_actions, self.reads_next_obs)
        episodes, random = setup.demonstrations.episodes, setup.random_episodes
        assert random is not None
        usual = min(CLONE_STEPS // (3 if len(episodes.observations.shape) > 2 else 1), setup.steps or CLONE_STEPS)
        asked = usual if self.settings.clone_steps is None else self.settings.clone_steps
        self.clone_steps = 0 if episodes.actions is None or setup.start else asked
        terminates = bool(episodes.terminated.any() or random.terminated.any())
        setup.derive(
            optimizer_rules(
                setup.rl, setup.task, Imitation(episodes.steps / len(episodes), terminates, self.clone_steps > 0)
            )
        )

    def most_steps(self, setup: Setup) -> int:
        return setup.rl.decay_steps

    def learner(self, setup: Setup) -> Learner:
        from rlx.methods.adversarial.learner import AdversarialLearner

        episodes = setup.demonstrations.episodes
        actor = new_actor(setup, setup.rl, episodes, self.rows)
        self.build(setup.task, setup.rl.gamma)
        self.discriminator.fit(episodes, self.rows, setup.random_episodes)
        return AdversarialLearner(self, new_optimizer(setup, actor, by_life=False), episodes, self.rows, setup.seed)

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        save_state(setup.folder / DISCRIMINATOR, self.discriminator.state_dict())
        return super().save(setup, learner)

    def files(self, run: Run) -> list[str]:
        return [*super().files(run), DISCRIMINATOR]
