"""Stopping an imitator once its gap has stopped falling, and keeping the policy whose gap was lowest."""

from copy import deepcopy
from typing import Any

from rlx.core.protocols import Metrics, State
from rlx.nets.networks import load_weights

PROGRESS = 0.03
"""A smaller fall in the gap is taken for noise."""
PATIENCE, MOST_PATIENCE = 0.25, 100_000
"""As a share of the most steps allowed, and in steps. It is never less than half the steps that progress took."""
UNDER_WAY = 0.5
"""A wider gap is no reason to stop: a policy can be slow to find its way."""


class EarlyStopping:
    """A learner, with a record of its gaps."""

    def __init__(self, learner: Any, most_steps: int) -> None:
        self.learner, self.actor, self.most_steps = learner, learner.actor, most_steps
        self.kept: State = {}

    @property
    def step(self) -> int:
        return self.learner.step

    def advance(self) -> Metrics:
        return self.learner.advance()

    def observe(self, gap: float) -> None:
        kept = self.kept
        if not kept or gap < kept["milestone"] - PROGRESS:
            kept |= {"milestone": gap, "progressed": self.step}
        if gap <= kept.get("gap", gap):
            kept |= {"gap": gap, "step": self.step, "weights": deepcopy(self.actor.state_dict())}
        patience = max(min(PATIENCE * self.most_steps, MOST_PATIENCE), kept["progressed"] / 2)
        kept["stalled"] = bool(kept["gap"] < UNDER_WAY and self.step - kept["progressed"] >= patience)

    def stalled(self) -> bool:
        return self.kept.get("stalled", False)

    def conclude(self) -> dict[str, Any]:
        """Put the kept policy in the actor, and say why training ended."""
        why = "the imitation gap had stopped falling" if self.stalled() else "it had the most steps that it may take"
        if self.kept:
            load_weights(self.actor, self.kept["weights"])
        return {"stopped": why, "kept_step": self.kept.get("step", self.step)}

    def state(self) -> State:
        return self.learner.state() | {"kept": self.kept}

    def restore(self, state: State) -> None:
        self.learner.restore(state)
        self.kept = state.get("kept", {})
