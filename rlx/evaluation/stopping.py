"""Stopping an imitator once its gap has stopped falling, and choosing among its checkpoints by that gap."""

from collections.abc import Callable
from typing import Any

from rlx.core.protocols import Metrics, State

PROGRESS = 0.03
"""A smaller fall in the gap is taken for noise."""
PATIENCE, MOST_PATIENCE = 0.25, 100_000
"""As a share of the most steps allowed, and in steps. It is never less than half the steps that progress took."""
UNDER_WAY = 0.5
"""A wider gap is no reason to stop: a policy can be slow to find its way."""
RECENT, STEADY = 3, 0.08
"""Nor is one that jumps about by more than that: the policy still fails now and then."""
FINALISTS, TIE = 3, 0.01


class EarlyStopping:
    """A learner, with a record of its gaps."""

    def __init__(self, learner: Any, most_steps: int) -> None:
        self.learner, self.most_steps = learner, most_steps
        self.gaps: list[tuple[int, float]] = []

    @property
    def step(self) -> int:
        return self.learner.step

    def advance(self) -> Metrics:
        return self.learner.advance()

    def observe(self, gap: float) -> None:
        self.gaps.append((self.step, gap))

    def stalled(self) -> bool:
        progressed, milestone, step = 0, float("inf"), 0
        for step, gap in self.gaps:
            if gap < milestone - PROGRESS:
                progressed, milestone = step, gap
        patience = max(min(PATIENCE * self.most_steps, MOST_PATIENCE), progressed / 2)
        recent = [gap for _, gap in self.gaps[-RECENT:]]
        return milestone < UNDER_WAY and step - progressed >= patience and max(recent) - min(recent) < STEADY

    def conclude(self, measure_again: Callable[[int], float]) -> dict[str, Any]:
        """The best few are measured on more episodes, since a rare fall hides in a few. A tie goes to the later."""
        last_with = {gap: step for step, gap in self.gaps}  # a policy that did not change is one candidate
        gaps = {last_with[gap]: gap for gap in sorted(last_with)[:FINALISTS]} | dict(self.gaps[-1:])
        gaps = {step: (gap + 2 * measure_again(step)) / 3 for step, gap in gaps.items()}
        kept = max(step for step, gap in gaps.items() if gap <= min(gaps.values()) + TIE)
        why = "the imitation gap had stopped falling" if self.stalled() else "it had the most steps that it may take"
        return {"stopped": why, "kept_step": kept}

    def state(self) -> State:
        return self.learner.state() | {"gaps": self.gaps}

    def restore(self, state: State) -> None:
        self.learner.restore(state)
        self.gaps = state.get("gaps", [])
