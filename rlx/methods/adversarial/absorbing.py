"""The absorbing state that follows a termination (Kostrikov et al., 2019).

Every episode is taken to last until the time limit, the terminated ones in a state of their own. The discriminator
judges that state like any other, so living long or ending early earns nothing unless the demonstrator does it too.
A single state needs no network: its best logit is the log ratio of the time that the two sides spend there.
"""

import math

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.protocols import State
from rlx.rl.moments import Moments

SMOOTHING = 0.3
"""Added to both sides' shares of time. It holds this logit within +-1.5, as the gradient penalty holds the others.
Early on, a sharper one would make falling so costly that a policy stands still rather than imitate."""
MEMORY_STEPS = 20_000


class AbsorbingState:
    def __init__(self, demonstrations: Episodes, horizon: int, rollout_steps: int) -> None:
        padding = np.maximum(horizon - demonstrations.lengths, 0) * demonstrations.terminated
        self.expert_padding = padding.sum() / demonstrations.steps
        self.policy_padding = Moments(-(-MEMORY_STEPS // rollout_steps))

    def observe(self, terminated: np.ndarray, steps_left: np.ndarray) -> None:
        self.policy_padding.update(terminated * steps_left)

    def logits(self, smoothing: float = SMOOTHING) -> tuple[float, float]:
        """The absorbing state's logit, and the offset for logits fitted on equal numbers of ordinary steps."""
        expert, policy = (float(each / (1 + each)) for each in (self.expert_padding, self.policy_padding.mean))
        return _log_ratio(expert, policy, smoothing), _log_ratio(1 - expert, 1 - policy, smoothing)

    def state(self) -> State:
        return self.policy_padding.state()

    def restore(self, state: State) -> None:
        self.policy_padding.restore(state)


def _log_ratio(expert: float, policy: float, smoothing: float) -> float:
    return math.log((expert + smoothing) / (policy + smoothing))
