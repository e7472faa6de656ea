"""Bayesian IRL (Ramachandran and Amir, 2007): each action is drawn from softmax(beta * Q*(s, .))."""

from pathlib import Path
from typing import Any

from rlx.core.errors import InputError
from rlx.core.limits import MOST_FEATURES
from rlx.core.plugins import register
from rlx.core.settings import one_of, positive, setting
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.inference.model import Model
from rlx.inference.priors import make_prior
from rlx.inference.problem import Problem
from rlx.methods.base.bayesian import Bayesian
from rlx.methods.base.features import describe, save_known_features
from rlx.methods.base.method import MethodSettings
from rlx.methods.base.rewards import demonstrated_visits
from rlx.methods.base.run import CHOICES, Run
from rlx.methods.base.setup import Setup


class BirlSettings(MethodSettings):
    beta: float = positive(later=True)
    per_state: bool = setting(later=True)
    prior: str = one_of("l2", "l1", "uniform", "gaussian", "laplace", "beta", later=True)
    prior_scale: float = positive(later=True)


@register("method")
class Birl(Bayesian):
    Settings = BirlSettings
    title = "Bayesian IRL"

    def problem(self, run: Run, preferences: Path | None) -> Problem:
        assert run.mdp is not None
        if self.settings.per_state and run.mdp.states > MOST_FEATURES:
            limit = f"at most {MOST_FEATURES:,} states, not {run.mdp.states:,}"
            raise InputError(f"algo.per_state takes {limit}. Use features.")
        cached, steps = run.demonstrations, len(run.state(CHOICES)["rows"])
        sums = demonstrated_visits(run) if self.settings.per_state else cached.sums
        description = f"{steps:,} demonstrated actions in {len(sums):,} episodes"
        return Problem(sums, cached.names, cached.lengths, len(sums), description)

    def model(self, run: Run, problem: Problem, collapse: bool) -> Model:
        from rlx.inference.boltzmann import BoltzmannLikelihood, count_choices

        assert run.mdp is not None
        settings, saved = self.settings, run.state(CHOICES)
        counts = count_choices(run.mdp, saved["states"][saved["rows"]], saved["actions"][saved["rows"]])
        prior = make_prior(settings.prior, problem.sums.shape[1], settings.prior_scale)
        return Model(prior, BoltzmannLikelihood(run.mdp, counts, settings.beta, settings.per_state))

    def needs_training(self, env: Env | None, sources: Sources) -> bool:
        return False

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        return ["algo.prior_scale"] if self.settings.prior in ("l1", "l2") else []

    def check_config(self, env: Env | None, sources: Sources) -> None:
        if not (env and env.has_model):
            raise InputError(
                "algo=birl plans in a model of the environment, and this env has none. "
                "Use algo=brex, which needs none, or choose env from: gridworld, random_mdp, tabular."
            )

    def check_inputs(self, setup: Setup) -> None:
        if setup.demonstrations.episodes.actions is None:
            raise InputError(f"{setup.origin} has no actions, which algo=birl needs. Try algo=brex.")

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        return save_known_features(setup, describe(setup))

    def files(self, run: Run) -> list[str]:
        run.demonstrations  # noqa: B018 (loading the cache checks it)
        return [CHOICES]
