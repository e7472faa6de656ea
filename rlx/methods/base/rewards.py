"""A run's learned reward, as later stages use it: to train on, to measure episodes by, and to judge policies."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.protocols import FeatureMap, Metrics, Reward
from rlx.data.feature_sums import KEPT_EPISODES, FeatureWatcher, ReturnWatcher, feature_sums, of_states, reward_sums
from rlx.inference.bounds import Judge
from rlx.inference.posterior import Posterior
from rlx.inference.risk import Risk
from rlx.methods.base.run import CHOICES, Run
from rlx.store.feature_cache import Measured
from rlx.store.files import digest_path

if TYPE_CHECKING:
    from rlx.envs.task import Task


@dataclass
class SavedReward:
    run: Run
    file: Path
    """What was learned. Its digest identifies the reward."""
    network: Reward | None = None
    reads_actions: bool = False
    reads_endings: bool = False
    transfers: bool = True
    """Whether it means the same under other dynamics."""
    ranked: bool = False
    """Whether its demonstrations differ by design, and preferences can name them."""
    posterior_path: Path | None = None

    @cached_property
    def posterior(self) -> Posterior | None:
        return self.run.posterior(self.posterior_path) if self.posterior_path else None

    @cached_property
    def digests(self) -> dict[str, str]:
        self.posterior  # noqa: B018 (loading it gives the clearer error for a file that is missing or stale)
        files = {"reward": self.file, "posterior": self.posterior_path}
        return {key: digest_path(path) for key, path in files.items() if path}

    def function(self, task: Task) -> Reward:
        """After a termination it is 0."""
        assert self.network is not None
        return self.network

    def draws(self, task: Task, mean_weight: float, delta: float) -> tuple[FeatureMap, Risk] | None:
        """Where there are several rewards to be cautious about: their features, and the objective over them."""
        return None

    def typical_length(self) -> float:
        """What to multiply by, for a step to be worth about 1."""
        return 1

    def watcher(self, task: Task) -> Any:
        """It sees a rollout's steps, and its `measured()` then gives fields of `Measured`."""
        return ReturnWatcher(self.function(task))

    def measure(self, task: Task, episodes: Episodes) -> dict[str, Any]:
        """The same fields, for recorded episodes."""
        if episodes.actions is None and self.reads_actions:
            return {}
        return {"learned_return": float(reward_sums(self.function(task), episodes).mean())}

    def learned_return(self, measured: Measured) -> float | None:
        return measured.learned_return

    def judge(self, measured: Measured, delta: float) -> dict[str, Any]:
        """Its bound and its verdict, where there is a posterior."""
        return {}

    def demonstration_rows(self) -> list[Measured]:
        return summary_rows(self.run)

    def best_row(self) -> Measured:
        """The demonstration with the highest posterior mean."""
        raise NotImplementedError

    def name_for(self, policy: Measured) -> str:
        """In preferences. Tables of policies and of demonstrations may both number their rows from 1."""
        cached = self.run.demonstrations
        row = cached.names.index(policy.name) if policy.name in cached.names else None
        return policy.name if row is None or np.all(cached.sums[row] == policy.features) else f"policy_{policy.name}"

    def scale(self) -> Metrics:
        """Of the demonstrations behind it."""
        return {key: self.run.result[key] for key in ("demo_length", "demo_return") if key in self.run.result}

    def check_fits(self, task: Task) -> None:
        """The dynamics may differ from those that the reward was learned in, and nothing else."""
        from rlx.envs.spaces import in_words

        own, cure = self.run.task, "A reward carries over to other dynamics, but not to other observations or actions."
        for kind in ("observation", "action"):
            had, has = (in_words(getattr(each, f"{kind}_space")) for each in (own, task))
            if had != has:
                raise InputError(f"{self.run.path} reads {had} per {kind}, but {task.name} has {has}. {cure}")
        features = [each.mdp and each.mdp.features.shape[1] for each in (own, task)]
        if (own.body and task.body and own.body != task.body) or features[0] != features[1]:
            raise InputError(f"{self.run.path} was learned on a {own.name} that observes other things. {cure}")


@dataclass
class CachedReward(SavedReward):
    """One whose run has cached a sum for each demonstration."""

    def __post_init__(self) -> None:
        basis = self.run.demonstrations.basis
        self.reads_endings, self.reads_actions = bool(basis), bool(basis and basis["reads_actions"])

    def _row(self, rows: Any) -> dict[str, Any]:
        return {"learned_return": self.run.demonstrations.sums[rows].mean()}

    def demonstration_rows(self) -> list[Measured]:
        cached, found = self.run.demonstrations, []
        groups = {name: [row] for row, name in enumerate(cached.names)} if self.ranked else {"demonstrations": ...}
        for name, rows in groups.items():
            returned, length = (
                None if each is None else each[rows].mean() for each in (cached.returns, cached.lengths)
            )
            found.append(Measured(name, return_mean=returned, length_mean=length, **self._row(rows)))
        return found

    def scale(self) -> Metrics:
        lengths, returns = self.run.demonstrations.lengths, self.run.demonstrations.returns
        assert lengths is not None
        scale = {"demo_length": lengths.mean()}
        return scale if returns is None else scale | {"demo_return": returns.mean(), "best_demo_return": returns.max()}


