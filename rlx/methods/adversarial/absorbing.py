"""What follows a termination (after Kostrikov et al., 2019).

Every episode is taken to last until the time limit, a terminated one in an absorbing copy of its last state, so living
long or ending early earns nothing unless the demonstrator does it too. That state's logit has two parts: the log ratio
of the time that the two sides spend absorbed, and a network's, which tells the demonstrator's endings from the policy's.
"""

import math
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlx.core.episodes import Episodes, Transitions
from rlx.core.protocols import State
from rlx.nets.discriminator import NO_LIMIT, Discriminator
from rlx.rl.moments import Moments

K = lambda name, value: float(os.environ.get("K_" + name, value))
SMOOTHING = 0.3
"""Added to both sides' shares of time. It holds their log ratio within +-1.5."""
MEMORY_STEPS, KEPT_ENDINGS = 20_000, 256
WORST_LOGIT = -2.0
"""An ending unlike any of the demonstrator's."""
WORST_SHARE = 0.1
"""No step is worth less than such an ending, which is worth no more than this quantile of the policy's steps."""


class AbsorbingState:
    def __init__(self, demonstrations: Episodes, horizon: int, rollout_steps: int) -> None:
        padding = np.maximum(horizon - demonstrations.lengths, 0) * demonstrations.terminated
        self.expert_padding = padding.sum() / demonstrations.steps
        self.expert_endings = demonstrations.transitions(demonstrations.offsets[1:][demonstrations.terminated] - 1)
        self.policy_padding = Moments(-(-MEMORY_STEPS // rollout_steps))
        self.policy_endings = demonstrations.observations[np.arange(0)]
        self.depth = 1.0
        """How many times deeper than `WORST_LOGIT` the policy's worst steps lie."""

    @property
    def matters(self) -> bool:
        return bool(len(self.policy_endings) or len(self.expert_endings))

    def observe(self, steps: Transitions, steps_left: np.ndarray) -> None:
        self.policy_padding.update(steps.terminated * steps_left)
        endings = torch.as_tensor(steps.next_obs[steps.terminated]).numpy(force=True)
        self.policy_endings = np.concatenate([self.policy_endings, endings])[-KEPT_ENDINGS:]

    def examples(self, rng: np.random.Generator, size: int) -> np.ndarray | None:
        """Last states: the demonstrator's, and then as many of the policy's."""
        sides = (self.expert_endings.next_obs, self.policy_endings)
        return np.concatenate([rng.choice(each, size) for each in sides]) if all(map(len, sides)) else None

    def shares(self) -> tuple[float, float]:
        """The log ratios of the time spent absorbed, and of the rest. The second shifts every step's logit."""
        expert, policy = (float(each / (1 + each)) for each in (self.expert_padding, self.policy_padding.mean))
        return _log_ratio(expert, policy), _log_ratio(1 - expert, 1 - policy)

    def follow(self, logits: np.ndarray) -> None:
        self.depth = max(1, float(np.quantile(logits, WORST_SHARE)) / WORST_LOGIT)

    @property
    def floor(self) -> float:
        return self.depth * WORST_LOGIT

    def logits(self, discriminator: Discriminator, last_obs: Any) -> Tensor:
        if not len(self.expert_endings):
            return torch.full((len(last_obs),), self.floor, device=discriminator.device)
        likeness = discriminator.ending(discriminator.encode_obs(last_obs))
        return (self.shares()[0] + likeness * self.depth * K("gain", 1)).clamp(min=self.floor)

    def keep(self, discriminator: Discriminator, g: Any) -> None:
        """Add the networks as they are now to those that the saved reward averages."""
        absorbed, offset = self.shares()
        discriminator.past.keep(g, offset)
        if len(self.expert_endings):
            discriminator.past_endings.keep(discriminator.ending, absorbed, self.depth)
        if self.matters:
            worst = self.floor if discriminator.limits[0] == -NO_LIMIT else discriminator.limits[0]
            discriminator.limits[0] = worst + (self.floor - worst) / len(discriminator.past)
            discriminator.limits[1] = 0 if len(self.expert_endings) else NO_LIMIT

    def state(self) -> State:
        return self.policy_padding.state() | {"endings": self.policy_endings}

    def restore(self, state: State) -> None:
        self.policy_padding.restore(state)
        self.policy_endings = state.get("endings", self.policy_endings)


def _log_ratio(expert: float, policy: float) -> float:
    return math.log((expert + SMOOTHING) / (policy + SMOOTHING))
