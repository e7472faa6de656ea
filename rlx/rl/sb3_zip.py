"""What a Stable-Baselines3 zip says about itself, and how SB3 lays an observation out for its networks."""

import base64
import io
import json
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlx.core.errors import reading
from rlx.core.limits import check_file, check_size
from rlx.core.pickles import _Unpickler
from rlx.envs.spaces import choice_counts, convert_observations, is_image, shape_of, working_action_space
from rlx.envs.task import Task

INERT_MODULES = ("stable_baselines3.", "gym.", "gymnasium.", "numpy.random")
EXPORT_STEPS = 64
"""An exported zip's `n_steps`, which helps to tell it from one that SB3 made."""

type Parts = dict[str, spaces.Space]
"""A Dict's spaces, in the order that the network reads them. Any other space is one part with the key ""."""


def unpickle(content: bytes, source: Path) -> Any:
    unpickler = _Unpickler(io.BytesIO(content), encoding="latin-1")
    unpickler.path, unpickler.inert = source, INERT_MODULES
    return unpickler.load()


def by_key(value: Any) -> dict[str, Any]:
    """Anything that mirrors an observation, keyed as `Parts` are."""
    if value is None:
        return {}
    return dict(value.items()) if isinstance(value, dict | spaces.Dict) else {"": value}


class Zip:
    def __init__(self, path: Path) -> None:
        self.path = path
        check_file(path)
        with self.reading(), zipfile.ZipFile(path) as archive:
            check_size(path, sum(entry.file_size for entry in archive.infolist()))
            self.data: dict[str, Any] = json.loads(archive.read("data"))
            self.options: dict[str, Any] = self.data.get("policy_kwargs", {})
            self.steps = int(self.data.get("num_timesteps", 0))
            version = "_stable_baselines3_version"
            self.before_1_0 = version not in archive.namelist() or archive.read(version).startswith(b"0.")
        self.on_policy = "gae_lambda" in self.data
        self.exported = not self.steps and self.data.get("n_steps") == EXPORT_STEPS and "squash_output" in self.options

    def reading(self) -> AbstractContextManager[None]:
        return reading(self.path, "Is it a zip that Stable-Baselines3 saved?")

    def weights(self) -> dict[str, torch.Tensor]:
        with zipfile.ZipFile(self.path) as archive:
            return torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)

    def _unpickled(self, key: str) -> Any:
        entry = self.data.get(key)
        return entry and unpickle(base64.b64decode(entry[":serialized:"]), self.path)

    def arrays(self, key: str) -> dict[str, np.ndarray]:
        """A saved batch of observations; empty if there is none."""
        with self.reading():
            return {name: np.asarray(array) for name, array in by_key(self._unpickled(key)).items()}

    def parts(self, key: str) -> Parts:
        with self.reading():
            saved = self._unpickled(key)
            return {name: _space(part.state) for name, part in by_key(saved.state.get("spaces", saved)).items()}


def _space(state: dict[str, Any]) -> spaces.Space:
    if "low" in state:
        low, high = np.array(state["low"]), np.array(state["high"])
        return spaces.Box(low, high, dtype=low.dtype.type)
    if "nvec" in state:
        counts = np.array(state["nvec"])
        return spaces.MultiDiscrete(counts, start=np.array(state.get("start", 0 * counts)))
    shape = state.get("_shape", state.get("shape"))
    return spaces.MultiBinary(shape) if shape else spaces.Discrete(state["n"], start=state.get("start", 0))


def input_order(task: Task, parts: Parts) -> np.ndarray | None:
    """For each value that an SB3 policy with these spaces reads, its place in rlx's flattened observation.

    None if the task's observations are not such values.
    """
    native = task.native_spaces[0]
    places = np.arange(spaces.flatdim(native))
    if is_image(native):
        # rlx moves an image's channels, so follow where each value went.
        places = np.argsort(convert_observations(native, places.reshape(1, *shape_of(native))), axis=None)
    own = {"": native} if "" in parts else by_key(native)
    if own.keys() != parts.keys():
        return None
    ends = np.cumsum([spaces.flatdim(space) for space in own.values()])
    pieces = dict(zip(own, np.split(places, ends[:-1]), strict=True))
    for key, space in parts.items():
        shape, wanted = own[key].shape or (), shape_of(space)
        if len(shape) == len(wanted) == 3 and shape != wanted:
            if wanted != (shape[2], *shape[:2]):
                return None
            pieces[key] = pieces[key].reshape(shape).transpose(2, 0, 1).ravel()
        if len(pieces[key]) != spaces.flatdim(space):
            return None
    return np.concatenate([pieces[key] for key in parts])


def counted_from_zero(choices: spaces.Space) -> tuple[spaces.Space, list[bool]]:
    """SB3 ignores `start`, so it gets the choices below that too. Also which of its logits are of real choices."""
    starts = np.ravel(getattr(choices, "start", 0)).clip(0)
    counts = starts + choice_counts(working_action_space(choices))
    real = [bool(value >= start) for start, count in zip(starts, counts, strict=True) for value in range(count)]
    return spaces.Discrete(counts[0]) if isinstance(choices, spaces.Discrete) else spaces.MultiDiscrete(counts), real
