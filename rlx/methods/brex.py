"""Bayesian REX (Brown et al., 2020): a posterior over linear rewards, from ranked episodes.

P(i is better than j) = sigmoid(beta * w . (Phi_i - Phi_j)), where Phi sums features that are learned, known or given.
"""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import InputError
from rlx.core.plugins import register
from rlx.core.protocols import Learner
from rlx.core.settings import positive, setting, within
from rlx.data.preferences import ranked_pairs
from rlx.data.sources import Sources
from rlx.envs.settings import AtariEnv, Env
from rlx.inference.model import Model
from rlx.inference.problem import Problem
from rlx.methods.base.bayesian import Bayesian
from rlx.methods.base.features import describe, numbered, save_cache, save_known_features
from rlx.methods.base.run import CHOICES, Run
from rlx.methods.base.setup import Setup
from rlx.methods.ranking.judgements import read_judgements
from rlx.methods.ranking.method import HOW_TO_RANK, Ranking, RankingSettings, win_rates
from rlx.methods.ranking.snippets import FORWARD_STEPS
from rlx.store.feature_cache import CachedDemonstrations
from rlx.store.files import read_json
from rlx.store.tensors import save_state

log = logging.getLogger(__name__)


class BrexSettings(RankingSettings):
    gamma: float | None = within(0, 1)
    beta: float = positive(later=True)
    worst_nonnegative: bool | None = setting(later=True)


@register("method")
class Brex(Ranking, Bayesian):
    Settings = BrexSettings

    def needs_training(self, env: Env | None, sources: Sources) -> bool:
        return not (sources.features or (env and env.has_model))

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        if sources.features:
            return ["features", "ranking", "preferences"]
        return [key for key in super().keys(env, sources) if key != "pretrain" or self.needs_training(env, sources)]

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        idle = [] if self.needs_training(env, sources) else ["algo.features", "algo.network", "algo.ensemble"]
        return idle + ["algo.gamma"] * bool(sources.features)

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
        if not self.needs_training(setup.env, setup.sources):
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
        if not self.needs_training(setup.env, setup.sources):
            return None
        from rlx.methods.ranking.ensemble import EnsembleLearner

        settings, episodes = self.settings, setup.demonstrations.episodes
        shares = np.array_split(range(settings.features), min(self.members(setup), settings.features))
        sizes, pairs = [len(share) for share in shares], np.asarray(self.cached.pairs)
        return EnsembleLearner(setup, sizes, settings.network, setup.pretrain, episodes, pairs)

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        if learner is None:
            return (save_cache if setup.sources.features else save_known_features)(setup, self.cached)
        if setup.pretrain.vae:
            save_state(setup.folder / "reconstructions.safetensors", learner.members[0].reconstructions())
        return self.save_encoders(setup, learner.features())

    def files(self, run: Run) -> list[str]:
        return super().files(run) + [CHOICES] * bool(run.mdp)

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

    def model(self, run: Run, problem: Problem, collapse: bool) -> Model:
        from rlx.inference.ranking import ranking_model

        constrained, worst = self.settings.worst_nonnegative, run.demonstrations.worst
        constrained = isinstance(run.env, AtariEnv) if constrained is None else constrained
        if not run.demonstrations.ranking:
            worst = int(win_rates(problem.pairs, len(problem.sums))[: problem.demonstrations].argmin())
        nonnegative = problem.sums[worst] if constrained else None
        return ranking_model(problem.sums, problem.pairs, self.settings.beta, nonnegative, collapse)


def _order_in_use(run: Run, given: np.ndarray) -> np.ndarray:
    """0.1.0 stored no ranking for a table. Its order counts if it was sampled so, unless `given` compares its rows."""
    count = len(run.demonstrations.names)
    sampled = any("their order" in read_json(path)["evidence"] for path in run.path.glob("mcmc/*/result.json"))
    return ranked_pairs(np.arange(count)) if sampled and not (given < count).all(axis=1).any() else given[:0]
