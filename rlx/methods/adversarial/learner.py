"""The loop that GAIL and AIRL share: roll out, fit the discriminator, relabel the rollout, improve the policy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlx.core.episodes import Episodes, Transitions
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.methods.adversarial.absorbing import AbsorbingState
from rlx.nets.adam import Adam
from rlx.nets.discriminator import Batch
from rlx.nets.networks import seed_torch
from rlx.rl.cloning import WarmStart
from rlx.rl.optimizer import PolicyOptimizer

WARM_SHARE, MOST_WARM_STEPS = 0.08, 24_000
"""Of the policy's schedule. A clone first lapses into random actions, ever less often, and learns nothing, so that
the discriminator meets every level of skill."""
STEPS_PER_UPDATE, STEPS_PER_CLONING, MOST_DECAY_STEPS = 400, 2048, 320_000
SPARSITY, FEW_INPUTS = 0.02, 16
"""The cost of each input that the logit depends on. Past that many it fades, since a body's joints all matter."""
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
        squares = torch.cat([slope.square().mean(dim=0).flatten() for slope in slopes])
        if method.discriminator.inputs.pixels:
            loss = loss + gradient_penalty * PIXEL_PENALTY_SHARE * squares.sum()
        else:
            sparsity = 0 if method.settings.state_only else SPARSITY * min(1, (FEW_INPUTS / len(squares)) ** 2)
            loss = loss + gradient_penalty * squares.sum() + sparsity * (squares + 1e-8).sqrt().sum()
    return loss + method.penalty(batch), logits.detach()


class AdversarialLearner:
    def __init__(
        self, method: Any, optimizer: PolicyOptimizer, demonstrations: Episodes, rows: np.ndarray, seed: int
    ) -> None:
        """`method` is a built `Adversarial`, and `rows` are the steps of the demonstrations to learn from."""
        self.method, self.settings, rl = method, method.settings, optimizer.settings
        self.discriminator, self.optimizer = method.discriminator.to(optimizer.device), optimizer
        self.actor, self.demonstrations, self.rows, self.seed = optimizer.actor, demonstrations, rows, seed
        self.adam = Adam(self.discriminator.parameters(), self.settings.lr)
        self.absorbing = AbsorbingState(demonstrations, optimizer.task.horizon, rl.envs * rl.rollout)
        self.updates = self.settings.updates or max(2, round(rl.envs * rl.rollout / STEPS_PER_UPDATE))
        self.gradient_penalty = self.settings.gradient_penalty
        if self.gradient_penalty is None:
            # Distances grow with the number of inputs, and with them the logits that one slope allows.
            inputs = self.discriminator.inputs.shape[0] + self.discriminator.action_size
            self.gradient_penalty = 1 if self.discriminator.inputs.pixels else min(max(inputs / 18, 0.3) ** 2, 2)
        self.cloner = WarmStart(self.actor, demonstrations, rows, seed) if method.clone_steps else None
        self.warm_steps = min(WARM_SHARE * rl.decay_steps, MOST_WARM_STEPS) if self.cloner else 0
        self.step, self.trust = 0, 0.0
        """The share of the cloning that still helped on held-out steps. The cloning term is scaled by it."""

    def advance(self) -> Metrics:
        if self.cloner and self.step == 0:
            self.trust = self.cloner.clone_while_it_helps(self.method.clone_steps)
        rng, warming = stream(self.seed, "round", self.step), self.step < self.warm_steps
        seed_torch(rng)
        rollout, _ = self.optimizer.collect(rng, lapses=1 - self.step / self.warm_steps if warming else 0)
        self.absorbing.observe(rollout.transitions.terminated, rollout.steps_left)
        metrics = self._fit_discriminator(self.optimizer.experience(rollout), rng, self.updates * (1 + warming))
        logits = self.optimizer.relabel_all(rollout.transitions, self._logits)
        self.absorbing.follow(logits)
        rewards = self._rewards_of(logits)
        metrics |= {"learned_reward": float(rewards.mean()), "trust": self.trust}
        if not warming:
            afresh = self.optimizer.replays and (lambda steps: self._rewards_of(self._logits(steps)))
            metrics |= self.optimizer.update(rollout, afresh or rewards, self._absorbing_rewards)
            metrics |= self._stay_close(len(logits), rng)
        self.step = self.optimizer.step
        self.method.end_round(self.step, self.absorbing)
        return metrics

    def _stay_close(self, steps: int, rng: np.random.Generator) -> Metrics:
        """The cloning term, which keeps the policy right wherever the demonstrations say what is right."""
        updates = int(self.trust * self.settings.clone_updates * steps / STEPS_PER_CLONING + rng.random())
        if not (self.cloner and updates):
            return {}
        rl = self.optimizer.settings
        return self.cloner.fit(
            self.rows, updates, float(np.interp(self.step, [0, rl.decay_steps], [rl.lr, rl.final_lr]))
        )

    @torch.no_grad()
    def _logits(self, steps: Transitions) -> np.ndarray:
        logits = self.method.policy_logit(self.discriminator.encode(steps), self._log_pi(steps))
        return logits.numpy(force=True) + self.absorbing.logits()[1]

    def _rewards_of(self, logits: np.ndarray) -> np.ndarray:
        """No step is worth less than the worst ending, or falling would be a way out."""
        floored = logits.clip(min=self.absorbing.worst) if self.absorbing.matters else logits
        return self.method.reward_of(torch.as_tensor(floored)).numpy()

    @torch.no_grad()
    def _absorbing_rewards(self, steps: Transitions) -> np.ndarray:
        best, failure = self.absorbing.logits()[0], self.discriminator.failure(steps.next_obs)
        return self.method.reward_of(best + (self.absorbing.worst - best) * failure).numpy(force=True)

    def _fit_discriminator(self, policy_steps: Transitions, rng: np.random.Generator, updates: int) -> Metrics:
        settings, size = self.settings, self.settings.batch
        # A quick, blunt discriminator finds the gait; a slow, sharp one then matches it closely.
        decay_steps = settings.decay_steps or min(self.optimizer.settings.decay_steps, MOST_DECAY_STEPS)
        share = float(np.interp(self.step, [0, decay_steps], [1, settings.final_share]))
        self.adam.param_groups[0]["lr"] = share * settings.lr
        for _ in range(updates):
            expert = self.demonstrations.transitions(rng.choice(self.rows, size))
            both = _stack(expert, policy_steps[rng.integers(len(policy_steps), size=size)])
            batch, penalty = self.discriminator.encode(both), share * self.gradient_penalty
            loss, logits = discriminator_loss(self.method, batch, self._log_pi(both), penalty)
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
        } | ({"cloner": self.cloner.state(), "trust": self.trust} if self.cloner else {})

    def restore(self, state: State) -> None:
        self.optimizer.restore(state["optimizer"])
        self.method.restore(state["discriminator"])
        self.adam.restore(state["adam"])
        self.absorbing.restore(state["absorbing"])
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
