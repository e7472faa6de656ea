"""What the methods that end without a policy share: a cache of each demonstration's feature sums."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlx.core.protocols import FeatureMap
from rlx.data.feature_sums import feature_sums, of_states
from rlx.methods.base.run import CHOICES
from rlx.methods.base.setup import Setup
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache
from rlx.store.tensors import save_state


def numbered(count: int) -> list[str]:
    return [f"demo_{row}" for row in range(count)]


def describe(setup: Setup, gamma: float | None = None) -> CachedDemonstrations:
    """All but the feature sums and the ranking. By default the discount is 1, or a tabular task's own."""
    demonstrations, mdp = setup.demonstrations, setup.task.mdp
    episodes, gamma = demonstrations.episodes, (mdp.gamma if mdp else 1.0) if gamma is None else gamma
    names, returns = (
        demonstrations.names or numbered(len(episodes)),
        demonstrations.discounted_returns(gamma if mdp else 1),
    )
    worst = 0 if returns is None else int(returns.argmin())
    no_pairs = np.zeros((0, 2), int)
    return CachedDemonstrations(np.zeros(0), list(names), episodes.lengths, returns, no_pairs, "", worst, gamma, None)


def summed(setup: Setup, cached: CachedDemonstrations, phi: FeatureMap) -> CachedDemonstrations:
    return replace(cached, sums=feature_sums(phi, setup.demonstrations.episodes, cached.gamma))


def save_cache(setup: Setup, cached: CachedDemonstrations, on_basis: bool = False) -> dict[str, Any]:
    FeatureCache(setup.folder, on_basis).save_demonstrations(cached)
    return {"demonstrations": len(cached.sums), "features": cached.sums.shape[1], "ranking": cached.ranking}


def save_known_features(setup: Setup, cached: CachedDemonstrations) -> dict[str, Any]:
    """Those of the task's model, beside the demonstrated choices."""
    episodes, mdp = setup.demonstrations.episodes, setup.task.mdp
    assert mdp is not None
    kept = {"rows": episodes.rows(setup.sources.demo_stride), "offsets": episodes.offsets}
    save_state(setup.folder / CHOICES, {"states": episodes.observations, "actions": episodes.actions, **kept})
    return save_cache(setup, summed(setup, cached, of_states(mdp.features.__getitem__)))
