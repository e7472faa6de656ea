"""Learning from preferences in a loop (Christiano et al., 2017), on Bayesian REX's posterior.

A teacher compares clips of the policy's episodes, chosen for what they would tell, and the policy optimises the
posterior cautiously meanwhile.
"""

from pathlib import Path
from typing import Any

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError
from rlx.core.plugins import register
from rlx.core.protocols import Learner
from rlx.core.settings import one_of, within
from rlx.data.preferences import MOST_RANKED
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.methods.base.method import MethodSettings
from rlx.methods.base.policy import Reinforcing, check_optimizer, new_actor, new_optimizer
from rlx.methods.base.rewards import LinearReward
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.methods.ranking.comparing import Comparing
from rlx.rl.rules import optimizer_rules
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache, Measured
from rlx.store.folders import StageFolder


class PrefsSettings(MethodSettings):
    labels: int = within(1, MOST_RANKED // 2 - 50)
    teacher: str
    mistakes: float = within(0, 0.5)
    questions: str = one_of("chosen", "random")
    clip: int | None = within(1, 1000)
    mean_weight: float = within(0, 1)
    novelty: float = within(0)
    clone_steps: int = within(0)

    def check(self) -> None:
        if self.teacher not in ("person", "oracle") and ":" not in self.teacher:
            raise InputError(f"algo.teacher={self.teacher} is none of: person, oracle, module:function.")


class ClipReward(LinearReward):
    def demonstration_rows(self) -> list[Measured]:
        return [self.best_row()]

    def scale(self) -> dict[str, float]:
        return {}


@register("method")
class Prefs(Reinforcing, Comparing):
    Settings = PrefsSettings
    title = "Preferences"

    def __init__(self, settings: PrefsSettings) -> None:
        super().__init__(settings)
        self.asks_person = settings.teacher == "person"

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [*super().keys(env, sources), "rl"]

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        return ["algo.mistakes"] * (self.settings.teacher != "oracle") + ["algo.clone_steps"] * (not sources.demos)

    def yardstick(self, setup: Setup) -> Demonstrations | None:
        return super().yardstick(setup) if setup.task.rewarded else None

    def check_inputs(self, setup: Setup) -> None:
        from rlx.methods.preferences import teachers

        settings = self.settings
        setup.task.reward_mask()
        check_optimizer(setup)
        self.yardstick(setup)
        if setup.sources.demos:
            self.usable_rows(setup)
        if settings.teacher == "oracle" and not setup.task.rewarded:
            raise InputError("this MDP has no true_weights, so there is no oracle. Choose another algo.teacher.")
        self.teacher = teachers.oracle(settings.mistakes) if settings.teacher == "oracle" else None
        self.teacher = teachers.scripted(settings.teacher) if ":" in settings.teacher else self.teacher
        setup.derive(optimizer_rules(setup.rl, setup.task))

    def learner(self, setup: Setup) -> Learner:
        from rlx.methods.preferences.learner import PreferenceLearner
        from rlx.rl.cloning import WarmStart

        shown = setup.demonstrations.episodes if setup.sources.demos else None
        optimizer = new_optimizer(setup, actor := new_actor(setup, setup.rl, shown, to_surpass=True), by_life=True)
        if shown and not setup.start and not StageFolder(setup.folder).checkpoint.exists():
            WarmStart(actor, shown, self.usable_rows(setup), setup.seed).clone(self.settings.clone_steps)
        return PreferenceLearner(setup, self.settings, optimizer, self.teacher)

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        learner.used = learner.desk.answers
        found, how = learner.comparisons(learner.used), f"by {learner.labels} answers"
        names = [f"clip_{row}" for row in range(len(found.sums))]
        cached = CachedDemonstrations(
            *(found.sums, names, found.lengths, None, found.pairs, how, 0, 1.0, None),
            basis=found.basis.state(),
            shares=found.shares,
        )
        FeatureCache(setup.folder, on_basis=True).save_demonstrations(cached)
        return super().save(setup, learner) | {"labels": learner.labels}

    def files(self, run: Run) -> list[str]:
        self.view(run).demonstrations  # noqa: B018 (loading the cache checks it)
        return super().files(run)

    def view(self, run: Run) -> Run:
        return run.on_basis()

    def reward(self, run: Run, estimate: str = "mean", posterior: Path | None = None) -> LinearReward:
        run = self.view(run)
        return ClipReward(run, run.cache.path, ranked=True, posterior_path=posterior, estimate=estimate)
