"""What `rlx train` measures of a policy: the imitation gap, and true returns, which never steer training."""

import math
from dataclasses import replace
from typing import Any

from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.protocols import Metrics, Policy
from rlx.core.seeding import derive_seed
from rlx.data.feature_sums import ReturnWatcher
from rlx.envs.rollouts import RandomPolicy, Scores, roll_out
from rlx.envs.task import Task
from rlx.evaluation.gap import GAP, Gap, GapWatcher
from rlx.methods.base.setup import Setup

CURVE_EPISODES, FINAL_EPISODES = 5, 20
GAP_STEPS, MOST_GAP_EPISODES = 3000, 50
CURVE_GAME_STEPS = 4500
"""Five minutes of an Atari game. A stalled one would otherwise cost more than the training between two points."""
GAME_SHARE, FEWEST_GAME_STEPS = 1 / 8, 5000
"""Games are long, so no more start once an evaluation has taken that share of the training's steps."""
CURVE_SHARE = 1 / 16
"""Of that, for a point of the curve."""
EPISODES_PER_POINT, GAME_STEPS_PER_POINT = 20, 10_000
"""Training between two points. Closer ones would take longer than it."""
FEWEST_POINTS, LONG_EPISODE = 16, 1000
"""A short run has its points closer, but still an episode apart."""


class Scorer:
    def __init__(self, setup: Setup, imitated: Episodes | None, steps: int) -> None:
        self.task, self.reward, self.seed = setup.task, setup.reward, setup.seed
        self.gap = Gap(self.task, imitated, setup.random_episodes) if imitated and setup.random_episodes else None
        # Short episodes are cheap, and vary more.
        cheap = min(int(GAP_STEPS / imitated.lengths.mean()), MOST_GAP_EPISODES) if imitated else 0
        self.curve_episodes = max(CURVE_EPISODES, cheap)
        horizon = min(self.task.horizon, CURVE_GAME_STEPS) if self.task.can_stall else self.task.horizon
        self.brief = replace(self.task, horizon=horizon)
        self.step_budget = max(GAME_SHARE * steps, FEWEST_GAME_STEPS) if self.task.can_stall else math.inf
        self.imitated, self.steps = imitated, steps

    def spacing(self, stops_by_gap: bool) -> float:
        """The fewest steps between two points of the curve."""
        if self.task.can_stall:
            return min(GAME_STEPS_PER_POINT, self.steps / FEWEST_POINTS)
        if stops_by_gap:
            return 0
        if self.imitated is None:
            return min(self.task.horizon, LONG_EPISODE)
        length = self.imitated.lengths.mean()
        return max(min(length, LONG_EPISODE), min(EPISODES_PER_POINT * length, self.steps / FEWEST_POINTS))

    def _roll_out(
        self, policy: Policy, task: Task, episodes: int, seed: int, share: float = 1
    ) -> tuple[Scores, Metrics]:
        """The scores, with the mean learned return and the gap, where there are those."""
        watchers: list[Any] = [ReturnWatcher(self.reward.function(task))] if self.reward else []
        watchers += [GapWatcher(self.gap)] if self.gap else []
        scores = roll_out(policy, task, episodes, seed, watchers=watchers, step_budget=share * self.step_budget)
        return scores, {name: value for each in watchers for name, value in each.measured().items()}

    def curve_point(self, policy: Policy, step: int) -> Metrics:
        # Gaps are compared with each other, so they share their starts.
        seed = derive_seed(self.seed, "curve", 0 if self.gap else step)
        scores, measured = self._roll_out(policy, self.brief, self.curve_episodes, seed, CURVE_SHARE)
        point = {"return": scores.returns.mean(), "length": scores.lengths.mean()} | measured
        return {name if name == GAP else f"eval_{name}": value for name, value in point.items()}

    def gap_again(self, policy: Policy) -> float:
        """On twice as many episodes as a curve's, and on others."""
        return self._roll_out(policy, self.brief, 2 * self.curve_episodes, derive_seed(self.seed, "again"))[1][GAP]

    def final(self, policy: Policy, demonstrations: Demonstrations | None, same_env: bool) -> dict[str, Any]:
        """The score is 0 for random actions and 1 for the demonstrations: these, or a reward's in the `same_env`."""
        episodes = max(FINAL_EPISODES, 2 * self.curve_episodes)
        scores, learned = self._roll_out(policy, self.task, episodes, derive_seed(self.seed, "final"))
        if not self.task.rewarded:
            return learned
        returned = scores.returns.mean()
        result = {
            "return_mean": returned,
            "return_std": scores.returns.std(),
            "episodes": len(scores.returns),
        } | learned
        if demonstrations:
            result |= _scale_of(demonstrations, self.task)
        elif self.reward and same_env and not self.task.mdp:  # a model's demonstrations have discounted returns
            result |= self.reward.scale()
        if "demo_return" not in result:
            return result
        random = RandomPolicy(self.task.action_space)
        seed = derive_seed(0, "random")
        floor = roll_out(random, self.task, FINAL_EPISODES, seed, step_budget=self.step_budget).returns.mean()
        span = result["demo_return"] - floor
        # Demonstrations that are worse than random actions would turn the scale upside down.
        return result | {"random_return": floor} | ({"normalized_score": (returned - floor) / span} if span > 0 else {})


def bounds_beside_best(setup: Setup, policy: Policy, episodes: int | None) -> dict[str, Any]:
    """The verdict that `rlx evaluate` would give, where the policy's reward has a posterior."""
    reward = setup.reward
    if reward is None or reward.posterior is None:
        return {}
    from rlx.evaluation.exact import measurer_for  # it imports SciPy, which other runs do without

    measurer = measurer_for(setup.task, reward, setup.compute, setup.seed, setup.delta, episodes)
    own, best = reward.judge(measurer.measure("", policy), setup.delta), reward.judge(reward.best_row(), setup.delta)
    kept = {key: own[key] for key in ("lower_bound", "prob_beats_best_demo", "suspect", "reason")}
    return kept | {"best_demo_lower_bound": best["lower_bound"], "delta": setup.delta}


def _scale_of(demonstrations: Demonstrations, task: Task) -> Metrics:
    episodes, returns = demonstrations.episodes, demonstrations.returns
    # A recording that stops in mid-episode says little about the demonstrator's return.
    whole = episodes.terminated | (episodes.lengths >= task.horizon)
    counted = whole if whole.any() else slice(None)
    scale = {"demo_length": episodes.lengths[counted].mean()}
    return scale if returns is None else scale | {"demo_return": returns[counted].mean()}
