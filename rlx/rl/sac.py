"""Stable-Baselines3's SAC, with a learned reward computed afresh whenever a batch is drawn."""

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
from rlx.nets.actor import Actor
from rlx.nets.adam import Adam
from rlx.rl.optimizer import PolicyOptimizer, Rollout
from rlx.rl.settings import Sac

LOWEST_LOG_STD = -5.0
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


class SacOptimizer(PolicyOptimizer):
    """It is also the replay buffer that SB3 samples from."""

    settings: Sac
    policy: Networks
    replays = always_reaches_horizon = True

    def __init__(self, task: Task, actor: Actor, settings: Sac, seed: int, device: torch.device) -> None:
        super().__init__(task, actor, settings, seed, device)
        self.policy = Networks(actor, settings).to(device)
        self.replay: dict[str, np.ndarray] = {}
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
        sb3: Any = SAC("MlpPolicy", None, gamma=settings.gamma, tau=settings.tau, _init_setup_model=False)  # type: ignore[arg-type]
        sb3.policy, sb3.actor, sb3.critic, sb3.critic_target = policy, policy.explorer, policy.critics, policy.targets
        sb3.actor.optimizer, sb3.critic.optimizer, sb3.ent_coef_optimizer = self.adams.values()
        sb3.log_ent_coef, sb3.target_entropy = policy.log_entropy_weight, -float(len(self.actor.log_std))
        sb3.replay_buffer, sb3.batch_norm_stats, sb3.batch_norm_stats_target = self, [], []
        sb3.lr_schedule = LinearSchedule(settings.lr, settings.final_lr, end_fraction=1.0)
        sb3.set_logger(Logger(None, []))
        return sb3

    @torch.inference_mode()
    def explore(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean, log_std = (part.cpu().numpy() for part in self.policy.explorer(self.tensor(obs)))
        return mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32)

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
        return ReplayBufferSamples(
            obs, self._unit(actions), next_obs, terminated.float()[:, None], self.tensor(rewards)[:, None]
        )

    def update(self, rollout: Rollout, rewards: np.ndarray | Reward, absorbing: Reward | None = None) -> Metrics:
        settings, sb3, self.absorbing = self.settings, self.sb3, absorbing
        if callable(rewards):
            self.relabel = rewards
        else:
            self._store({"rewards": rewards})
        if self.step < settings.warm_up:
            return {}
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
