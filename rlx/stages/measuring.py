"""Measuring what `evaluate` is asked about: playing a policy, reading recorded episodes, or solving a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError
from rlx.core.protocols import Policy
from rlx.core.seeding import derive_seed
from rlx.data.feature_sums import FeatureMap, FeatureWatcher, ReturnWatcher, feature_sums, reward_sums
from rlx.envs.rollouts import RandomPolicy, roll_out
from rlx.envs.task import Task
from rlx.stages.inputs import BUILT_IN_POLICIES, load_policy, policy_digest, policy_file
from rlx.stages.job import Job
from rlx.stages.reward_source import RewardSource
from rlx.stages.saved_run import CHOICES
from rlx.store.feature_cache import Measured
from rlx.store.files import digest_path
from rlx.store.tensors import load_state

if TYPE_CHECKING:
    from rlx.report.clips import Footage

EPISODES, LONGEST_CLIP = 20, 5000
ATARI_STEP_BUDGET = 40_000
"""Unless `episodes` is given, no game starts after this many steps: a stalled one takes 27,000."""
PLANNED_POLICIES = {"posterior_mean": "mean", "posterior_map": "map"}


@dataclass(frozen=True)
class Candidate:
    name: str
    source: object
    """JSON values that identify the measurement."""
    measure: Callable[[], Measured]
    slow: bool = True
    """Whether the measurement is worth caching."""
    footage: Callable[[], Footage] | None = None
    """One of its episodes, to watch."""


class Measurer:
    def __init__(self, job: Job, task: Task, source: RewardSource | None) -> None:
        self.job, self.task, self.source = job, task, source
        self.endings = job.options.endings
        self.run = source.run if source else None
        self.posterior = source.posterior if source else None
        self.has_features = self.run is not None and self.run.bayesian
        self.per_state = self.posterior is not None and self.posterior.per_state
        self.exact = self.has_features and task.mdp is not None
        # Features are the same under every posterior, so only the reward's own digest keys a measurement.
        self.key = [source.digests["reward"]] if source else []

    def learned_return(self, measured: Measured) -> float | None:
        """Under the posterior mean, where there is a posterior."""
        if self.posterior and measured.features is not None:
            return float(self.posterior.mean @ measured.features)
        return measured.learned_return

    def candidate(self, name: str, file: Path | None = None) -> Candidate:
        """Check what a name refers to now, and leave the work for later."""
        if name in PLANNED_POLICIES and self.exact and self.posterior:
            from rlx.envs.planning import TablePolicy

            table = self.planned(PLANNED_POLICIES[name])
            return Candidate(
                name, name, lambda: self._solve(name, table), False, partial(self._film, TablePolicy(table))
            )
        built_in = name.lower() if name.lower() in BUILT_IN_POLICIES else None
        source = built_in or file or policy_file(name)
        if source is None:
            return self._recorded(name)
        digest, policy = built_in or policy_digest(Path(source)), load_policy(source, self.task, self.job)
        if self.exact:
            return Candidate(
                name, digest, lambda: self._solve(name, self._table(policy)), False, partial(self._film, policy)
            )
        options = self.job.options
        return Candidate(
            name,
            [digest, options.episodes, options.seed, *self.key],
            lambda: self._play(name, policy),
            True,
            partial(self._film, policy),
        )

    @cached_property
    def _phi(self) -> FeatureMap:
        assert self.run is not None
        mdp = self.task.mdp
        return np.eye(mdp.states).__getitem__ if mdp and self.per_state else self.run.phi(mdp)

    @property
    def _gamma(self) -> float:
        assert self.run is not None
        return self.run.demonstrations.gamma

    def _play(self, name: str, policy: Policy) -> Measured:
        options, task = self.job.options, self.task
        summed = FeatureWatcher(self._phi, self._gamma) if self.has_features else None
        paid = ReturnWatcher(self.source.reward(task)) if self.source and not summed else None
        watchers = [watcher for watcher in (summed, paid) if watcher]
        budget = ATARI_STEP_BUDGET if task.game and not options.episodes else np.inf
        seed = derive_seed(options.seed, "evaluation")
        scores = roll_out(policy, task, options.episodes or EPISODES, seed, watchers=watchers, step_budget=budget)
        rewarded = task.mdp is None or task.mdp.true_weights is not None
        # Elsewhere the time limit is how a good episode ends.
        cut = int(np.sum(~scores.terminated)) if task.game else None
        returned = float(scores.returns.mean()) if rewarded else None
        features, learned = summed.expectation() if summed else None, paid.expectation() if paid else None
        length = float(scores.lengths.mean())
        return Measured(name, features, returned, length, len(scores.lengths), cut, learned_return=learned)

    def _film(self, policy: Policy) -> Footage:
        from rlx.data.record import record, recording_seed
        from rlx.report.clips import Footage

        task, seed = replace(self.task, horizon=min(self.task.horizon, LONGEST_CLIP)), self.job.options.seed
        return Footage(record([policy], task, 1, seed, sample=False).episodes, recording_seed(seed))

    def _recorded(self, name: str) -> Candidate:
        from rlx.data.load import load_demonstrations, locate

        try:
            path = locate(str(Path(name).expanduser()))
        except InputError:
            kinds = "a run folder, an SB3 zip, a file of episodes, noop or random"
            raise InputError(f"policies names {name}, which does not exist. Each must be {kinds}.") from None

        def measure() -> Measured:
            return self.of_episodes(name, load_demonstrations(path, self.task, self.job.threads, self.endings))

        def footage() -> Footage:
            from rlx.report.clips import Footage

            return Footage(load_demonstrations(path, self.task, self.job.threads, self.endings).episodes.first(1))

        return Candidate(name, [digest_path(path), *self.key], measure, not self.exact, footage)

    def of_episodes(self, name: str, recorded: Demonstrations) -> Measured:
        episodes, returns = recorded.episodes, recorded.discounted_returns(self._gamma if self.exact else 1)
        features = feature_sums(self._phi, episodes, self._gamma).mean(axis=0) if self.has_features else None
        cut = int(np.sum(episodes.lengths >= self.task.horizon)) if self.task.game else None
        returned = None if returns is None else float(returns.mean())
        measured = Measured(name, features, returned, float(episodes.lengths.mean()), len(episodes), cut)
        if self.source is None or self.has_features or (episodes.actions is None and self.source.reads_actions):
            return measured
        return replace(measured, learned_return=float(reward_sums(self.source.reward(self.task), episodes).mean()))

    def state_rewards(self, weights: np.ndarray) -> np.ndarray:
        assert self.task.mdp is not None and self.posterior is not None
        return weights if self.posterior.per_state else weights @ self.task.mdp.features.T

    def planned(self, estimate: str) -> np.ndarray:
        from rlx.envs.planning import Planner

        assert self.task.mdp is not None
        return Planner(self.task.mdp).optimal_policy(self.state_rewards(getattr(self.posterior, estimate)))

    def _table(self, policy: Policy) -> np.ndarray:
        assert self.task.mdp is not None
        states, actions = self.task.mdp.states, self.task.mdp.actions
        if isinstance(policy, RandomPolicy):
            return np.full((states, actions), 1 / actions)
        return np.eye(actions)[policy.act(np.arange(states), np.random.default_rng(0), sample=False)]

    def _solve(self, name: str, table: np.ndarray) -> Measured:
        """Exact expectations: from the start distribution without end, and as the best demonstration was made."""
        from rlx.envs.planning import Planner

        mdp, run = self.task.mdp, self.run
        assert mdp is not None and run is not None
        planner, project = Planner(mdp), (lambda visits: visits if self.per_state else visits @ mdp.features)
        visits = planner.visits(table, mdp.start, self._gamma, self.task.horizon if self._gamma == 1 else None)
        measured = Measured(name, project(visits))
        if self.posterior:
            saved, best = load_state(run.file(CHOICES)), self.posterior.evidence.best_demonstration
            first, end = saved["offsets"][best : best + 2]
            alike = planner.visits(table, np.eye(1, mdp.states, saved["states"][first])[0], self._gamma, end - first)
            measured = replace(measured, like_for_like=project(alike))
        if mdp.true_weights is None:
            return measured
        rewards = mdp.features @ mdp.true_weights
        return replace(measured, return_mean=float(visits @ rewards), policy_loss=planner.policy_loss(table, rewards))
