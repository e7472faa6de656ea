"""Settings that follow from the task and its demonstrations. None of them depends on the user's units."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rlx.rl.settings import Optimizer, Sac

if TYPE_CHECKING:
    from rlx.envs.task import Task

STEPS_PER_ACTION, FEWEST_STEPS, MOST_STEPS = 200_000, 300_000, 3_000_000
SMALL_TASK, LARGE_TASK, SHORTEST_EPISODE, LONG_EPISODE = 8, 64, 50, 500
"""In values of an observation and an action; and in steps."""


@dataclass(frozen=True)
class Imitation:
    length: float
    """Of the demonstrations."""
    terminates: bool
    """Whether the demonstrator or random actions ever ended an episode."""
    cloned: bool


def optimizer_rules(settings: Optimizer, task: Task, imitation: Imitation | None = None) -> dict[str, Any]:
    """Values for the settings that were left at null."""
    observed, actions = task.observation_space.shape or (), math.prod(task.action_space.shape or ())
    pixels, size = len(observed) == 3, math.prod(observed) + actions
    rules: dict[str, Any] = {"envs": 16 if pixels else 32, "rollout": 64, "epochs": 5, "log_std": -0.7}
    rules |= {"hidden": [128 if size > LARGE_TASK else 64] * 2, "lr": 4e-4 if pixels else 1e-3, "final_lr": 3e-5}
    if imitation is None:
        steps = 500_000 if size <= SMALL_TASK else 1_000_000
        foresight = max(task.foresight, 100) if isinstance(settings, Sac) else task.foresight
        return rules | _discounts(foresight) | {"decay_steps": steps}
    # Every step is judged, so the policy need look only as far ahead as an ending casts its shadow.
    foresight = min(max(3 * math.sqrt(imitation.length), 20), 100) if imitation.terminates else 20
    # A body of many joints can fall late in a long episode, which is rare and takes long to unlearn.
    falls = imitation.terminates and imitation.length > LONG_EPISODE and actions > 3
    steps = 1_000_000 if pixels else min(max(STEPS_PER_ACTION * actions * (1 + falls), FEWEST_STEPS), MOST_STEPS)
    rules |= _discounts(foresight) | {"decay_steps": steps}
    if not task.terminates:  # a whole episode is mostly its steady state, and how to get there would go unlearned
        rules["restart_every"] = max(task.horizon // 10, SHORTEST_EPISODE)
    if imitation.cloned:  # it has something to lose
        rules |= {"lr": round(rules["lr"] / max(actions / 2, 1), 5), "log_std": -1.3}
    return rules


def unset(settings: Optimizer, rules: dict[str, Any]) -> dict[str, Any]:
    """The rules that apply."""
    return {name: value for name, value in rules.items() if getattr(settings, name, 0) is None}


def by_rule(settings: Any, task: Task) -> Any:
    """As `algo=rl` would have them."""
    return replace(settings, **unset(settings, optimizer_rules(settings, task)))


def _discounts(foresight: float) -> dict[str, float]:
    return {"gamma": round(1 - 1 / foresight, 3), "gae_lambda": 0.95 if foresight > 75 else 0.9}
