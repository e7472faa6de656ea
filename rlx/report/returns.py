"""The posterior draws of each evaluated policy's return, made again from the run's feature cache."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import InputError
from rlx.inference.bounds import Judge, lower_bound
from rlx.inference.posterior import Posterior
from rlx.store.feature_cache import FeatureCache, Measured
from rlx.store.tensors import load_state

MOST_POLICIES = 60


def return_draws(run: Path, path: Path, policies: Sequence[dict[str, Any]], delta: float) -> dict[int, np.ndarray]:
    """Of the `policies` that `run` evaluated under the posterior in `path`, by their place.

    A name may have stood for several policies, so only draws that give a row's own figures count.
    """
    found: dict[int, np.ndarray] = {}
    if len(policies) > MOST_POLICIES:
        return found
    with suppress(InputError):
        posterior = Posterior.load(path)
        for cache in (FeatureCache(path.parent.parent.parent, on_basis) for on_basis in (False, True)):
            if cache.digest() != posterior.features_digest:
                continue
            cached = cache.demonstrations()
            judge = Judge(posterior, cached.sums, delta)
            others = [Measured(**load_state(file)) for file in sorted(run.glob("features/measured/*.safetensors"))]
            known: list[tuple[Measured, int | None]] = [
                *((Measured(name, cached.sums[row]), row) for row, name in enumerate(cached.names)),
                *((each, None) for each in (*others, *(each for _, each in cache.remembered()))),
            ]
            for place, policy in enumerate(policies):
                for each, row in known:
                    named = each.name.removeprefix("policy_") == policy["name"].removeprefix("policy_")
                    if named and place not in found and np.asarray(each.features).shape == posterior.mean.shape:
                        draws, mean = judge.returns(each, row)
                        bound = policy["lower_bound"] is None or np.isclose(
                            lower_bound(draws, delta), policy["lower_bound"]
                        )
                        found |= {place: draws.ravel()} if bound and np.isclose(mean, policy["mean"]) else {}
    return found
