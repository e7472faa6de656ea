"""Bayesian REX (Brown et al., 2020): a posterior over linear rewards, from ranked episodes.

Phi sums an episode's features, which are fixed, learned, known or given. By default an episode is worth w . Phi plus a
residual, and the answers order the worths with a noise that is inferred. With `beta` it is the paper's model,
P(i is better than j) = sigmoid(beta * w . (Phi_i - Phi_j)), on features that are pre-trained.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import InputError
from rlx.core.limits import check_features
from rlx.core.plugins import register
from rlx.core.protocols import Learner
from rlx.core.settings import positive, setting, within
from rlx.data.feature_sums import of_states
from rlx.data.sources import Sources
from rlx.envs.settings import AtariEnv, Env
from rlx.inference.folds import accuracies, folds_of, rough_draws
from rlx.inference.model import Model
from rlx.inference.problem import Problem
from rlx.inference.settings import Mcmc
from rlx.methods.base.bayesian import Bayesian, Sampler
from rlx.methods.base.features import describe, numbered, save_cache, save_known_features
from rlx.methods.base.run import CHOICES, EXAMPLES, Run
from rlx.methods.base.setup import Setup
from rlx.methods.ranking.comparing import Comparing, prior_shares
from rlx.methods.ranking.method import Ranking, RankingSettings, win_rates
from rlx.methods.ranking.snippets import FORWARD_STEPS
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache
from rlx.store.folders import StageFolder
from rlx.store.tensors import save_state

ACCURACY = "heldout_accuracy"
FAINT = 0.1
"""In nats, over all answers."""
PAPERS_KEYS = {"algo.features", "algo.network", "algo.ensemble", "algo.worst_nonnegative"}
log = logging.getLogger(__name__)


class BrexSettings(RankingSettings):
    gamma: float | None = within(0, 1)
    beta: float | None = positive(later=True)
    worst_nonnegative: bool | None = setting(later=True)


@register("method")
class Brex(Ranking, Comparing):
    Settings = BrexSettings
    title = "Bayesian REX"

    def needs_training(self, env: Env | None, sources: Sources) -> bool:
        return not (sources.features or (env and env.has_model))

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        if sources.features:
            return ["features", "ranking", "preferences"]
        return [key for key in super().keys(env, sources) if key != "pretrain" or self.needs_training(env, sources)]

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        idle = [] if self.needs_training(env, sources) else ["algo.features", "algo.network", "algo.ensemble"]
        return idle + ["algo.gamma"] * bool(sources.features)

    def implied(self, typed: set[str], values: dict[str, Any], folder: StageFolder) -> dict[str, Any]:
        """A key that only the paper's model reads chooses it. Runs of format 1 know no other."""
        if "algo.beta" in typed or self.settings.beta:
            return {}
        result = folder.manifest() and folder.result()
        beta = result.get("beta", 1.0) if result and (values["run"] or "beta" not in result) else None
        papers = typed & PAPERS_KEYS or any(key.startswith("pretrain") for key in typed)
        return {"algo.beta": beta or (1.0 if papers or values["mcmc.sampler"] != "hmc" else None)}

    def _wants_encoder(self, setup: Setup) -> bool:
        wanted = self.settings.beta or setup.budgeted or StageFolder(setup.folder).checkpoint.exists()
        return bool(wanted) and self.needs_training(setup.env, setup.sources) and "steps" not in (setup.earlier or {})

    def _wants_basis(self, setup: Setup) -> bool:
        had = FeatureCache(setup.folder, on_basis=True).path.exists()
        return self.needs_training(setup.env, setup.sources) and not (setup.earlier and (had or self.settings.beta))

    def lacks(self, result: dict[str, Any], setup: Setup) -> bool:
        unreported = result.get("beta", 1.0) != self.settings.beta or ("beta" in result and ACCURACY not in result)
        return self._wants_encoder(setup) or self._wants_basis(setup) or (unreported and not setup.on_demand)

    def check_inputs(self, setup: Setup) -> None:
        if setup.sources.features:
            from rlx.data.feature_tables import read_features

            table = read_features(Path(setup.sources.features))
            names, no_pairs = table.names or numbered(len(table.rows)), np.zeros((0, 2), int)
            self.rank(
                setup,
                CachedDemonstrations(table.rows, names, None, table.returns, no_pairs, "", 0, 1.0, None, table.columns),
            )
            return
        setup.task.reward_mask()
        self.rank(setup, describe(setup, self.settings.gamma))
        if not self._wants_encoder(setup):
            return
        episodes = setup.demonstrations.episodes
        weights = setup.pretrain.loss_weights(episodes.actions is not None)
        if not weights:
            raise InputError("no pre-training loss is left on. Give one a weight above 0, as in pretrain.ranking=1.")
        if set(weights) != {"ranking"} and episodes.lengths.max() <= FORWARD_STEPS:
            raise InputError(
                f"the self-supervised losses need episodes over {FORWARD_STEPS} steps. Use pretrain=ranking."
            )
        if weights != setup.pretrain.loss_weights(has_actions=True):
            log.info("The demonstrations have no actions, so the two dynamics losses are off.")

    def learner(self, setup: Setup) -> Learner | None:
        if not self._wants_encoder(setup):
            return None
        from rlx.methods.ranking.ensemble import EnsembleLearner

        settings, episodes = self.settings, setup.demonstrations.episodes
        shares = np.array_split(range(settings.features), min(settings.ensemble or 1, settings.features))
        sizes, pairs = [len(share) for share in shares], [np.asarray(self.cached.pairs)] * len(shares)
        return EnsembleLearner(setup, sizes, settings.network, setup.pretrain, episodes, pairs)

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        learned, earlier = self.needs_training(setup.env, setup.sources), setup.earlier
        result = (
            {"beta": earlier.get("beta", 1.0) if earlier else None} if setup.on_demand else {"beta": self.settings.beta}
        )
        if not learned and not earlier:
            result |= (save_cache if setup.sources.features else save_known_features)(setup, self.cached)
        if self._wants_basis(setup):
            on_basis = replace(self.cached, **self.on_basis(setup, setup.demonstrations.episodes, self.cached.gamma))
            result |= save_cache(setup, on_basis, on_basis=True) | {"examples": self.keep_examples(setup)}
        if learner:
            if setup.pretrain.vae:
                save_state(setup.folder / "reconstructions.safetensors", learner.members[0].reconstructions())
            ensemble = learner.features()
            save_cache(setup, self.save_encoders(setup, ensemble, of_states(ensemble.features)))
        result["features"] = FeatureCache(setup.folder, learned and not result["beta"]).demonstrations().sums.shape[1]
        cache = FeatureCache(setup.folder, on_basis=learned)
        return result | (
            _cross_validate(cache.demonstrations(), setup.seed) if cache.digest() and not setup.on_demand else {}
        )

    def files(self, run: Run) -> list[str]:
        if run.on_basis().cache.path.exists():
            run.on_basis().demonstrations  # noqa: B018 (loading the cache checks it)
        if run.env and not run.mdp and "steps" not in run.result:
            return [EXAMPLES] * bool(run.result["examples"])
        return super().files(run) + [CHOICES] * bool(run.mdp)

    def view(self, run: Run) -> Run:
        return run.on_basis(not (self.settings.beta or run.env is None or run.env.has_model))

    def sampler(self, run: Run, problem: Problem, settings: Mcmc, seed: int) -> Sampler:
        if not self.settings.beta:
            return super().sampler(run, problem, settings, seed)
        check_features(problem.sums.shape[1])
        most_evidence = self.settings.beta * np.linalg.norm(np.ptp(problem.sums, axis=0)) * len(problem.pairs)
        if len(problem.pairs) and most_evidence < FAINT:
            log.warning("At this algo.beta the feature sums are so alike that the data move nothing. Raise it.")
        return Bayesian.sampler(self, run, problem, settings, seed)

    def model(self, run: Run, problem: Problem, collapse: bool) -> Model:
        from rlx.inference.ranking import ranking_model

        constrained, worst = self.settings.worst_nonnegative, run.demonstrations.worst
        constrained = isinstance(run.env, AtariEnv) if constrained is None else constrained
        if not run.demonstrations.ranking:
            worst = int(win_rates(problem.pairs, len(problem.sums))[: problem.demonstrations].argmin())
        nonnegative = problem.sums[worst] if constrained else None
        return ranking_model(problem.sums, problem.pairs, self.settings.beta, nonnegative, collapse)


def _cross_validate(cached: CachedDemonstrations, seed: int) -> dict[str, Any]:
    pairs = np.zeros((0, 2), int) if cached.pairs is None else cached.pairs
    if not len(pairs):
        return {ACCURACY: None, "length_accuracy": None}
    seen = folds_of(pairs, len(cached.sums))
    weights = np.array(
        [rough_draws(cached.sums, prior_shares(cached), pairs[each], seed).mean(axis=0) for each in seen]
    )
    return accuracies((cached.sums - cached.sums[0]) @ weights.T, seen, pairs, cached.lengths)
