"""A finished run folder, and what can be loaded from it. It needs nothing outside itself but the environment."""

import importlib.util
import shlex
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core import settings
from rlx.core.episodes import Episodes
from rlx.core.errors import InputError, NewerFormatError, reading
from rlx.core.protocols import Reward
from rlx.stages import schemas
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder
from rlx.store.tensors import load_state

if TYPE_CHECKING:
    import torch

    from rlx.data.feature_sums import FeatureMap
    from rlx.envs.tabular import TabularMdp
    from rlx.envs.task import Task
    from rlx.inference.posterior import Posterior
    from rlx.methods.ensemble import Ensemble

POLICY, DISCRIMINATOR, ENCODER = "policy.safetensors", "discriminator.safetensors", "encoder.safetensors"
MDP, CHOICES, POSTERIOR = "mdp.safetensors", "demonstrations.safetensors", "posterior.npz"
EXAMPLES, PREFERENCES = "examples.safetensors", "preferences.csv"

BAYESIAN, RANKERS = ("brex", "birl"), ("trex", "drex")
"""The algorithms that learn a reward and no policy: those with a posterior, and those without."""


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
        return self.algo in BAYESIAN

    @property
    def has_policy(self) -> bool:
        return self.algo not in (*BAYESIAN, *RANKERS)

    @property
    def has_reward(self) -> bool:
        return self.algo == "airl" or not self.has_policy

    def file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise InputError(f"{self.path / name} is missing. Make it again with: {self.retrain}")
        return self.path / name

    def verify(self) -> None:
        """Refuse a run that lacks one of its files, or has a damaged or stale one."""
        learned = {"gail": [POLICY, DISCRIMINATOR], "airl": [POLICY, DISCRIMINATOR]}.get(self.algo, [POLICY])
        if not self.has_policy:
            learned = [ENCODER] if self.demonstrations.encoder else [CHOICES] if self.mdp else []
            learned += [EXAMPLES] * bool(self.result.get("examples"))
        for name in learned + [MDP] * (self.mdp is not None):
            load_state(self.file(name))

    def policy_file(self) -> Path:
        if not self.has_policy:
            cure = f"Train one with algo=rl {shlex.quote(f'reward={self.path}')}."
            raise InputError(f"{self.path} has no policy, since algo={self.algo} learns only a reward. {cure}")
        return self.file(POLICY)

    @cached_property
    def mdp(self) -> TabularMdp | None:
        if not issubclass(schemas.ENVS[self.settings.get("env.kind", "gym")], settings.TabularEnv):
            return None
        from rlx.envs.tabular import TabularMdp

        state = load_state(self.file(MDP))
        with reading(self.path / MDP):
            return TabularMdp.from_state(state)

    @cached_property
    def task(self) -> Task:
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

    def examples(self) -> Episodes | None:
        """The best demonstrations, where the run keeps them for a new policy to start from."""
        if not self.result.get("examples"):
            return None
        state = load_state(self.file(EXAMPLES))
        with reading(self.path / EXAMPLES):
            return Episodes(**state)

    def phi(self, mdp: TabularMdp | None = None) -> FeatureMap:
        """Known features are those of `mdp`, if one is given in place of the run's own."""
        known = None if self.demonstrations.encoder else mdp or self.mdp
        if known:
            return known.features.__getitem__
        return self._ensemble.features

    @cached_property
    def _ensemble(self) -> Ensemble:
        from rlx.methods.ensemble import Ensemble

        device = self._torch_device()
        return Ensemble.load(self.file(ENCODER)).to(device)

    def _torch_device(self) -> torch.device:
        from rlx.envs.spaces import is_image

        pixels = is_image(self.task.observation_space)  # its error is the clearer one for a run without an environment
        from rlx.nets.networks import use_torch

        return use_torch(self.device, self.threads, pixels)

    def posterior_files(self) -> list[Path]:
        return sorted(path.with_name(POSTERIOR) for path in self.path.glob("mcmc/*/result.json"))

    def several_posteriors(self) -> InputError:
        found = self.posterior_files()
        listed = "".join(f"\n  posterior={each}" for each in found)
        return InputError(f"{self.path} has {len(found)} posteriors. Choose one:{listed}")

    def posterior(self, path: Path | None = None) -> Posterior:
        """The one at `path`, or else the run's only one."""
        from rlx.inference.posterior import Posterior

        resample = f"rlx mcmc {shlex.quote(f'run={self.path}')}"
        if path is None:
            found = self.posterior_files()
            if not found:
                raise InputError(f"{self.path} has no posterior yet. Sample it with: {resample}")
            if len(found) > 1:
                raise self.several_posteriors()
            path = found[0]
        posterior = Posterior.load(posterior_file(path))
        self.demonstrations  # noqa: B018 (a stale cache is the first thing to report)
        if posterior.features_digest != self.cache.digest():
            raise InputError(f"{path} was sampled from other features than {self.path} has now. Run: {resample}")
        return posterior

    def require_reward(self) -> None:
        if not self.has_reward:
            why = "GAIL's discriminator only tells its own policy from the demonstrator" if self.algo == "gail" else ""
            raise InputError(f"{self.path} holds no reward: {why or f'algo={self.algo} learns none'}. Try algo=airl.")

    def reward(self, estimate: str, posterior: Posterior | None, mdp: TabularMdp | None = None) -> Reward:
        """After a termination it is 0. A Bayesian run's is the `estimate` of `posterior`."""
        self.require_reward()
        if self.algo == "airl":
            return self._airl_reward
        if posterior is None:
            members = self.phi()
            return lambda obs, actions, next_obs: members(obs).mean(axis=1)
        weights, phi = getattr(posterior, estimate), None if posterior.per_state else self.phi(mdp)
        return lambda obs, actions, next_obs: weights[obs] if phi is None else phi(obs) @ weights

    @cached_property
    def _airl_reward(self) -> Reward:
        from rlx.methods.airl import AirlDiscriminator

        algo = settings.Airl(**schemas.group_of(self.settings, "algo"))
        discriminator = AirlDiscriminator(self.task, algo, self.settings["rl.gamma"])
        discriminator.restore(load_state(self.file(DISCRIMINATOR)))
        return discriminator.to(self._torch_device()).learned_reward


def posterior_file(path: Path) -> Path:
    return path / POSTERIOR if path.is_dir() else path


def snapshot_path(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"policy_{step:012d}.safetensors"


def spread_snapshots(run: Path, count: int) -> list[Path]:
    """At most `count` of the policies saved along the way, evenly spread, earliest first, and always the last."""
    saved = sorted(run.glob("checkpoints/policy_*.safetensors"))
    return [saved[round(index)] for index in np.linspace(len(saved) - 1, 0, min(count, len(saved)))[::-1]]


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
