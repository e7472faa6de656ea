"""The loop that GAIL and AIRL share: roll out, fit the discriminator, relabel the rollout, improve the policy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlx.core.episodes import Episodes, Transitions
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.methods.adversarial.absorbing import AbsorbingState, K
from rlx.nets.adam import Adam
from rlx.nets.discriminator import Batch
from rlx.nets.networks import seed_torch
from rlx.rl.cloning import WarmStart
from rlx.rl.optimizer import PolicyOptimizer

WARM_SHARE, MOST_WARM_STEPS = 0.08, 24_000
"""Of the policy's schedule. A clone first lapses into random actions, ever less often, and learns nothing, so that
the discriminator meets every level of skill."""
STEPS_PER_UPDATE, ENDING_BATCH, ENDING_PENALTY_SHARE = 400, 32, 0.05
PIXEL_PENALTY_SHARE = 0.03
"""Pixels are not standardised and vary little, so the penalty that suits vectors would flatten their discriminator."""


def _penalised(method: Any, logits: Tensor, inputs: list[Tensor], gradient_penalty: float) -> Tensor:
    """The loss of logits whose first half is the demonstrator's and whose second is the policy's."""
    is_expert = torch.arange(len(logits), device=logits.device) < len(logits) // 2
    loss = method.loss(logits, is_expert.float())
    if not gradient_penalty:
        return loss
    # A zero-centred penalty keeps the reward smooth, so that it still points somewhere far from the demonstrations.
    slopes = torch.autograd.grad(logits.sum(), inputs, create_graph=True)
    weight = gradient_penalty * (PIXEL_PENALTY_SHARE if method.discriminator.inputs.pixels else 1)
    squares = [slope.square().mean(dim=0) for slope in slopes]
    if not method.discriminator.inputs.pixels:
        loss = loss + K("l1", 0.02) * sum((each + 1e-8).sqrt().sum() for each in squares)
    return loss + weight * sum(each.sum() for each in squares)


def discriminator_loss(method: Any, batch: Batch, log_pi: Tensor, gradient_penalty: float) -> tuple[Tensor, Tensor]:
    """The loss and the logits of a batch of steps."""
    inputs = [part.requires_grad_() for part in batch[:3] if part.numel()] if gradient_penalty else []
    logits = method.logit(batch, log_pi)
    return _penalised(method, logits, inputs, gradient_penalty) + method.penalty(batch), logits.detach()


class AdversarialLearner:
    def __init__(
        self, method: Any, optimizer: PolicyOptimizer, demonstrations: Episodes, rows: np.ndarray, seed: int
    ) -> None:
        """`method` is a built `Adversarial`, and `rows` are the steps of the demonstrations to learn from."""
        self.method, self.settings, self.discriminator = (
            method,
            method.settings,
            method.discriminator.to(optimizer.device),
        )
        self.optimizer, self.actor = optimizer, optimizer.actor
        self.demonstrations, self.rows, self.seed = demonstrations, rows, seed
        trained = (each for name, each in self.discriminator.named_parameters() if not name.startswith("ending."))
        self.adam = Adam(trained, self.settings.lr)
        self.ending_adam = Adam(self.discriminator.ending.parameters(), self.settings.lr)
        rl = optimizer.settings
        self.absorbing = AbsorbingState(demonstrations, optimizer.task.horizon, rl.envs * rl.rollout)
        self.updates = self.settings.updates or max(2, round(rl.envs * rl.rollout / STEPS_PER_UPDATE))
        self.gradient_penalty = self.settings.gradient_penalty
        if self.gradient_penalty is None:
            # Distances grow with the number of inputs, and with them the logits that one slope allows.
            inputs = self.discriminator.inputs.shape[0] + self.discriminator.action_size
            self.gradient_penalty = 1.0 if self.discriminator.inputs.pixels else min(max(inputs / 18, 0.3) ** 2, 2)
        self.cloner = WarmStart(self.actor, demonstrations, rows, seed) if method.clones else None
        self.warm_steps = min(WARM_SHARE * rl.decay_steps, MOST_WARM_STEPS) if self.cloner else 0
        self.step, self.trust = 0, 0.0
        """The share of the cloning that still helped on held-out steps. The cloning term is scaled by it."""

    def advance(self) -> Metrics:
        if self.cloner and self.step == 0:
            self.trust = self.cloner.clone_while_it_helps(self.settings.clone_steps)
        rng, warming = stream(self.seed, "round", self.step), self.step < self.warm_steps
        seed_torch(rng)
        rollout, _ = self.optimizer.collect(rng, lapses=1 - self.step / self.warm_steps if warming else 0)
        self.absorbing.observe(rollout.transitions, rollout.steps_left)
        metrics = self._fit_discriminator(self.optimizer.experience(rollout), rng, self.updates * (2 if warming else 1))
        logits = self.optimizer.relabel_all(rollout.transitions, self._logits)
        self.absorbing.follow(logits)
        metrics["trust"] = self.trust
        metrics["learned_reward"] = float(self._rewards_of(logits).mean())
        if not warming:
            rewards = self._rewards if self.optimizer.replays else self._rewards_of(logits)
            metrics |= self.optimizer.update(rollout, rewards, self._absorbing_rewards)
            metrics |= self._stay_close(len(logits))
        self.step = self.optimizer.step
        self.method.end_round(self.step, self.absorbing)
        return metrics

    def _stay_close(self, steps: int) -> Metrics:
        """The cloning term, which keeps the policy right wherever the demonstrations say what is right."""
        updates, rl = round(self.trust * self.settings.clone_updates * max(steps / 2048, 0.1)), self.optimizer.settings
        lr = float(np.interp(self.step, [0, rl.decay_steps], [rl.lr, rl.final_lr]))
        return self.cloner.fit(self.cloner.rows, updates, lr) if self.cloner and updates else {}

    @torch.no_grad()
    def _logits(self, steps: Transitions) -> np.ndarray:
        logits = self.method.policy_logit(self.discriminator.encode(steps), self._log_pi(steps))
        return logits.numpy(force=True) + self.absorbing.shares()[1]

    def _rewards_of(self, logits: np.ndarray) -> np.ndarray:
        floored = logits.clip(min=self.absorbing.floor) if self.absorbing.matters else logits
        return self.method.reward_of(torch.as_tensor(floored)).numpy()

    def _rewards(self, steps: Transitions) -> np.ndarray:
        return self._rewards_of(self._logits(steps))

    @torch.no_grad()
    def _absorbing_rewards(self, steps: Transitions) -> np.ndarray:
        return self.method.reward_of(self.absorbing.logits(self.discriminator, steps.next_obs)).numpy(force=True)

    def _fit_discriminator(self, policy_steps: Transitions, rng: np.random.Generator, updates: int) -> Metrics:
        settings, size = self.settings, self.settings.batch
        # A quick, blunt discriminator finds the gait; a slow, sharp one then matches it closely.
        decay_steps = settings.decay_steps or min(self.optimizer.settings.decay_steps, 320_000)
        share = float(np.interp(self.step, [0, decay_steps], [1, settings.final_share]))
        self.adam.param_groups[0]["lr"] = self.ending_adam.param_groups[0]["lr"] = share * settings.lr
        for _ in range(updates):
            expert = self.demonstrations.transitions(rng.choice(self.rows, size))
            both = _stack(expert, policy_steps[rng.integers(len(policy_steps), size=size)])
            loss, logits = discriminator_loss(
                self.method,
                self.discriminator.encode(both),
                self._log_pi(both),
                share * self.gradient_penalty,
            )
            self.adam.minimize(loss)
            if (endings := self.absorbing.examples(rng, ENDING_BATCH)) is not None:
                last = self.discriminator.encode_obs(endings).requires_grad_()
                penalty = share * self.gradient_penalty * ENDING_PENALTY_SHARE
                self.ending_adam.minimize(_penalised(self.method, self.discriminator.ending(last), [last], penalty))
        return {
            "discriminator/loss": loss.item(),
            "discriminator/expert_accuracy": (logits[:size] > 0).float().mean().item(),
            "discriminator/policy_accuracy": (logits[size:] < 0).float().mean().item(),
        }

    @torch.no_grad()
    def _log_pi(self, steps: Transitions) -> Tensor:
        if not self.method.temperature:
            return torch.zeros((), device=self.optimizer.device)
        return self.optimizer.log_prob(self.optimizer.tensor(steps.obs), self.optimizer.tensor(steps.actions))

    def state(self) -> State:
        return {
            "optimizer": self.optimizer.state(),
            "discriminator": self.discriminator.state_dict(),
            "adam": self.adam.state(),
            "ending_adam": self.ending_adam.state(),
            "absorbing": self.absorbing.state(),
        } | ({"cloner": self.cloner.state(), "trust": self.trust} if self.cloner else {})

    def restore(self, state: State) -> None:
        self.optimizer.restore(state["optimizer"])
        self.method.restore(state["discriminator"])
        self.adam.restore(state["adam"])
        self.absorbing.restore(state["absorbing"])
        if "ending_adam" in state:
            self.ending_adam.restore(state["ending_adam"])
        if self.cloner:
            self.cloner.restore(state["cloner"])
            self.trust = state["trust"]
        self.step = self.optimizer.step


def _stack(expert: Transitions, policy: Transitions) -> Transitions:
    def join(first: np.ndarray, second: Any) -> Any:
        if isinstance(second, Tensor):
            return torch.cat([torch.as_tensor(first, device=second.device), second])
        # Demonstrations without actions have an empty column for them, and then the discriminator reads none.
        return np.concatenate([first, second]) if first.size else first

    return Transitions(*map(join, vars(expert).values(), vars(policy).values(), strict=True))
