"""`demos=PATH`: find the format, read it, and check it against the task."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError, reading, unknown
from rlx.core.limits import check_file, check_size, within_memory
from rlx.core.pickles import load_pickle, unwrapped
from rlx.data import flat, imitation, minari
from rlx.data.boundaries import resets
from rlx.data.checks import Checker
from rlx.data.raw import Raw, from_episodes, join
from rlx.envs.task import Task
from rlx.store.files import visible_files

log = logging.getLogger(__name__)

type Source = Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]
type Reader = Callable[[Path, Task | None], Raw]


def locate(typed: str) -> Path:
    """The path as typed, or else the local Minari data set with that id."""
    for path in (Path(typed), minari.local_dataset(typed)):
        if path.exists():
            return path
    raise InputError(f"{typed} does not exist, as a path or as a local Minari data set. Check the path.")


def load_demonstrations(
    source: Source, task: Task | None, threads: int = 1, endings: str | None = None
) -> Demonstrations:
    """From a path, or from flat arrays or a list of episodes in memory, which are left as they are.

    Without a task, they are checked only against themselves. `endings` is the user's word on how episodes ended, for
    those of which neither the file nor the task can say.
    """
    if endings not in (None, "terminated", "truncated"):
        raise unknown("endings", endings, ("terminated", "truncated"))
    path = source if isinstance(source, Path) else Path("demos")
    with within_memory(path):
        raw = _read(path, task, threads) if isinstance(source, Path) else _read_values(path, source, task)
        _check_marked(path, raw, task, may_be_one=raw.lines is not None)
        demonstrations = Checker(path, raw).demonstrations(task, endings)
    if clipped := demonstrations.clipped_actions:
        assert demonstrations.episodes.actions is not None
        share = clipped / demonstrations.episodes.actions.size
        log.info(f"{path}: clipped {clipped:,} action values ({share:.1%}) that were out of range.")
    return demonstrations


def _check_marked(path: Path, raw: Raw, task: Task | None, may_be_one: bool) -> None:
    """A log, or a file among others in a folder, may be one episode with no marks. A set of arrays seldom is."""
    if not raw.unmarked or (task and not task.terminates):
        return
    if not may_be_one or (task and len(raw.observations) > task.horizon) or resets(raw.observations[:]):
        raise InputError(f"{path} does not mark where its episodes end. Add 'episode', with a number for each step.")


def _read_values(path: Path, content: Any, task: Task | None) -> Raw:
    with reading(path, "It should hold a dictionary of arrays, or a list with one for each episode."):
        if isinstance(content, Mapping):
            return flat.read_arrays(path, content, task)
        return from_episodes(path, list(unwrapped(content)), task)


def _read_pickle(path: Path, task: Task | None) -> Raw:
    return _read_values(path, load_pickle(path), task)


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
        Checker(member, part).check_numbers()  # so that a NaN is blamed on its own file
        _check_marked(member, part, task, may_be_one=True)
        part.unmarked = False
        if len(part.endings) == 1 and (part.names is None or part.names[0].isdecimal()):
            part.names = (member.stem,)
    return join(path, parts)


def _members(folder: Path, readers: Mapping[str, Reader]) -> list[Path]:
    """The data sets in a folder at any depth, with episode_2 before episode_10."""
    members = set()
    for file in visible_files(folder):
        sets = [parent for parent in file.parents if folder in parent.parents and _folder_reader(parent)]
        if sets or file.suffix.lower() in readers:
            members.add(sets[-1] if sets else file)
    return sorted(members, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
