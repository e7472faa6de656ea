"""What follows a termination (after Kostrikov et al., 2019).

Every episode is taken to last until the time limit, a terminated one in an absorbing state, so living long or ending
early earns nothing unless the demonstrator does it too. After an ending like the demonstrator's, that state's logit is
the log ratio of the time that the two sides spend absorbed. After any other, it is the worst that a step can have.
"""

import math

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.protocols import State
from rlx.rl.moments import Moments

SMOOTHING = 0.3
"""Added to both sides' shares of time. It holds their log ratio within +-1.5."""
MEMORY_STEPS = 20_000
WORST_LOGIT, WORST_SHARE = -2.0, 0.1
"""The worst logit is that, or this quantile of the policy's if it is lower."""


class AbsorbingState:
    def __init__(self, demonstrations: Episodes, horizon: int, rollout_steps: int) -> None:
        padding = np.maximum(horizon - demonstrations.lengths, 0) * demonstrations.terminated
        self.expert_padding = padding.sum() / demonstrations.steps
        self.policy_padding = Moments(-(-MEMORY_STEPS // rollout_steps))
        self.worst = WORST_LOGIT

    @property
    def matters(self) -> bool:
        """Whether an episode has ever terminated. Until then, no step needs a floor."""
        return bool(self.expert_padding or self.policy_padding.mean)

    def observe(self, terminated: np.ndarray, steps_left: np.ndarray) -> None:
        self.policy_padding.update(terminated * steps_left)

    def follow(self, logits: np.ndarray) -> None:
        self.worst = min(WORST_LOGIT, float(np.quantile(logits, WORST_SHARE)))

    def logits(self) -> tuple[float, float]:
        """The absorbing state's after a good ending, and the offset for logits fitted on equal numbers of steps."""
        expert, policy = (float(each / (1 + each)) for each in (self.expert_padding, self.policy_padding.mean))
        return _log_ratio(expert, policy), _log_ratio(1 - expert, 1 - policy)

    def state(self) -> State:
        return self.policy_padding.state()

    def restore(self, state: State) -> None:
        self.policy_padding.restore(state)


def _log_ratio(expert: float, policy: float) -> float:
    return math.log((expert + SMOOTHING) / (policy + SMOOTHING))
