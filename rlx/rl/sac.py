"""Stable-Baselines3's SAC, with a learned reward computed afresh whenever a batch is drawn."""

import math
from copy import deepcopy
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.utils import LinearSchedule
from torch import Tensor, nn

from rlx.core.episodes import Transitions
from rlx.core.protocols import Metrics, Reward, State
from rlx.envs.task import Task
from rlx.nets import networks
from rlx.nets.actor import HIGHEST_LOG_STD, Actor
from rlx.nets.adam import Adam
from rlx.nets.dense import Dense
from rlx.rl.optimizer import PolicyOptimizer, Rollout
from rlx.rl.settings import Sac

LOWEST_LOG_STD = -5.0
ROWS_AT_ONCE = 2048
"""Batches are drawn and given their rewards several at a time, which costs little more than one."""
LOGGED = ("actor_loss", "critic_loss", "ent_coef")


class Explorer(nn.Module):
    """An actor with noise that depends on the state, and the methods of one that SB3's update calls."""

    def __init__(self, actor: Actor, settings: Sac) -> None:
        super().__init__()
        self.actor = actor
        actor.redesign(squash=True, noise="state", lowest_log_std=LOWEST_LOG_STD)
        assert actor.noise is not None
        nn.init.zeros_(actor.noise.weight)
        nn.init.constant_(actor.noise.bias, settings.log_std)
        self.distribution = SquashedDiagGaussianDistribution(len(actor.log_std))

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """The Gaussian's mean and log SD, before squashing."""
        hidden = self.actor.features(obs)
        *body, last = self.actor.head
        for layer in body:
            hidden = layer(hidden)
        return last(hidden), self.actor.log_std_at(hidden)

    def action_log_prob(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        return self.distribution.log_prob_from_params(*self(obs))


class Critics(nn.Module):
    """Two Q networks. Layer normalisation keeps them steady under a high learning rate and a moving reward."""

    def __init__(self, actor: Actor, settings: Sac) -> None:
        super().__init__()
        self.inputs = actor.inputs
        sizes = [actor.inputs.shape[0] + len(actor.log_std), *settings.hidden, 1]
        self.pair = nn.ModuleList(networks.mlp(sizes, settings.activation) for _ in range(2))
        for network in self.pair:
            network.insert(1, nn.LayerNorm(sizes[1]))  # type: ignore[operator]

    def forward(self, obs: Tensor, unit_actions: Tensor) -> tuple[Tensor, ...]:
        joined = torch.cat([self.inputs(obs), unit_actions], dim=1)
        return tuple(network(joined) for network in self.pair)


class Networks(nn.Module):
    def __init__(self, actor: Actor, settings: Sac) -> None:
        super().__init__()
        self.explorer, self.critics = Explorer(actor, settings), Critics(actor, settings)
        self.targets = deepcopy(self.critics).requires_grad_(False)
        self.targets.inputs = actor.inputs
        self.log_entropy_weight = nn.Parameter(torch.tensor([settings.entropy]).log())

    def set_training_mode(self, mode: bool) -> None:
        """No layer here behaves differently in training."""


class DenseSAC(SAC):
    """SB3's update with its gradients written out, for a dense policy. It takes about half the time."""

    policy: Any

    @torch.no_grad()
    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        policy, actor = self.policy, self.policy.explorer.actor
        adams: list[Any] = [self.ent_coef_optimizer, self.critic.optimizer, self.actor.optimizer]
        self._update_learning_rate(adams)
        entropy_adam, critic_adam, actor_adam = adams
        *body, last = actor.head
        head = Dense(body), Dense([last]), Dense([actor.noise])
        critics, targets = ([Dense(each) for each in side.pair] for side in (policy.critics, policy.targets))
        weights, lagging = list(policy.critics.parameters()), list(policy.targets.parameters())
        log_alpha, log = policy.log_entropy_weight, []
        with torch.inference_mode():
            for _ in range(gradient_steps):
                batch = self.replay_buffer.sample(batch_size, None)  # type: ignore[union-attr]
                obs, next_obs = actor.inputs.forward(batch.observations), actor.inputs.forward(batch.next_observations)
                alpha, noise, next_noise = log_alpha.exp(), *(torch.randn_like(batch.actions) for _ in range(2))
                next_actions, next_log_prob, _ = self._draw(*head, next_obs, next_noise)
                joined = torch.cat([next_obs, next_actions], 1)
                value = torch.minimum(*(target(joined) for target in targets)).sub_(alpha * next_log_prob)
                aim = torch.addcmul(batch.rewards, batch.dones.logical_not(), value, value=self.gamma)
                joined, errors = torch.cat([obs, batch.actions], 1), []
                for critic in critics:
                    errors.append(critic(joined).sub_(aim))
                    critic.backward(errors[-1] / batch_size)
                critic_adam.step()

                actions, log_prob, backward = self._draw(*head, obs, noise)
                joined = torch.cat([obs, actions], 1)
                first, second = (critic(joined) for critic in critics)
                shares = (first <= second) / -batch_size, (first > second) / -batch_size
                slopes = (critic.backward(share, False, True) for critic, share in zip(critics, shares, strict=True))
                backward(torch.add(*slopes)[:, obs.shape[1] :], alpha / batch_size)
                actor_adam.step()
                log_alpha.grad = -log_prob.mean(0).add_(self.target_entropy)  # type: ignore[arg-type]
                entropy_adam.step()
                torch._foreach_lerp_(lagging, weights, self.tau)
                log.append(torch.cat([alpha.expand(batch_size, 1), log_prob, first, second, *errors], 1))
        alphas, log_probs, first, second, *errors = torch.cat(log).T
        self.logger.record("train/ent_coef", alphas.mean().item())
        self.logger.record("train/actor_loss", (alphas * log_probs - torch.minimum(first, second)).mean().item())
        self.logger.record("train/critic_loss", torch.cat(errors).square().mean().item())

    def _draw(self, body: Dense, mean: Dense, spread: Dense, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Any]:
        """Squashed actions, their log pi, and the backward pass from a loss's slopes along those two."""
        hidden = body(obs)
        unclamped = spread(hidden)
        log_std = unclamped.clamp(LOWEST_LOG_STD, HIGHEST_LOG_STD)
        offsets = log_std.exp().mul_(noise)
        actions = mean(hidden).add_(offsets).tanh_()
        flatness = torch.addcmul(torch.ones_like(actions), actions, actions, value=-1)
        padded = flatness + 1e-6
        costs = padded.log().add_(log_std).addcmul_(noise, noise, value=0.5).sum(1, keepdim=True)

        def backward(to_actions: Tensor, to_log_prob: Tensor) -> None:
            slope = torch.addcmul(to_actions, actions / padded, to_log_prob, value=2).mul_(flatness)
            to_log_std = (slope * offsets).sub_(to_log_prob).mul_(unclamped == log_std)
            body.backward(mean.backward(slope, to_inputs=True).add_(spread.backward(to_log_std, to_inputs=True)))

        return actions, costs.add_(0.5 * noise.shape[1] * math.log(2 * math.pi)).neg_(), backward


class SacOptimizer(PolicyOptimizer):
    """It is also the replay buffer that SB3 samples from."""

    settings: Sac
    policy: Networks
    replays = always_reaches_horizon = True

    def __init__(self, task: Task, actor: Actor, settings: Sac, seed: int, device: torch.device) -> None:
        super().__init__(task, actor, settings, seed, device)
        self.policy = Networks(actor, settings).to(device)
        self.replay: dict[str, np.ndarray] = {}
        self.drawn: list[ReplayBufferSamples] = []
        self.relabel: Reward | None = None
        self.absorbing: Reward | None = None
        self.adams = {
            "actor": Adam(self.policy.explorer.parameters(), settings.lr),
            "critics": Adam(self.policy.critics.parameters(), settings.lr),
            "entropy": Adam([self.policy.log_entropy_weight], settings.lr),
        }
        self.sb3 = self._make_sb3()

    def _make_sb3(self) -> Any:
        settings, policy = self.settings, self.policy
        kind = DenseSAC if self.actor.is_dense else SAC
        sb3: Any = kind("MlpPolicy", None, gamma=settings.gamma, tau=settings.tau, _init_setup_model=False)  # type: ignore[arg-type]
        sb3.policy, sb3.actor, sb3.critic, sb3.critic_target = policy, policy.explorer, policy.critics, policy.targets
        sb3.actor.optimizer, sb3.critic.optimizer, sb3.ent_coef_optimizer = self.adams.values()
        sb3.log_ent_coef, sb3.target_entropy = policy.log_entropy_weight, -float(len(self.actor.log_std))
        sb3.replay_buffer, sb3.batch_norm_stats, sb3.batch_norm_stats_target = self, [], []
        sb3.lr_schedule = LinearSchedule(settings.lr, settings.final_lr, end_fraction=1.0)
        sb3.set_logger(Logger(None, []))
        return sb3

    def log_prob(self, obs: Tensor, actions: Tensor) -> Tensor:
        explorer = self.policy.explorer
        return explorer.distribution.proba_distribution(*explorer(obs)).log_prob(
            self._unit(actions).clamp(-0.999, 0.999)
        )

    def _unit(self, actions: Tensor) -> Tensor:
        return (actions - self.actor.centre) / self.actor.radius

    def collect(self, rng: np.random.Generator, lapses: float = 0) -> tuple[Rollout, np.ndarray]:
        rollout, rewards = super().collect(rng, lapses)
        self._store(vars(rollout.transitions))
        return rollout, rewards

    def _store(self, columns: dict[str, np.ndarray]) -> None:
        """Write the newest steps over the oldest."""
        for name, column in columns.items():
            if name not in self.replay:
                self.replay[name] = np.zeros((self.settings.capacity, *column.shape[1:]), column.dtype)
            self.replay[name][np.arange(self.step - len(column), self.step) % self.settings.capacity] = column

    def keep_bonus(self, bonus: np.ndarray) -> None:
        self._store({"bonus": bonus.astype(np.float32)})

    def experience(self, rollout: Rollout | None = None) -> Transitions:
        return Transitions(*(self.replay[field.name][: self.step] for field in fields(Transitions)))

    def sample(self, size: int, env: None) -> ReplayBufferSamples:
        if not self.drawn:
            columns = (column.split(size) for column in self._draw(size * max(1, ROWS_AT_ONCE // size)))
            self.drawn = [ReplayBufferSamples(*batch) for batch in zip(*columns, strict=True)]
        return self.drawn.pop()

    def _draw(self, size: int) -> tuple[Tensor, ...]:
        steps = self.experience()
        rows = torch.randint(len(steps), (size,)).numpy()
        batch = steps[rows]
        rewards = np.array(self.relabel(batch) if self.relabel else self.replay["rewards"][rows], np.float32)
        if batch.terminated.any():
            # The absorbing state earns the usual entropy term too, or that alone would decide whether to end.
            later = self.sb3.log_ent_coef.exp().item() * self.sb3.target_entropy
            later += self.absorbing(batch[batch.terminated]) if self.absorbing else 0
            rewards[batch.terminated] += self.settings.gamma / (1 - self.settings.gamma) * later
        rewards = rewards + self.replay["bonus"][rows] if "bonus" in self.replay else rewards
        obs, actions, next_obs, terminated = map(self.tensor, vars(batch).values())
        return obs, self._unit(actions), next_obs, terminated.float()[:, None], self.tensor(rewards)[:, None]

    def update(self, rollout: Rollout, rewards: np.ndarray | Reward, absorbing: Reward | None = None) -> Metrics:
        settings, sb3, self.absorbing = self.settings, self.sb3, absorbing
        if callable(rewards):
            self.relabel = rewards
        else:
            self._store({"rewards": rewards})
        if self.step < settings.warm_up:
            return {}
        self.drawn = []  # what is left has old rewards, and is in no checkpoint
        sb3._current_progress_remaining = 1 - self.step / settings.decay_steps
        sb3.train(max(1, round(settings.updates_per_step * len(rollout.transitions))), settings.batch)
        return {f"sac/{name}": float(sb3.logger.name_to_value[f"train/{name}"]) for name in LOGGED}

    def state(self) -> State:
        replay = {name: column[: self.step] for name, column in self.replay.items()}
        return super().state() | {"replay": replay, "adams": {name: adam.state() for name, adam in self.adams.items()}}

    def restore(self, state: State) -> None:
        # rlx 0.1.0 kept the noise's layer outside the actor.
        weights = {
            name.replace("explorer.log_std.", "explorer.actor.noise."): w for name, w in state["weights"].items()
        }
        super().restore(state | {"weights": weights})
        for name, column in state["replay"].items():
            self.replay[name] = np.zeros((self.settings.capacity, *column.shape[1:]), column.dtype)
            self.replay[name][: len(column)] = column
        for name, adam in self.adams.items():
            adam.restore(state["adams"][name])
