"""Stable-Baselines3's PPO, fed whole rollouts from a batched simulator."""

import math
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule, explained_variance
from torch import Tensor, nn

from rlx.core.protocols import Metrics, Reward, State
from rlx.envs.task import Task
from rlx.nets import networks
from rlx.nets.actor import Actor
from rlx.nets.adam import FlatAdam
from rlx.nets.dense import Dense
from rlx.rl.moments import Moments
from rlx.rl.optimizer import PolicyOptimizer, Rollout
from rlx.rl.settings import Ppo

REWARD_MEMORY = 10
"""Rewards are standardised by this many recent rollouts, since a learned reward keeps moving."""

TAIL_MEMORY = 100
"""Terminations become rare, so their share of the scale needs a longer memory."""

LOGGED = ("approx_kl", "clip_fraction", "entropy_loss", "explained_variance", "value_loss")


class DeviceBuffer(RolloutBuffer):
    """Hands out minibatches from tensors that move to the device once per rollout, with pixels still as bytes."""

    samples: RolloutBufferSamples

    def reset(self) -> None:
        """The arrays of steps are replaced whole, so only the per-step numbers need room."""
        for name in ("rewards", "values", "episode_starts", "advantages"):
            setattr(self, name, np.zeros((self.buffer_size, self.n_envs), np.float32))

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples]:
        order = torch.randperm(len(self.samples.actions)).to(self.device)
        # The small columns are shuffled whole, which is quicker; a second copy of the images would not be.
        obs, *small = self.samples
        parts = (column.index_select(0, order).split(batch_size) for column in small)
        for rows, *columns in zip(order.split(batch_size), *parts, strict=True):
            yield RolloutBufferSamples(obs.index_select(0, rows), *columns)


