"""What is to be judged: each candidate is checked at once, and measured later."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rlx.core.progress import progress
from rlx.methods.base.rewards import SavedReward
from rlx.store.feature_cache import FeatureCache, Measured

if TYPE_CHECKING:
    from rlx.data.record import Footage


@dataclass(frozen=True)
class Candidate:
    name: str
    measure: Callable[[], Measured]
    key: object = None
    """JSON values that identify the measurement, if it is worth caching."""
    footage: Callable[[], Footage] | None = None
    """One of its episodes, to watch."""

    @classmethod
    def known(cls, measured: Measured) -> Candidate:
        return cls(measured.name, lambda: measured)


def measure_all(candidates: Sequence[Candidate], cache: FeatureCache, reward: SavedReward | None) -> list[Measured]:
    """Measure what is not cached, and let preferences refer to these policies by name from now on."""
    measured = []
    with progress("evaluate") as show:
        for index, each in enumerate(candidates):
            show(index / len(candidates), each.name)
            measured.append(cache.measured(each.name, each.key, each.measure) if each.key else each.measure())
    if reward and reward.ranked:
        named = (replace(each, name=reward.name_for(each)) for each in measured if each.features is not None)
        reward.run.cache.remember([each for each in named if each.name not in reward.run.demonstrations.names])
    return measured


def given_features(path: Path, reward: SavedReward) -> list[Candidate]:
    from rlx.data.feature_tables import read_matching_features

    cached = reward.run.demonstrations
    size = len(reward.posterior.mean) if reward.posterior else cached.sums.shape[1]
    table = read_matching_features(path, size, cached.columns)
    names = table.names or [f"{path.stem}_{row}" for row in range(len(table.rows))]
    return [Candidate.known(Measured(name, row)) for name, row in zip(names, table.rows, strict=True)]
