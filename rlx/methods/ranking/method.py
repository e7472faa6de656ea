"""A method that trains encoders on ranked episodes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.protocols import FeatureMap
from rlx.core.seeding import stream
from rlx.core.settings import within
from rlx.data.feature_sums import feature_sums
from rlx.data.preferences import ranked_pairs, read_preferences
from rlx.data.sources import Skill, Sources
from rlx.envs.settings import Env
from rlx.methods.base.features import summed
from rlx.methods.base.method import Method, MethodSettings
from rlx.methods.base.run import EXAMPLES, Run
from rlx.methods.base.setup import Setup
from rlx.store.feature_cache import CachedDemonstrations
from rlx.store.files import digest_path
from rlx.store.runs import ENCODER
from rlx.store.tensors import save_state

if TYPE_CHECKING:
    from rlx.nets.ensemble import Ensemble

BEST_SHARE, EXAMPLE_STEPS = 0.25, 50_000
BY_ORDER = "by their order in the file, worst first"
HOW_TO_RANK = (
    "Give comparisons with preferences=FILE, which `rlx rank algo=brex` asks you for, "
    "or ranking=order if they are listed worst first."
)


class RankingSettings(MethodSettings):
    features: int = within(2, 2048)
    network: str | None = None
    ensemble: int | None = within(1, 64)


class Ranking(Method):
    skill: Skill = "ranked"
    has_reward = True
    cached: CachedDemonstrations
    merit: np.ndarray | None = None
    """Each episode's standing, if they are ranked."""

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [*super().keys(env, sources), "pretrain", "ranking", "preferences"]

    def check_config(self, env: Env | None, sources: Sources) -> None:
        if sources.demo_stride > 1:
            name = self.settings.name
            raise InputError(f"algo={name} sums over whole episodes, so it cannot use demo_stride. Leave it out.")

    def rank(self, setup: Setup, cached: CachedDemonstrations) -> None:
        """This is the one place where the true reward is read, to rank whole episodes."""
        sources, count = setup.sources, len(cached.names)
        if sources.preferences and sources.ranking == "order":
            raise InputError("in training, preferences= takes the place of the ranking. Leave out it or ranking=order.")
        if sources.preferences:
            pairs, how = read_preferences(Path(sources.preferences), cached.names, count), f"by {sources.preferences}"
            self.merit = win_rates(pairs, count)
        else:
            self.merit, how = (
                (np.arange(count), BY_ORDER) if sources.ranking == "order" else (cached.returns, "by return")
            )
            pairs = np.zeros((0, 2), int) if self.merit is None else ranked_pairs(self.merit)
        if len(pairs) and self.merit is not None:
            self.cached = replace(cached, pairs=pairs, ranking=how, worst=int(self.merit.argmin()))
        elif setup.ranked_later and count > 1:
            self.cached = cached
        elif self.merit is None and count > 1:
            raise InputError(f"{setup.origin} has no returns to rank its episodes by. {HOW_TO_RANK}")
        else:
            why = "only one episode" if count == 1 else f"{count} episodes with the same return"
            raise InputError(f"{setup.origin}: {why} cannot be ranked. Give better and worse episodes.")

    def on_basis(self, setup: Setup, episodes: Episodes, gamma: float) -> dict[str, Any]:
        """Fields of the cache: a basis that is fitted to these episodes, and their sums of it."""
        from rlx.nets.basis import Basis

        task = setup.task
        basis = Basis.fit(episodes, task.observation_space, task.action_space, task.mask, stream(setup.seed, "basis"))
        sums = feature_sums(basis, episodes, gamma)
        return {"sums": sums, "basis": basis.state(), "shares": basis.shares(episodes, sums)}

    def save_encoders(self, setup: Setup, ensemble: Ensemble, phi: FeatureMap) -> CachedDemonstrations:
        """Returns the cache, with the sums of the `phi` that they make."""
        ensemble.save(setup.folder / ENCODER)
        cached = replace(self.cached, encoder=digest_path(setup.folder / ENCODER))
        return summed(setup, cached, phi)

    def keep_examples(self, setup: Setup) -> int:
        """Save the best episodes for a policy to start from, unless they are images or lack actions. Says how many."""
        episodes, merit = setup.demonstrations.episodes, self.merit
        if episodes.actions is None or len(episodes.observations.shape) > 2:
            return 0
        best = np.arange(len(episodes)) if merit is None else np.argsort(-merit)[: math.ceil(BEST_SHARE * len(merit))]
        best = best[: 1 + np.searchsorted(episodes.lengths[best].cumsum(), EXAMPLE_STEPS)]
        save_state(setup.folder / EXAMPLES, vars(episodes.select(best)))
        return len(best)

    def files(self, run: Run) -> list[str]:
        return [ENCODER] * bool(run.demonstrations.encoder) + [EXAMPLES] * bool(run.result.get("examples"))


def win_rates(pairs: np.ndarray, count: int) -> np.ndarray:
    wins, losses = (np.bincount(column, minlength=count) for column in pairs.T)
    return (wins + 1) / (wins + losses + 2)
