"""`demos=PATH`: find the format, read it, and check it against the task."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file, check_size
from rlx.core.pickles import load_pickle
from rlx.data import flat, imitation, minari
from rlx.data.checks import Checker
from rlx.data.raw import Raw, from_episodes, join
from rlx.envs.task import Task
from rlx.store.files import visible_files

BUNDLED = Path(__file__).parent / "bundled"
log = logging.getLogger(__name__)

type Reader = Callable[[Path, Task | None], Raw]


def bundled(task: Task, ranked: bool) -> Path | None:
    """With `ranked`, a set of better and worse episodes where there is one apart from the skilled ones."""
    files = {path.stem: path for path in BUNDLED.iterdir()}
    return (files.get(f"{task.name}.ranked") if ranked else None) or files.get(task.name)


def locate(typed: str) -> Path:
    """The path as typed, or else the local Minari data set with that id."""
    for path in (Path(typed), minari.local_dataset(typed)):
        if path.exists():
            return path
    raise InputError(f"{typed} does not exist, as a path or as a local Minari data set. Check the path.")


def load_demonstrations(path: Path, task: Task | None, threads: int = 1, endings: str | None = None) -> Demonstrations:
    """Without a task, the file is checked only against itself."""
    demonstrations = Checker(path, _read(path, task, threads)).demonstrations(task)
    if clipped := demonstrations.clipped_actions:
        assert demonstrations.episodes.actions is not None
        share = clipped / demonstrations.episodes.actions.size
        log.info(f"{path}: clipped {clipped:,} action values ({share:.1%}) that were out of range.")
    return demonstrations


def _read_pickle(path: Path, task: Task | None) -> Raw:
    content = load_pickle(path)
    with reading(path, "It should hold a list of dictionaries of arrays, one for each episode."):
        return flat.read_flat(path, content, task) if isinstance(content, Mapping) else from_episodes(path, content)


def _read_log(path: Path, task: Task | None) -> Raw:
    return import_module("rlx.data.logs").read_log(path, task)  # pandas takes a third of a second to import


def _read_replays(path: Path, task: Task | None, threads: int) -> Raw:
    return import_module("rlx.data.replays").read_replays(path, task, threads)


def _file_readers(threads: int) -> dict[str, Reader]:
    return {
        ".npz": flat.read_npz,
        **dict.fromkeys((".h5", ".hdf5"), flat.read_hdf5),
        **dict.fromkeys((".pkl", ".pickle"), _read_pickle),
        **dict.fromkeys((".csv", ".tsv"), _read_log),
        ".jsonl": partial(_read_replays, threads=threads),
    }


def _folder_reader(folder: Path) -> Reader | None:
    if (folder / "state.json").is_file():
        return imitation.read_imitation_arrow
    if (folder / "data/metadata.json").is_file() or (folder.name == "data" and (folder / "metadata.json").is_file()):
        return minari.read_minari
    return None


def _read(path: Path, task: Task | None, threads: int) -> Raw:
    readers = _file_readers(threads)
    if not path.is_dir():
        check_file(path)
        if path.name == "main_data.hdf5":
            return minari.read_minari(path.parent, task)
        reader = (readers | {".txt": _read_log}).get(path.suffix.lower())
        if reader is None:
            raise InputError(f"{path} is not a format that rlx reads. Use {', '.join(readers)}, or a Minari folder.")
        return reader(path, task)
    if reader := _folder_reader(path):
        return reader(path, task)
    members = _members(path, readers)
    if not members:
        raise InputError(f"{path} holds no demonstrations: no {', '.join(readers)} file, and no Minari data set.")
    check_size(path, sum(member.stat().st_size for member in members))
    parts = [_read(member, task, threads) for member in members]
    for member, part in zip(members, parts, strict=True):
        Checker(member, part).demonstrations(None)  # so that a NaN is blamed on its own file
        if part.names is None and len(part.offsets) == 2:
            part.names = None if member.stem.isdigit() else (member.stem,)
    return join(path, parts)


def _members(folder: Path, readers: Mapping[str, Reader]) -> list[Path]:
    """The data sets in a folder at any depth, with episode_2 before episode_10."""
    members = set()
    for file in visible_files(folder):
        sets = [parent for parent in file.parents if folder in parent.parents and _folder_reader(parent)]
        if sets or file.suffix.lower() in readers:
            members.add(sets[-1] if sets else file)
    return sorted(members, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
