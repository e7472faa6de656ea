"""The loop that GAIL and AIRL share: roll out, fit the discriminator, relabel the rollout, improve the policy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlx.core.episodes import Episodes, Transitions
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.methods.adversarial.absorbing import SMOOTHING, AbsorbingState
from rlx.nets.adam import Adam
from rlx.nets.discriminator import Batch
from rlx.nets.networks import seed_torch
from rlx.rl.optimizer import PolicyOptimizer

SHARPENING = (0.4, 0.65)
"""The part of the policy's schedule over which the absorbing state's smoothing moves to its final value."""
PIXEL_PENALTY_SHARE = 0.03
"""Pixels are not standardised and vary little, so the penalty that suits vectors would flatten their discriminator."""


def discriminator_loss(method: Any, batch: Batch, log_pi: Tensor, gradient_penalty: float) -> tuple[Tensor, Tensor]:
    """The loss and the logits of a batch whose first half is the demonstrator's and whose second is the policy's."""
    inputs = [part.requires_grad_() for part in batch[:3] if part.numel()] if gradient_penalty else []
    logits = method.logit(batch, log_pi)
    is_expert = torch.arange(len(logits), device=logits.device) < len(logits) // 2
    loss = method.loss(logits, is_expert.float())
    if inputs:
        # A zero-centred penalty keeps the reward smooth, so that it still points somewhere far from the demonstrations.
        slopes = torch.autograd.grad(logits.sum(), inputs, create_graph=True)
        weight = gradient_penalty * (PIXEL_PENALTY_SHARE if method.discriminator.inputs.pixels else 1)
        loss = loss + weight / len(logits) * sum(slope.square().sum() for slope in slopes)
    return loss + method.penalty(batch), logits.detach()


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
        self.adam = Adam(self.discriminator.parameters(), self.settings.lr)
        self.absorbing = AbsorbingState(
            demonstrations, optimizer.task.horizon, optimizer.settings.envs * optimizer.settings.rollout
        )
        self.step = 0

    def advance(self) -> Metrics:
        rng = stream(self.seed, "round", self.step)
        seed_torch(rng)
        rollout, _ = self.optimizer.collect(rng)
        metrics = self._fit_discriminator(self.optimizer.experience(rollout), rng)
        self.absorbing.observe(rollout.transitions.terminated, rollout.steps_left)
        sharpening = self.optimizer.settings.decay_steps * np.array(SHARPENING)
        smoothing = float(np.interp(self.step, sharpening, [SMOOTHING, self.settings.final_smoothing]))
        absorbing_logit, offset = self.absorbing.logits(smoothing)

        @torch.no_grad()
        def relabel(steps: Transitions) -> np.ndarray:
            rewards = self.method.policy_reward(self.discriminator.encode(steps), self._log_pi(steps), offset)
            metrics["learned_reward"] = rewards.mean().item()
            return rewards.cpu().numpy()

        absorbing_reward = self.method.absorbing_reward(absorbing_logit)
        updated = self.optimizer.update(rollout, relabel, absorbing_reward)
        self.step = self.optimizer.step
        self.method.end_round(self.step, offset - absorbing_reward)
        return metrics | updated

    def _fit_discriminator(self, policy_steps: Transitions, rng: np.random.Generator) -> Metrics:
        settings, size = self.settings, self.settings.batch
        # A quick, blunt discriminator finds the gait; a slow, sharp one then matches it closely.
        share = float(np.interp(self.step, [0, settings.decay_steps], [1, settings.final_share]))
        self.adam.param_groups[0]["lr"] = share * settings.lr
        for _ in range(settings.updates):
            expert = self.demonstrations.transitions(rng.choice(self.rows, size))
            both = _stack(expert, policy_steps[rng.integers(len(policy_steps), size=size)])
            loss, logits = discriminator_loss(
                self.method,
                self.discriminator.encode(both),
                self._log_pi(both),
                share * settings.gradient_penalty,
            )
            self.adam.minimize(loss)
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
            "absorbing": self.absorbing.state(),
        }

    def restore(self, state: State) -> None:
        self.optimizer.restore(state["optimizer"])
        self.method.restore(state["discriminator"])
        self.adam.restore(state["adam"])
        self.absorbing.restore(state["absorbing"])
        self.step = self.optimizer.step


def _stack(expert: Transitions, policy: Transitions) -> Transitions:
    def join(first: np.ndarray, second: Any) -> Any:
        if isinstance(second, Tensor):
            return torch.cat([torch.as_tensor(first, device=second.device), second])
        # Demonstrations without actions have an empty column for them, and then the discriminator reads none.
        return np.concatenate([first, second]) if first.size else first

    return Transitions(*map(join, vars(expert).values(), vars(policy).values(), strict=True))