class ActorCritic(nn.Module):
    """An actor and a value network, with the methods of a policy that SB3's update calls."""

    def __init__(self, actor: Actor, settings: Ppo, device: torch.device) -> None:
        super().__init__()
        self.actor, self.rewards_entropy = actor, settings.entropy > 0
        actor.in_bfloat16 = actor.inputs.pixels and networks.has_fast_bfloat16(device)
        hidden = [] if actor.inputs.pixels else settings.hidden
        self.critic = networks.mlp([actor.feature_size, *hidden, 1], settings.activation)
        networks.initialize_orthogonally(self.critic, last_gain=1.0)
        self.to(device)
        self.optimizer = FlatAdam(list(super().parameters()), settings.lr, 1e-5, settings.max_grad_norm)

    def parameters(self, recurse: bool = True) -> list[Tensor]:  # type: ignore[override]
        """None for SB3 to clip, since the optimiser does that in a fifth of the time."""
        return []

    def set_training_mode(self, mode: bool) -> None:
        """No layer here behaves differently in training."""

    def evaluate_actions(self, obs: Tensor, raw_actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.judge(self.actor.features(obs), raw_actions)

    def judge(self, features: Tensor, raw_actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_prob, entropy = self.actor.log_prob_and_entropy(features, raw_actions)
        return self.critic(features), log_prob, entropy if self.rewards_entropy else entropy.detach()

    def predict_values(self, obs: Tensor) -> Tensor:
        return self.critic(self.actor.features(obs))


class DensePPO(PPO):
    """SB3's update with its gradients written out, for a dense policy. It takes 40% of the time."""

    policy: Any

    @torch.inference_mode()
    def train(self) -> None:
        actor, adam, clip = self.policy.actor, self.policy.optimizer, self.clip_range(0)  # type: ignore[operator]
        self._update_learning_rate(adam)
        adam.zero_grad()
        head, critic = Dense(actor.head), Dense(self.policy.critic)
        log: list[tuple[Tensor, Tensor, Tensor]] = []
        distribution = self._categorical if actor.choices else partial(self._gaussian, actor.log_std)
        for _ in range(self.n_epochs):
            last_epoch = len(log)
            for obs, actions, _, old_log_prob, advantages, returns in self.rollout_buffer.get(self.batch_size):
                features, size = actor.inputs.forward(obs), len(obs)
                if size > 1:
                    spread, mean = torch.std_mean(advantages)
                    advantages = (advantages - mean) / (spread + 1e-8)
                log_prob, entropy, slope_of = distribution(head(features), actions)
                ratio = (log_prob - old_log_prob).exp_()
                gain = advantages * ratio
                head.backward(slope_of(gain.mul_(gain <= advantages * ratio.clamp(1 - clip, 1 + clip)).div_(-size)))
                errors = critic(features).sub_(returns[:, None])
                critic.backward(errors * (2 * self.vf_coef / size))
                adam.step()
                log.append((ratio, errors, entropy))
        ratios, errors, entropies = (torch.cat(column) for column in zip(*log, strict=True))
        latest, buffer = torch.cat([ratio for ratio, *_ in log[last_epoch:]]), self.rollout_buffer
        metrics: dict[str, Any] = {
            "approx_kl": (latest - 1 - latest.clamp(min=1e-30).log()).mean(),
            "clip_fraction": ((ratios - 1).abs() > clip).float().mean(),
            "entropy_loss": -entropies.mean(),
            "explained_variance": explained_variance(buffer.values.ravel(), buffer.returns.ravel()),
            "value_loss": errors.square().mean(),
        }
        for name, value in metrics.items():
            self.logger.record(f"train/{name}", float(value))

    def _gaussian(self, log_std: Any, means: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Callable]:
        """log pi, the entropy, and a map from the loss's slope along log pi to that along the network's outputs."""
        precision = log_std.neg().exp_()
        scores = (actions - means).mul_(precision)
        excess = (scores * scores).sub_(1)
        entropy = log_std.sum(0, keepdim=True).add_(0.5 * len(log_std) * math.log(2 * math.pi * math.e))

        def slope_of(slope: Tensor) -> Tensor:
            torch.mv(excess.T, slope, out=log_std.grad).sub_(self.ent_coef)
            return scores.mul_(torch.outer(slope, precision))

        return torch.addmv(entropy, excess, torch.ones_like(precision), beta=-1, alpha=-0.5), entropy, slope_of

    def _categorical(self, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Callable]:
        logs, taken = logits.log_softmax(1), actions.long().view(-1, 1)
        chances = logs.exp()
        entropy = -(chances * logs).sum(1, keepdim=True)

        def slope_of(slope: Tensor) -> Tensor:
            spread = (logs + entropy).mul_(self.ent_coef / len(logs)).sub_(slope[:, None])
            return spread.mul_(chances).scatter_add_(1, taken, slope[:, None])

        return logs.gather(1, taken).view(-1), entropy, slope_of


class PpoOptimizer(PolicyOptimizer):
    """Collects a rollout, takes rewards for all of it at once, and lets SB3 compute advantages and update."""

    settings: Ppo
    policy: ActorCritic

    def __init__(self, task: Task, actor: Actor, settings: Ppo, seed: int, device: torch.device) -> None:
        super().__init__(task, actor, settings, seed, device)
        self.policy = ActorCritic(actor, settings, device)
        self.reward_moments, self.tail_moments = Moments(REWARD_MEMORY), Moments(TAIL_MEMORY)
        self.buffer = DeviceBuffer(
            *(settings.rollout, task.observation_space, task.action_space, device),
            gae_lambda=settings.gae_lambda,
            gamma=settings.gamma,
            n_envs=settings.envs,
        )
        self.sb3 = self._make_sb3()

    def _make_sb3(self) -> PPO:
        settings = self.settings
        sb3 = (DensePPO if self.actor.is_dense and len(self.actor.choices) < 2 else PPO)(
            "MlpPolicy",
            env=None,  # type: ignore[arg-type]
            batch_size=settings.batch,
            n_epochs=settings.epochs,
            ent_coef=settings.entropy,
            vf_coef=settings.value_weight,
            device=self.device,
            _init_setup_model=False,
        )
        sb3.policy = self.policy  # type: ignore[assignment]
        sb3.action_space, sb3.rollout_buffer = self.task.action_space, self.buffer
        sb3.lr_schedule = LinearSchedule(settings.lr, settings.final_lr, end_fraction=1.0)
        sb3.clip_range = FloatSchedule(settings.clip)
        sb3.set_logger(Logger(None, []))
        return sb3

    def update(self, rollout: Rollout, rewards: np.ndarray | Reward, absorbing: Reward | None = None) -> Metrics:
        rewards = self.relabel_all(rollout.transitions, rewards) if callable(rewards) else rewards
        gamma, terminated = self.settings.gamma, rollout.transitions.terminated
        self.reward_moments.update(rewards)
        # The absorbing state's reward shifts with the rest, so standardising leaves the best policy as it was.
        mean = self.reward_moments.mean
        tail = np.zeros(len(terminated))
        if terminated.any():
            later = absorbing(rollout.transitions[terminated]) if absorbing else 0
            tail[terminated] = gamma / (1 - gamma) * (later - mean)
        self.tail_moments.update(tail**2)
        scale = np.sqrt(self.reward_moments.variance + self.tail_moments.mean * (1 - gamma)) + 1e-8
        self._fill_buffer(rollout, (rewards - mean + tail) / scale * np.sqrt(1 - gamma))
        # The learning rate follows the step count, not the budget, so a continued run is the longer run.
        self.sb3._current_progress_remaining = 1 - self.step / self.settings.decay_steps
        self.sb3.train()
        return {f"ppo/{name}": float(self.sb3.logger.name_to_value[f"train/{name}"]) for name in LOGGED}

    @torch.no_grad()
    def _fill_buffer(self, rollout: Rollout, rewards: np.ndarray) -> None:
        buffer, batch, envs = self.buffer, rollout.transitions, self.settings.envs
        obs, actions = self.tensor(batch.obs), self.tensor(rollout.raw_actions)
        features = self.actor.features(obs) if rollout.features is None else rollout.features
        values, log_probs, _ = self.policy.judge(features, actions)
        if rollout.truncated.any():
            # A time limit is not a termination: the episode would have gone on.
            beyond = self.policy.predict_values(self.tensor(batch.next_obs[rollout.truncated]))
            rewards[rollout.truncated] += self.settings.gamma * beyond.cpu().numpy().ravel()
        ended = (batch.terminated | rollout.truncated).reshape(-1, envs)
        buffer.rewards[:] = rewards.reshape(-1, envs)
        buffer.values[:] = values.cpu().numpy().reshape(-1, envs)
        buffer.episode_starts[1:] = ended[:-1]
        buffer.compute_returns_and_advantage(self.policy.predict_values(self.tensor(self.simulator.obs)), ended[-1])
        advantages, returns = (self.tensor(each.ravel()) for each in (buffer.advantages, buffer.returns))
        buffer.samples = RolloutBufferSamples(obs, actions, values.ravel(), log_probs, advantages, returns)

    def state(self) -> State:
        moments = {"reward_moments": self.reward_moments.state(), "tail_moments": self.tail_moments.state()}
        return super().state() | moments | {"adam": self.policy.optimizer.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.policy.optimizer.restore(state["adam"])
        self.reward_moments.restore(state["reward_moments"])
        self.tail_moments.restore(state["tail_moments"])
