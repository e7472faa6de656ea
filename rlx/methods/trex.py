"""T-REX (Brown, Goo, Nagarajan and Niekum, 2019): the better episode should have the larger sum of a reward network."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.plugins import register
from rlx.core.protocols import Learner
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.methods.base.features import describe
from rlx.methods.base.rewards import CachedReward, SavedReward
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.methods.ranking.method import Ranking, RankingSettings

if TYPE_CHECKING:
    from rlx.methods.ranking.ensemble import EnsembleLearner

SELF_SUPERVISED: dict[str, Any] = {"vae": 0, "temporal": 0, "inverse": 0, "forward": 0, "losses": []}


@register("method")
class Trex(Ranking):
    """The reward is the mean of an ensemble."""

    Settings: Any = RankingSettings

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [f"pretrain.{key}" for key in (*SELF_SUPERVISED, "windows")]

    def check_inputs(self, setup: Setup) -> None:
        if not setup.pretrain.ranking:
            name = self.settings.name
            raise InputError(f"algo={name} learns from the ranking loss alone, so pretrain.ranking cannot be 0.")
        setup.task.reward_mask()
        self.rank(setup, describe(setup))

    def ensemble(self, setup: Setup, episodes: Episodes, pairs: np.ndarray) -> EnsembleLearner:
        from rlx.methods.ranking.ensemble import EnsembleLearner

        sizes, losses = [self.settings.features] * self.members(setup), replace(setup.pretrain, **SELF_SUPERVISED)
        return EnsembleLearner(setup, sizes, self.settings.network, losses, episodes, pairs)

    def learner(self, setup: Setup) -> Learner:
        return self.ensemble(setup, setup.demonstrations.episodes, np.asarray(self.cached.pairs))

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        return self.save_encoders(setup, learner.rewards())

    def reward(self, run: Run, estimate: str = "mean", posterior: Path | None = None) -> SavedReward:
        def mean(obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
            return members(obs).mean(axis=1)

        members = run.ensemble.features
        return CachedReward(run, run.cache.path, mean, ranked=self.skill == "ranked")
