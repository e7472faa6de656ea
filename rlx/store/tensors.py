"""Nested state in a safetensors file: arrays as tensors, all else as JSON, with a checksum over both."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rlx.core.errors import RlxError, reading
from rlx.core.protocols import State
from rlx.store.files import ARRAYS_VERSION, atomic_write, check_format

ARRAY = "__array__"


def save_state(path: Path, state: State) -> None:
    """Save `state`, unless it holds a NaN or an infinity: then the file from before is the last good one."""
    arrays: dict[str, np.ndarray] = {}

    def split(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: split(part, f"{name}/{key}".lstrip("/")) for key, part in value.items()}
        if hasattr(value, "detach"):
            value = value.detach().cpu().numpy()
        if not isinstance(value, np.ndarray):
            return value
        if not np.isfinite(value).all():
            raise RlxError(f"{name} holds NaN or infinity, so {path} was left as it was. Try a lower learning rate.")
        arrays[name] = np.asarray(value, order="C")
        return {ARRAY: name}

    tree = json.dumps(split(state, ""))
    header = json.dumps({"format": ARRAYS_VERSION, "sha256": _checksum(tree, arrays), "tree": tree})
    with atomic_write(path) as file:
        # One metadata entry, because safetensors orders several differently from one run to the next.
        file.write(safetensors.numpy.save(arrays, {"rlx": header}))


def load_state(path: Path) -> State:
    with reading(path, "It is damaged: restore it from a copy, or delete it and repeat the command that made it."):
        with safetensors.safe_open(path, "np") as file:
            header = json.loads(file.metadata()["rlx"])
            check_format(header["format"], path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["sha256"] != _checksum(header["tree"], arrays):
            raise ValueError("its checksum does not match")
        return json.loads(header["tree"], object_hook=lambda node: arrays[node[ARRAY]] if ARRAY in node else node)


def _checksum(tree: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].ravel().view(np.uint8).data)
    return digest.hexdigest()
