"""A finished run folder, and what can be loaded from it. It needs nothing outside itself but the environment."""

import importlib.util
import shlex
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core import settings
from rlx.core.errors import InputError, NewerFormatError, reading
from rlx.core.protocols import Reward
from rlx.stages import schemas
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder
from rlx.store.tensors import load_state

if TYPE_CHECKING:
    from rlx.bayes.posterior import Posterior
    from rlx.envs.tabular import TabularMdp
    from rlx.envs.task import Task
    from rlx.rewards.feature_sums import FeatureMap

POLICY, DISCRIMINATOR, ENCODER = "policy.safetensors", "discriminator.safetensors", "encoder.safetensors"
MDP, CHOICES, POSTERIOR = "mdp.safetensors", "demonstrations.safetensors", "posterior.npz"


class SavedRun:
    def __init__(self, path: Path, threads: int = 1, device: str = "cpu", retrain: str | None = None) -> None:
        """`retrain` is the command that would make or repair the run, for errors to quote."""
        self.path, self.threads, self.device = path, threads, device
        self.retrain = retrain or f"rlx train {shlex.quote(f'run={path}')}"
        folder = StageFolder(path)
        manifest = folder.manifest()
        if manifest is None or manifest["stage"] != "train":
            raise InputError(f"{path} is not a run folder." + (f" Make it with: {retrain}" if retrain else ""))
        result = folder.result()
        if result is None:
            raise InputError(f"{path} has not finished training. Resume it with: {self.retrain}")
        self.settings, self.inputs, self.result = manifest["settings"], manifest["inputs"], result
        self.algo: str = self.settings["algo.name"]
        self.cache = FeatureCache(path)

    @property
    def bayesian(self) -> bool:
        return self.algo in ("brex", "birl")

    def file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise InputError(f"{self.path / name} is missing. Make it again with: {self.retrain}")
        return self.path / name

    def verify(self) -> None:
        """Refuse a run that lacks one of its files, or has a damaged or stale one."""
        learned = {"gail": [POLICY, DISCRIMINATOR], "airl": [POLICY, DISCRIMINATOR]}.get(self.algo, [POLICY])
        if self.bayesian:
            learned = [ENCODER] if self.demonstrations.encoder else [CHOICES] if self.mdp else []
        for name in learned + [MDP] * (self.mdp is not None):
            load_state(self.file(name))

    def policy_file(self) -> Path:
        if self.bayesian:
            raise InputError(f"{self.path} has no policy, since algo={self.algo} learns only a reward.")
        return self.file(POLICY)

    @cached_property
    def mdp(self) -> "TabularMdp | None":
        if not issubclass(schemas.ENVS[self.settings.get("env.kind", "gym")], settings.TabularEnv):
            return None
        from rlx.envs.tabular import TabularMdp

        state = load_state(self.file(MDP))
        with reading(self.path / MDP):
            return TabularMdp.from_state(state)

    @cached_property
    def task(self) -> "Task":
        from rlx.envs.catalog import make_task

        if "env.kind" not in self.settings:
            raise InputError(f"{self.path} was made from features alone, so it has no environment to play in.")
        check_env_module(self.path, self.settings)
        with reading(self.path / "manifest.json"):
            env = schemas.ENVS[self.settings["env.kind"]](**schemas.group_of(self.settings, "env"))
        return make_task(env, self.threads, self.mdp)

    @cached_property
    def demonstrations(self) -> CachedDemonstrations:
        path = self.file(str(self.cache.path.relative_to(self.path)))
        try:
            cached = self.cache.demonstrations()
        except NewerFormatError:
            raise
        except InputError as error:
            raise InputError(f"{path} is damaged. Make it again with: {self.retrain}") from error
        encoder = self.path / ENCODER
        if cached.encoder and encoder.is_file() and digest_path(encoder) != cached.encoder:
            raise InputError(f"{path} is stale: {encoder} has changed. Make both again with: {self.retrain}")
        return cached

    @cached_property
    def phi(self) -> "FeatureMap":
        if self.mdp:
            return self.mdp.features.__getitem__
        from rlx.rewards.encoder import Encoder
        from rlx.rl.networks import use_torch

        self.task  # noqa: B018 (its error is the clearer one for a run without an environment)
        encoder = Encoder.load(self.file(ENCODER))
        return encoder.to(use_torch(self.device, self.threads, encoder.inputs.pixels)).features

    def posterior_files(self) -> list[Path]:
        return sorted(path.with_name(POSTERIOR) for path in self.path.glob("mcmc/*/result.json"))

    def several_posteriors(self) -> InputError:
        found = self.posterior_files()
        listed = "".join(f"\n  posterior={each}" for each in found)
        return InputError(f"{self.path} has {len(found)} posteriors. Choose one:{listed}")

    def posterior(self, path: Path | None = None) -> "Posterior":
        """The one at `path`, or else the run's only one."""
        from rlx.bayes.posterior import Posterior

        resample = f"rlx mcmc {shlex.quote(f'run={self.path}')}"
        if path is None:
            found = self.posterior_files()
            if not found:
                raise InputError(f"{self.path} has no posterior yet. Sample it with: {resample}")
            if len(found) > 1:
                raise self.several_posteriors()
            path = found[0]
        posterior = Posterior.load(path / POSTERIOR if path.is_dir() else path)
        self.demonstrations  # noqa: B018 (a stale cache is the first thing to report)
        if posterior.features_digest != self.cache.digest():
            raise InputError(f"{path} was sampled from other features than {self.path} has now. Run: {resample}")
        return posterior

    def reward(self, estimate: str = "mean", posterior: Path | None = None) -> Reward:
        if self.algo == "airl":
            return self._airl_reward()
        if not self.bayesian:
            why = "GAIL's discriminator only tells its own policy from the demonstrator" if self.algo == "gail" else ""
            raise InputError(f"{self.path} holds no reward: {why or f'algo={self.algo} learns none'}. Try algo=airl.")
        sampled = self.posterior(posterior)
        weights, phi = getattr(sampled, estimate), None if sampled.per_state else self.phi

        def linear(obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
            return weights[obs] if phi is None else phi(obs) @ weights

        return linear

    def _airl_reward(self) -> Reward:
        from rlx.rewards.airl import AirlDiscriminator
        from rlx.rl.networks import load_weights

        algo = settings.Airl(**schemas.group_of(self.settings, "algo"))
        discriminator = AirlDiscriminator(self.task, algo, self.settings["rl.gamma"])
        load_weights(discriminator, load_state(self.file(DISCRIMINATOR)))
        return discriminator.learned_reward


def check_env_module(run: Path, saved: dict[str, Any]) -> None:
    """A run folder may name an environment's module, but not supply it: opening a folder must not run its code."""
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
