"""Settings that follow from the task and its demonstrations. None of them depends on the user's units."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rlx.core.episodes import Episodes
from rlx.rl.settings import Optimizer, Sac

if TYPE_CHECKING:
    from rlx.envs.task import Task

STEPS_PER_ACTION, FEWEST_STEPS, MOST_STEPS = 200_000, 300_000, 3_000_000
LONG_EPISODE = 500


@dataclass(frozen=True)
class Imitation:
    demonstrations: Episodes
    terminates: bool
    """Whether the demonstrator or random actions ever ended an episode."""
    cloned: bool


def optimizer_rules(settings: Optimizer, task: Task, imitation: Imitation | None) -> dict[str, Any]:
    """Values for the settings that were left at null."""
    plain = {"envs": 16, "rollout": 128, "epochs": 6, "hidden": [64, 64], "log_std": -0.7}
    plain |= {"lr": 1e-3, "final_lr": 1e-4, "decay_steps": 1_000_000, "gamma": 0.98}
    if imitation is None:
        return plain | ({"gamma": 0.99} if isinstance(settings, Sac) else {})
    length = float(imitation.demonstrations.lengths.mean())
    # Every step is judged, so the policy need look only as far ahead as an ending casts its shadow.
    foresight = min(max(3 * math.sqrt(length), 20), 100) if imitation.terminates else 20
    rules = plain | {"rollout": 64, "gamma": round(1 - 1 / foresight, 3), "final_lr": 3e-5}
    if len(task.observation_space.shape or ()) == 3:
        return rules | {"lr": 4e-4}
    inputs, actions = _size(task.observation_space), _size(task.action_space)
    # Many joints can fall late in a long episode, which is rare and takes long to unlearn.
    steps = STEPS_PER_ACTION * actions * (2 if imitation.terminates and length > LONG_EPISODE and actions > 3 else 1)
    rules |= {"envs": 32, "epochs": 5, "decay_steps": min(max(steps, FEWEST_STEPS), MOST_STEPS)}
    rules |= {"hidden": [128 if inputs + actions > 64 else 64] * 2}
    # A clone has something to lose.
    return rules | ({"lr": round(1e-3 / max(actions / 2, 1), 5), "log_std": -1.3} if imitation.cloned else {})


def _size(space: Any) -> int:
    return math.prod(space.shape)
