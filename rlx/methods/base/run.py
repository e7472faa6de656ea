"""A finished run, and what can be loaded from it. It needs nothing outside itself but the user's own code."""

import importlib.util
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.core import plugins
from rlx.core.episodes import Episodes
from rlx.core.errors import InputError, reading
from rlx.envs.settings import Env, RecordedEnv, TabularEnv, env_settings, make_task
from rlx.inference.posterior import Posterior, features_digest
from rlx.nets.compute import Compute
from rlx.store.runs import ENCODER, MDP, POSTERIOR, SPACES, RunFolder, posterior_files

if TYPE_CHECKING:
    from rlx.envs.mdp import TabularMdp
    from rlx.envs.task import Task
    from rlx.nets.basis import Basis
    from rlx.nets.ensemble import Ensemble

EXAMPLES, CHOICES = "examples.safetensors", "demonstrations.safetensors"


class Run(RunFolder):
    def __init__(self, path: Path, compute: Compute | None = None, retrain: str | None = None) -> None:
        super().__init__(path, retrain)
        self.compute = compute or Compute()

    @cached_property
    def env(self) -> Env | None:
        return env_settings(self.settings)

    @cached_property
    def mdp(self) -> TabularMdp | None:
        if not (self.env and self.env.has_model):
            return None
        from rlx.envs.mdp import TabularMdp

        with reading(self.path / MDP):
            return TabularMdp.from_state(self.state(MDP))

    @cached_property
    def task(self) -> Task:
        if self.env is None:
            raise InputError(f"{self.path} was made from features alone, so it has no environment to act in.")
        if self.mdp and isinstance(self.env, TabularEnv):
            from rlx.envs.tabular import tabular_task

            return tabular_task(self.env, self.mdp)
        if isinstance(self.env, RecordedEnv):
            from rlx.envs.recorded import recorded_task

            return recorded_task(self.state(SPACES))
        check_code(self.path, self.settings, self.plugins)
        return make_task(self.env, self.compute.threads)

    @cached_property
    def ensemble(self) -> Ensemble:
        from rlx.nets.ensemble import Ensemble

        return Ensemble.load(self.file(ENCODER)).to(self.compute.start(self.task))

    @property
    def basis(self) -> Basis | None:
        from rlx.nets.basis import Basis

        return Basis.from_state(self.demonstrations.basis) if self.demonstrations.basis else None

    def examples(self) -> Episodes | None:
        """The best demonstrations, where the run keeps them for a new policy to start from."""
        with reading(self.path / EXAMPLES):
            return Episodes(**self.state(EXAMPLES)) if self.result.get("examples") else None

    def only_posterior(self) -> Path:
        found = posterior_files(self.path)
        if not found:
            raise InputError(f"{self.path} has no posterior yet. Sample it with: {self.command('mcmc')}")
        if len(found) > 1:
            listed = "".join(f"\n  posterior={each}" for each in found)
            raise InputError(f"{self.path} has {len(found)} posteriors. Choose one:{listed}")
        return found[0]

    def sampled_for(self, posterior: Path) -> Run:
        """The run, with the features that the posterior's weights belong to."""
        on_basis = self.on_basis().cache.digest()
        return self.on_basis(bool(on_basis) and (features_digest(posterior) == on_basis or "steps" not in self.result))

    def posterior(self, path: Path) -> Posterior:
        posterior, view = Posterior.load(path), self.sampled_for(path)
        view.demonstrations  # noqa: B018 (a stale cache is the first thing to report)
        if posterior.features_digest != view.cache.digest():
            resample = self.command("mcmc")
            raise InputError(f"{path} was sampled from other features than {self.path} has now. Run: {resample}")
        return posterior


def posterior_file(typed: str | Path) -> Path:
    return Path(typed, POSTERIOR) if Path(typed).is_dir() else Path(typed)


def check_code(run: Path, saved: dict[str, Any], modules: list[str]) -> None:
    """A run's plug-ins must be loaded already. It may name its environment's module, but not supply it."""
    plugins.require(modules, run)
    module, colon, _ = str(saved.get("env.id")).partition(":")
    spec = importlib.util.find_spec(module.split(".")[0]) if colon and module.split(".")[0].isidentifier() else None
    if spec is None:
        return
    parts = module.split(".")[1:]
    places = [Path(each, *parts) for each in spec.submodule_search_locations or []] or [Path(spec.origin or "")]
    if parts[-1:] == ["__main__"] or any(place.resolve().is_relative_to(run.resolve()) for place in places):
        raise InputError(
            f"{run} asks to import {module}, and rlx runs no code from a run folder. Install it elsewhere."
        )
