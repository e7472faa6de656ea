"""T-REX (Brown, Goo, Nagarajan and Niekum, 2019): the better episode should have the larger sum of a reward network."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.plugins import register
from rlx.core.protocols import FeatureMap, Learner
from rlx.data.feature_sums import feature_sums, of_states
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.inference.folds import FOLDS, accuracies, folds_of, rough_draws
from rlx.methods.base.features import describe, save_cache
from rlx.methods.base.rewards import EnsembleReward, SavedReward
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.methods.ranking.method import Ranking, RankingSettings
from rlx.store.feature_cache import CachedDemonstrations

if TYPE_CHECKING:
    from rlx.methods.ranking.ensemble import EnsembleLearner
    from rlx.nets.ensemble import Ensemble

IMAGE_ENSEMBLE, FEWEST_PAIRS = 2, 6
NOTABLE_SHARE = 0.1
LOGITS_PER_SD = 8
"""What the ranking loss makes of one SD of the ranked episodes' worths."""
SELF_SUPERVISED: dict[str, Any] = {"vae": 0, "temporal": 0, "inverse": 0, "forward": 0, "losses": []}


@register("method")
class Trex(Ranking):
    """The reward is the mean of an ensemble."""

    Settings: Any = RankingSettings
    title = "T-REX"

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [f"pretrain.{key}" for key in (*SELF_SUPERVISED, "windows")]

    def check_inputs(self, setup: Setup) -> None:
        if not setup.pretrain.ranking:
            name = self.settings.name
            raise InputError(f"algo={name} learns from the ranking loss alone, so pretrain.ranking cannot be 0.")
        setup.task.reward_mask()
        self.rank(setup, describe(setup))

    def ensemble(self, setup: Setup, episodes: Episodes, pairs: np.ndarray) -> EnsembleLearner:
        """Each member leaves out a fold of the episodes, and so can be tested on it."""
        from rlx.envs.spaces import is_image
        from rlx.methods.ranking.ensemble import EnsembleLearner

        count = self.settings.ensemble or (IMAGE_ENSEMBLE if is_image(setup.task.observation_space) else FOLDS)
        folds = folds_of(pairs, len(episodes), max(count, FOLDS))[:count]
        self.seen = [each if count > 1 and each.sum() >= FEWEST_PAIRS else each | True for each in folds]
        self.trained_on, own = (episodes, pairs), [pairs[each] for each in self.seen]
        known = self._weigh_actions_and_endings(setup, episodes, own)
        sizes, losses = [self.settings.features] * count, replace(setup.pretrain, **SELF_SUPERVISED)
        return EnsembleLearner(setup, sizes, self.settings.network, losses, episodes, own, known)

    def _weigh_actions_and_endings(self, setup: Setup, episodes: Episodes, pairs: list[np.ndarray]) -> np.ndarray:
        """Their part of each member's returns, as Bayesian REX infers it. The networks learn the rest from states.

        A network that read them itself would tell a few dozen episodes apart by their actions' noise.
        """
        from rlx.nets.basis import Basis

        fitted = self.on_basis(setup, episodes, gamma=1)
        sums, beyond = fitted["sums"], Basis.from_state(fitted["basis"]).beyond_states
        weights = np.array(
            [_needed(beyond, sums, rough_draws(sums, fitted["shares"], each, setup.seed)) for each in pairs]
        ).T
        weights *= LOGITS_PER_SD * max(1, episodes.lengths.mean() / setup.pretrain.snippet_max)
        weights[0] = -(sums @ weights).sum(axis=0) / episodes.steps  # the first feature counts steps
        if weights.any():
            self.cached = replace(self.cached, basis=fitted["basis"], basis_weights=weights)
        return sums @ weights

    def learner(self, setup: Setup) -> Learner:
        return self.ensemble(setup, setup.demonstrations.episodes, np.asarray(self.cached.pairs))

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        ensemble, (episodes, pairs) = learner.rewards(), self.trained_on
        members = member_rewards(ensemble, self.cached)
        cached = self.save_encoders(setup, ensemble, members)
        own = episodes is setup.demonstrations.episodes
        tested = accuracies(
            cached.sums if own else feature_sums(members, episodes, 1), self.seen, pairs, episodes.lengths
        )
        return {"examples": self.keep_examples(setup)} | save_cache(setup, cached) | tested

    def reward(self, run: Run, estimate: str = "mean", posterior: Path | None = None) -> SavedReward:
        members = member_rewards(run.ensemble, run.demonstrations)
        return EnsembleReward(run, run.cache.path, ranked=self.skill == "ranked", members=members)


def _needed(features: np.ndarray, sums: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The mean weights of these features, shrunk to 0 unless most draws cannot do without them.

    Where states explain the ranking as well, a reward of states is the one that carries over to other dynamics.
    """
    centred = (sums - sums.mean(axis=0)).T
    explained = np.mean((draws * features) @ centred * (draws @ centred), axis=1)
    return features * draws.mean(axis=0) * max(0, 2 * np.mean(explained > NOTABLE_SHARE) - 1)


def member_rewards(ensemble: Ensemble, cached: CachedDemonstrations) -> FeatureMap:
    from rlx.nets.basis import Basis

    if cached.basis is None:
        return of_states(ensemble.features)
    basis, weights = Basis.from_state(cached.basis), np.asarray(cached.basis_weights, np.float32)
    return lambda steps: ensemble.features(steps.obs) + basis(steps) @ weights
