"""A method whose posterior is over comparisons: of episodes, of clips, and of policies that preferences name."""

from pathlib import Path

import numpy as np

from rlx.core.errors import InputError
from rlx.core.limits import check_features
from rlx.data.preferences import MOST_RANKED, ranked_pairs
from rlx.inference.answers import thinned
from rlx.inference.problem import Problem
from rlx.inference.settings import Mcmc
from rlx.inference.worth_sampler import WorthSampler
from rlx.methods.base.bayesian import Bayesian, Sampler
from rlx.methods.base.run import Run
from rlx.methods.ranking.judgements import read_judgements
from rlx.methods.ranking.method import HOW_TO_RANK
from rlx.store.feature_cache import CachedDemonstrations
from rlx.store.files import read_json


class Comparing(Bayesian):
    def require_comparisons(self) -> None:
        pass

    def problem(self, run: Run, preferences: Path | None) -> Problem:
        """The run's own ranking, and the preferences beside it."""
        cached, count = run.demonstrations, len(run.demonstrations.names)
        given, policies = (
            read_judgements(preferences, run.cache, cached.names) if preferences else (np.zeros((0, 2), int), {})
        )
        own = _order_in_use(run, given) if cached.pairs is None else cached.pairs
        sums = np.vstack([cached.sums, *(np.asarray(each.features) for each in policies.values())])
        lengths = cached.lengths
        if lengths is not None:
            lengths = np.append(lengths, [each.length_mean or 0 for each in policies.values()])
        parts = [f"{len(own):,} pairs from {count:,} episodes ranked {cached.ranking}"] * bool(len(own))
        parts += [f"{len(given):,} preferences from {preferences}"] * bool(preferences)
        names, description = [*cached.names, *policies], ", and ".join(parts) or "no preferences"
        return Problem(sums, names, lengths, count, description, np.vstack([own, given]), len(own))

    def check_evidence(self, run: Run, problem: Problem) -> None:
        if not len(problem.pairs):
            raise InputError(f"nothing ranks the episodes of {run.path}. {HOW_TO_RANK}")

    def sampler(self, run: Run, problem: Problem, settings: Mcmc, seed: int) -> Sampler:
        check_features(problem.sums.shape[1])
        if settings.sampler != "hmc" or getattr(self.settings, "worst_nonnegative", False):
            raise InputError("the walks and algo.worst_nonnegative belong to the paper's model. Give algo.beta=1.")
        if len(problem.sums) > MOST_RANKED:
            limit = f"at most {MOST_RANKED:,} episodes, not {len(problem.sums):,}"
            raise InputError(f"the default model takes {limit}. Use fewer, or the paper's model with algo.beta=1.")
        own, given = np.split(problem.pairs, [problem.own_pairs])
        pairs, shares = np.vstack([thinned(own), thinned(given)]), prior_shares(run.demonstrations)
        return WorthSampler(problem.sums, problem.demonstrations, pairs, shares, settings, seed, run.compute.threads)


def prior_shares(cached: CachedDemonstrations) -> np.ndarray:
    return np.ones(cached.sums.shape[1]) if cached.shares is None else cached.shares


def _order_in_use(run: Run, given: np.ndarray) -> np.ndarray:
    """0.1.0 stored no ranking for a table. Its order counts if it was sampled so, unless `given` compares its rows."""
    count = len(run.demonstrations.names)
    sampled = any("their order" in read_json(path)["evidence"] for path in run.path.glob("mcmc/*/result.json"))
    return ranked_pairs(np.arange(count)) if sampled and not (given < count).all(axis=1).any() else given[:0]
