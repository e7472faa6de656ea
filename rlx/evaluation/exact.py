"""Measuring a policy exactly, in a tabular model and under a linear reward."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.episodes import Demonstrations
from rlx.core.protocols import Policy
from rlx.envs.planning import Planner, TablePolicy
from rlx.envs.rollouts import RandomPolicy
from rlx.envs.task import Task
from rlx.evaluation.candidates import Candidate
from rlx.evaluation.measuring import Measurer
from rlx.inference.bounds import lower_bound
from rlx.methods.base.rewards import LinearReward, SavedReward
from rlx.methods.base.run import CHOICES
from rlx.store.feature_cache import Measured

PLANNED = {"posterior_mean": "mean", "posterior_map": "map"}
LOSS_VALUES, FEWEST_LOSS_DRAWS = 2**18, 500
"""Each draw needs its own planning, so the more states there are, the fewer draws bound the loss."""


def measurer_for(task: Task, reward: SavedReward | None, *settings: Any) -> Measurer:
    exact = task.mdp and isinstance(reward, LinearReward)
    return (ExactMeasurer if exact else Measurer)(task, reward, *settings)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ExactMeasurer(Measurer):
    reward: LinearReward

    @cached_property
    def planner(self) -> Planner:
        assert self.task.mdp is not None
        return Planner(self.task.mdp)

    def state_rewards(self, weights: np.ndarray) -> np.ndarray:
        return weights if self.reward.per_state else weights @ self.planner.mdp.features.T

    def planned(self, estimate: str) -> np.ndarray:
        return self.planner.optimal_policy(self.state_rewards(getattr(self.reward.posterior, estimate)))

    def planned_names(self) -> list[str]:
        return list(PLANNED) if self.reward.posterior else []

    def candidate(self, name: str, file: Path | None = None) -> Candidate:
        if name in self.planned_names():
            return self._of_policy(name, TablePolicy(self.planned(PLANNED[name])), None)
        return super().candidate(name, file)

    def _key(self, *own: object) -> None:
        """Solving is as quick as looking up."""

    def of_episodes(self, name: str, recorded: Demonstrations, gamma: float = 1) -> Measured:
        return super().of_episodes(name, recorded, self.reward.run.demonstrations.gamma)

    def _table(self, policy: Policy) -> np.ndarray:
        states, actions = self.planner.mdp.states, self.planner.mdp.actions
        if isinstance(policy, TablePolicy):
            return policy.table
        if isinstance(policy, RandomPolicy):
            return np.full((states, actions), 1 / actions)
        if getattr(getattr(policy, "design", None), "mixed", False):
            return policy.table(np.arange(states))  # type: ignore[attr-defined]
        return np.eye(actions)[policy.act(np.arange(states), np.random.default_rng(0), sample=False)]

    @cached_property
    def _optima(self) -> tuple[np.ndarray, np.ndarray]:
        """Some draws' rewards [state, draw], and the best value that each allows from the start."""
        assert self.reward.posterior is not None
        weights, mdp = self.reward.posterior.weights, self.planner.mdp
        stride = max(1, weights[..., 0].size // max(LOSS_VALUES // mdp.states, FEWEST_LOSS_DRAWS))
        rewards = self.state_rewards(weights[:, ::stride].reshape(-1, weights.shape[-1]).astype(float)).T
        return rewards, self.planner.optimal_values(rewards)

    def _loss_bound(self, table: np.ndarray) -> float:
        """Brown and Niekum (2018): the value at risk of the policy's loss against each draw's optimal policy."""
        (rewards, best), mdp = self._optima, self.planner.mdp
        losses = best - self.planner.visits(table, mdp.start, mdp.gamma, None) @ rewards
        return max(0.0, -lower_bound(-losses, self.delta))

    def measure(self, name: str, policy: Policy) -> Measured:
        """Exact expectations: from the start distribution without end, and as the best demonstration was made."""
        planner, mdp, reward, table = self.planner, self.planner.mdp, self.reward, self._table(policy)
        gamma, project = (
            reward.run.demonstrations.gamma,
            (lambda each: each if reward.per_state else each @ mdp.features),
        )
        visits = planner.visits(table, mdp.start, gamma, self.task.horizon if gamma == 1 else None)
        measured = Measured(name, project(visits))
        if reward.posterior:
            saved, best = reward.run.state(CHOICES), reward.posterior.evidence.best_demonstration
            first, end = saved["offsets"][best : best + 2]
            alike = planner.visits(table, np.eye(1, mdp.states, saved["states"][first])[0], gamma, end - first)
            bound = self._loss_bound(table) if reward.posterior.converged else None
            measured = replace(measured, like_for_like=project(alike), policy_loss_bound=bound)
        if mdp.true_weights is None:
            return measured
        rewards = mdp.features @ mdp.true_weights
        return replace(measured, return_mean=float(visits @ rewards), policy_loss=planner.policy_loss(table, rewards))
