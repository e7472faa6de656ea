"""Writing demonstrations as flat arrays or as a Minari data set."""

import re
import tempfile
from pathlib import Path

import numpy as np

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError
from rlx.data.checks import Loaded, ask_for_endings, count_endings
from rlx.data.minari import write_minari
from rlx.envs.task import Task
from rlx.store.files import ARRAYS_VERSION, atomic_write

FLAT_SUFFIXES = (".npz", ".h5", ".hdf5")


def check_destination(path: Path, replays: bool) -> None:
    if path.exists():
        raise InputError(f"{path} already exists, and rlx does not overwrite it. Choose another out=, or remove it.")
    if path.suffix.lower() not in ("", *FLAT_SUFFIXES, *([".jsonl"] if replays else [])):
        formats = ".npz or .h5 for flat arrays, .jsonl for an Atari policy's replays, or no suffix for a Minari folder"
        raise InputError(f"rlx cannot write {path} here. Use {formats}.")


def write_demonstrations(path: Path, demonstrations: Demonstrations, task: Task | None) -> None:
    if path.suffix:
        write_flat(path, demonstrations)
        return
    if task is None:
        raise InputError("a Minari data set states its spaces, so writing one needs env=.")
    path.parent.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^-\w]", "_", path.name)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        folder = Path(scratch).resolve() / "set"
        folder.mkdir()
        write_minari(folder, demonstrations, task, name if re.search(r"-v\d+$", name) else f"{name}-v0")
        folder.rename(path)


def write_flat(path: Path, demonstrations: Demonstrations, next_observations: bool = True) -> None:
    """Without `next_observations`, each episode's last one is kept in `final_observations`, at half the size."""
    if unknown := count_endings(demonstrations)["unknown_endings"]:
        raise ask_for_endings("the file to convert", unknown, None)
    episodes, names = demonstrations.episodes, demonstrations.names
    last = episodes.offsets[1:] - 1
    terminals, timeouts = np.zeros((2, episodes.steps), bool)
    terminals[last], timeouts[last] = episodes.terminated, ~episodes.terminated
    optional = {"actions": episodes.actions, "rewards": demonstrations.rewards}
    if next_observations and episodes.final_observations is not None:
        optional["next_observations"] = episodes.transitions(np.arange(episodes.steps)).next_obs
    else:
        optional["final_observations"] = episodes.final_observations
    optional["env_id"] = None if demonstrations.env_id is None else np.array(demonstrations.env_id.encode())
    optional["episode_names"] = np.array([name.encode() for name in names]) if names else None
    arrays = {"observations": episodes.observations[:], "terminals": terminals, "timeouts": timeouts}
    arrays |= {name: array for name, array in optional.items() if array is not None}
    # The mark also says that the arrays are in the working form, which takes a task.
    if not isinstance(demonstrations, Loaded) or demonstrations.converted:
        arrays["rlx_format"] = np.array(ARRAYS_VERSION)
    with atomic_write(path) as file:
        if path.suffix.lower() == ".npz":
            np.savez_compressed(file, allow_pickle=False, **arrays)
            return
        import h5py

        with h5py.File(file, "w") as archive:
            archive.update(arrays)
