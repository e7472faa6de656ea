"""The files of a finished run."""

import shlex
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from rlx.core.errors import InputError, NewerFormatError
from rlx.core.protocols import State
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder
from rlx.store.tensors import load_state

SPACES = "spaces.safetensors"
POLICY, ENCODER, MDP = "policy.safetensors", "encoder.safetensors", "mdp.safetensors"
POSTERIOR, PREFERENCES = "posterior.npz", "preferences.csv"


class RunFolder:
    def __init__(self, path: Path, retrain: str | None = None) -> None:
        """`retrain` is the command that would make or repair the run, for errors to quote."""
        self.path = path
        self.retrain = retrain or self.command("train")
        manifest, result = StageFolder(path).manifest(), StageFolder(path).result()
        if manifest is None or manifest["stage"] != "train":
            raise InputError(f"{path} is not a run folder." + (f" Make it with: {retrain}" if retrain else ""))
        if result is None:
            raise InputError(f"{path} has not finished training. Resume it with: {self.retrain}")
        self.settings, self.inputs, self.plugins = manifest["settings"], manifest["inputs"], manifest["plugins"]
        self.derived, self.result, self.cache = manifest["derived"], result, FeatureCache(path)

    def on_basis(self, chosen: bool = True) -> Self:
        """The same run, with its episodes described by the fixed basis, or else by its other features."""
        if FeatureCache(self.path, chosen).path == self.cache.path:
            return self
        view = copy(self)
        view.cache = FeatureCache(self.path, chosen)
        vars(view).pop("demonstrations", None)
        return view

    def command(self, stage: str) -> str:
        return f"rlx {stage} {shlex.quote(f'run={self.path}')}"

    def file(self, name: str | Path) -> Path:
        if not (self.path / name).is_file():
            raise InputError(f"{self.path / name} is missing. Make it again with: {self.retrain}")
        return self.path / name

    def state(self, name: str) -> State:
        return load_state(self.file(name))

    def policy_file(self) -> Path:
        if "demonstrations" in self.result:
            cure = f"Train one with algo=rl {shlex.quote(f'reward={self.path}')}."
            raise InputError(
                f"{self.path} has no policy, since algo={self.result['algo']} learns only a reward. {cure}"
            )
        return self.file(POLICY)

    @cached_property
    def demonstrations(self) -> CachedDemonstrations:
        path = self.file(self.cache.path.relative_to(self.path))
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


def posterior_files(run: Path) -> list[Path]:
    return sorted(path.with_name(POSTERIOR) for path in run.glob("mcmc/*/result.json"))


def superseded(run: Path, posterior: str) -> str | None:
    """Why the bounds of the posterior in `mcmc/<posterior>` are out of date, if they are."""
    folders = {path.parent.name: StageFolder(path.parent) for path in posterior_files(run)}
    manifests = {name: manifest for name, folder in folders.items() if (manifest := folder.manifest())}
    if posterior not in manifests:
        return None
    own = manifests[posterior]["inputs"]
    if own["features"] not in (FeatureCache(run, on_basis).digest() for on_basis in (False, True)):
        return "the run has been trained further since"
    newest_first = sorted(
        manifests, key=lambda name: (manifests[name]["started"], _judged(folders[name])), reverse=True
    )
    for name in newest_first[: newest_first.index(posterior)]:
        other = manifests[name]["inputs"]
        usable = other["features"] == own["features"] and (folders[name].result() or {})["converged"]
        if usable and other != own and _judged(folders[name]):
            return f"a newer posterior has other preferences: {folders[name].path / POSTERIOR}"
    return None


def _judged(folder: StageFolder) -> bool:
    return (folder.path / PREFERENCES).exists()


def snapshot_path(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"policy_{step:012d}.safetensors"


def spread_snapshots(run: Path, count: int) -> list[Path]:
    """At most `count` of the policies saved along the way, evenly spread, earliest first, and always the last."""
    saved = sorted(run.glob("checkpoints/policy_*.safetensors"))
    return [saved[round(index)] for index in np.linspace(len(saved) - 1, 0, min(count, len(saved)))[::-1]]
