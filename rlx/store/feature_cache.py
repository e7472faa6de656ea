"""Feature sums, computed once: the demonstrations', and those of every policy that was evaluated."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import reading
from rlx.core.protocols import State
from rlx.store.files import digest_path, digest_values
from rlx.store.tensors import load_state, save_state


@dataclass(frozen=True)
class CachedDemonstrations:
    sums: np.ndarray
    """[episode, feature]"""
    names: list[str]
    lengths: np.ndarray | None
    returns: np.ndarray | None
    pairs: np.ndarray | None
    """Their own (better, worse) rows. 0.1.0 wrote None for a table of features, which it ranked by order."""
    ranking: str
    """Where those came from, in words."""
    worst: int
    gamma: float
    encoder: str | None
    """The digest of the encoder's file, if the features were learned."""
    columns: list[str] | None = None
    """The features' names, if they have any."""
    basis: State | None = None
    """The fixed features that were summed, or that `basis_weights` add to each encoder's reward."""
    basis_weights: np.ndarray | None = None
    shares: np.ndarray | None = None
    """Each feature's part of the prior, unless they are all alike."""


@dataclass(frozen=True)
class Measured:
    """What is known of one policy or set of episodes."""

    name: str
    features: np.ndarray | None = None
    return_mean: float | None = None
    length_mean: float | None = None
    episodes: int | None = None
    episodes_cut: int | None = None
    """How many never ended, and were cut at the time limit."""
    policy_loss: float | None = None
    like_for_like: np.ndarray | None = None
    learned_return: float | None = None
    """Under a reward that has no posterior."""
    episode_features: np.ndarray | None = None
    """[episode, feature], where `features` is their mean and stands for a policy."""
    policy_loss_bound: float | None = None

    @property
    def label(self) -> str:
        """The name, with a mark that tells this behaviour from others that have had it."""
        return f"{self.name}@{digest_values(np.asarray(self.features).tolist())[:6]}"


class FeatureCache:
    def __init__(self, run: Path, on_basis: bool = False) -> None:
        self.folder = run / "features"
        self.path = self.folder / ("basis.safetensors" if on_basis else "demonstrations.safetensors")

    def save_demonstrations(self, demonstrations: CachedDemonstrations) -> None:
        save_state(self.path, vars(demonstrations))

    def demonstrations(self) -> CachedDemonstrations:
        state = load_state(self.path)
        with reading(self.path):
            return CachedDemonstrations(**state)

    def digest(self) -> str | None:
        """It changes with the encoder, the episodes or the discount, and keys all that is derived from them."""
        return digest_path(self.path) if self.path.is_file() else None

    def measured(self, name: str, source: Any, measure: Callable[[], Measured]) -> Measured:
        """The measurement that the JSON values in `source` identify, made only if it is not here yet."""
        path = self.folder / "measured" / f"{digest_values([self.digest(), source])[:16]}.safetensors"
        if not path.exists():
            save_state(path, vars(measure()))
        return replace(Measured(**load_state(path)), name=name)

    def remember(self, policies: list[Measured]) -> None:
        """Let preferences refer to these by name. What was measured under the same name before is kept too."""
        latest = {policy.name: policy.label for _, policy in self.remembered()}
        for policy in policies:
            if latest.get(policy.name) != policy.label:
                state: State = {"name": policy.name, "features": policy.features, "length_mean": policy.length_mean}
                save_state(self.named / f"{digest_values(policy.name)[:16]}-{time.time_ns()}.safetensors", state)

    def remembered(self) -> list[tuple[int, Measured]]:
        """By name, and then by when each was first measured, in nanoseconds."""
        paths = self.named.glob("*.safetensors")
        found = ((int(path.stem.partition("-")[2] or 0), Measured(**load_state(path))) for path in paths)
        return sorted(found, key=lambda each: (each[1].name, each[0]))

    @property
    def named(self) -> Path:
        return self.folder / "named" / str(self.digest())[:16]