@dataclass(kw_only=True)
class EnsembleReward(CachedReward):
    """The mean of several rewards."""

    members: FeatureMap

    def function(self, task: Task) -> Reward:
        return lambda steps: self.members(steps).mean(axis=1)

    def draws(self, task: Task, mean_weight: float, delta: float) -> tuple[FeatureMap, Risk] | None:
        sums = self.run.demonstrations.sums
        return self.members, Risk(np.eye(sums.shape[1]), sums[sums.mean(axis=1).argmax()], mean_weight, delta)


@dataclass
class LinearReward(CachedReward):
    """w . phi(s), with a posterior over w. Episodes are measured by their feature sums, which serve every w."""

    estimate: str = "mean"
    _judges: dict[float, Judge] = field(default_factory=dict)

    @property
    def per_state(self) -> bool:
        return self.posterior is not None and self.posterior.per_state

    def phi(self, task: Task) -> FeatureMap:
        """Known features are those of the task's model, which may not be the run's own."""
        if basis := self.run.basis:
            return basis
        if self.run.demonstrations.encoder or task.mdp is None:
            return of_states(self.run.ensemble.features)
        return of_states((np.eye(task.mdp.states) if self.per_state else task.mdp.features).__getitem__)

    def function(self, task: Task) -> Reward:
        weights, phi = getattr(self.posterior, "map" if self.estimate == "map" else "mean"), self.phi(task)
        return lambda steps: phi(steps) @ weights

    def draws(self, task: Task, mean_weight: float, delta: float) -> tuple[FeatureMap, Risk] | None:
        assert self.posterior is not None
        return self.phi(task), Risk.of(self.posterior, mean_weight, delta)

    def typical_length(self) -> float:
        return float(np.mean(self.run.demonstrations.lengths)) if self.posterior and self.posterior.worths else 1  # type: ignore[arg-type]

    def watcher(self, task: Task) -> Any:
        return FeatureWatcher(self.phi(task), self.run.demonstrations.gamma)

    def measure(self, task: Task, episodes: Episodes) -> dict[str, Any]:
        """A single episode stands for itself, and several for the policy that made them."""
        if episodes.actions is None and self.reads_actions:
            raise InputError(f"the reward of {self.run.path} reads actions, so it cannot judge episodes without them.")
        sums = feature_sums(self.phi(task), episodes, self.run.demonstrations.gamma)
        return {"features": sums.mean(axis=0), "episode_features": sums[:KEPT_EPISODES] if len(sums) > 1 else None}

    def learned_return(self, measured: Measured) -> float | None:
        return float(self.posterior.mean @ np.asarray(measured.features)) if self.posterior else None

    def judge(self, measured: Measured, delta: float) -> dict[str, Any]:
        assert self.posterior is not None
        if delta not in self._judges:
            self._judges[delta] = Judge(self.posterior, self._sums, delta)
        row = self._places.get(measured.name)
        own = row is not None and np.array_equal(self._sums[row], np.asarray(measured.features))
        return vars(self._judges[delta](measured, row if own else None))

    def best_row(self) -> Measured:
        assert self.posterior is not None
        best = self.posterior.evidence.best_demonstration
        return Measured(self.run.demonstrations.names[best], self._sums[best])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.run.demonstrations.names)}

    @cached_property
    def _sums(self) -> np.ndarray:
        return demonstrated_visits(self.run) if self.per_state else self.run.demonstrations.sums

    def _row(self, rows: Any) -> dict[str, Any]:
        return {"features": self._sums[rows].mean(axis=0)}


def summary_rows(run: Run) -> list[Measured]:
    """The one row that a policy's demonstrations share."""
    returned, length, learned = (run.result.get(f"demo_{key}") for key in ("return", "length", "learned_return"))
    return [Measured("demonstrations", None, returned, length, learned_return=learned)] if length else []


def demonstrated_visits(run: Run) -> np.ndarray:
    """Each demonstration's discounted visits to each state: its feature sums when every state is a feature."""
    assert run.mdp is not None
    saved = run.state(CHOICES)
    episodes = Episodes(saved["states"], None, saved["offsets"], np.zeros(len(saved["offsets"]) - 1, bool), None)
    return feature_sums(of_states(np.eye(run.mdp.states).__getitem__), episodes, run.demonstrations.gamma)
