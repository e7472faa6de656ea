"""`demos=PATH`: find the format, read it, and check it against the task."""

import logging
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from rlx.core.arrays import load_npy
from rlx.core.episodes import UNASKED, Demonstrations
from rlx.core.errors import InputError, reading, unknown
from rlx.core.limits import check_file, check_size, within_memory
from rlx.core.pickles import load_pickle
from rlx.core.torch_files import OLD_MAGIC, load_torch
from rlx.data import flat, imitation, minari
from rlx.data.boundaries import resets
from rlx.data.checks import Checker
from rlx.data.fields import Request
from rlx.data.names import FIELDS, listed, natural
from rlx.data.raw import Raw, join
from rlx.data.values import read_values
from rlx.envs.task import Task
from rlx.store.files import visible_files

log = logging.getLogger(__name__)

type Source = Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]
type Reader = Callable[[Path, Request], Raw]


def _later(module: str, function: str) -> Reader:
    """pandas and pyarrow take a third of a second to import."""
    return lambda path, request: getattr(import_module(f"rlx.data.{module}"), function)(path, request)


def _values(load: Callable[[Path], Any]) -> Reader:
    return lambda path, request: read_values(path, load(path), request)


READERS: dict[str, Reader] = {
    ".npz": flat.read_npz,
    ".npy": _values(load_npy),
    **dict.fromkeys((".h5", ".hdf5"), flat.read_hdf5),
    **dict.fromkeys((".pkl", ".pickle"), _values(load_pickle)),
    **dict.fromkeys((".pt", ".pth"), _values(load_torch)),
    **dict.fromkeys((".csv", ".tsv"), _later("logs", "read_log")),
    ".parquet": _later("parquet", "read_parquet"),
    ".jsonl": _later("replays", "read_replays"),
}
MAGIC = {b"\x89HDF": ".h5", b"\x93NUMPY": ".npy", b"PAR1": ".parquet", b"\x80": ".pkl"}
OFTEN_OTHERS = (".npy", ".pt", ".pth", ".parquet")
"""Beside demonstrations in another format, these are more likely to be features, weights or metrics."""


def locate(typed: str) -> Path:
    """The path as typed, or else the local Minari data set with that id."""
    for path in (Path(typed), minari.local_dataset(typed)):
        if path.exists():
            return path
    raise InputError(f"{typed} does not exist, as a path or as a local Minari data set. Check the path.")


def load_demonstrations(
    source: Source,
    task: Task | None,
    threads: int = 1,
    endings: str | None = None,
    obs_keys: Sequence[str] | None = None,
    demo_mask: str | None = None,
) -> Demonstrations:
    """From a path, or from flat arrays or a list of episodes in memory, which are left as they are.

    Without a task, they are checked only against themselves. `endings` is the user's word on how episodes ended, for
    those of which neither the file nor the task can say.
    """
    if endings not in (None, UNASKED, "terminated", "truncated"):
        raise unknown("endings", endings, ("terminated", "truncated"))
    path, request = source if isinstance(source, Path) else Path("demos"), Request(task, threads, obs_keys, demo_mask)
    with within_memory(path):
        raw = _read(path, request) if isinstance(source, Path) else read_values(path, source, request)
        if obs_keys and not raw.parts:
            raise InputError(f"{path} has no named observations, so obs_keys= chooses nothing. Leave it out.")
        if raw.parts and raw.lines is None:
            used, spare = ([name for name in raw.parts if raw.parts[name] == wanted] for wanted in (True, False))
            log.info(f"{path}: observations: {listed(used, 24)}{f'; not used: {listed(spare)}' * bool(spare)}.")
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


def _folder_reader(folder: Path) -> Reader | None:
    if (folder / "state.json").is_file():
        return imitation.read_imitation_arrow
    if (folder / "meta/info.json").is_file():
        return _later("parquet", "read_lerobot")
    if (folder / "data/metadata.json").is_file() or (folder.name == "data" and (folder / "metadata.json").is_file()):
        return minari.read_minari
    if any((folder / f"{name}.npy").is_file() for name in FIELDS["observations"]):
        return _values(lambda folder: {file.stem: load_npy(file) for file in folder.glob("[!.]*.npy")})
    return None


def _format(path: Path) -> str:
    """A file's usual suffix, by its content where that tells: `torch.save` often writes a `.pkl`, for one."""
    check_file(path)
    with reading(path), path.open("rb") as file:
        head, suffix = file.read(32), path.suffix.lower()
        if head.startswith(b"PK\3\4"):
            names = ZipFile(file).namelist()
            if all(name.endswith(".npy") for name in names):
                return ".npz"
            return ".pt" if any(name.endswith("/data.pkl") for name in names) else suffix
    found = next((MAGIC[magic] for magic in MAGIC if head.startswith(magic)), ".csv" if suffix == ".txt" else suffix)
    return ".pt" if found == ".pkl" and OLD_MAGIC in head else found


def _read(path: Path, request: Request) -> Raw:
    if path.name == "main_data.hdf5" and path.is_file():
        path = path.parent
        reader: Reader | None = minari.read_minari
    elif path.is_dir():
        reader = _folder_reader(path)
    elif not (reader := READERS.get(_format(path))):
        raise InputError(
            f"{path} is not a format that rlx reads. Use {', '.join(READERS)}, or a Minari or LeRobot folder."
        )
    if reader and request.demo_mask and reader is not flat.read_hdf5:
        raise InputError(f"{path} is not robomimic's HDF5, so demo_mask= chooses nothing. Leave it out.")
    if reader:
        return reader(path, request)
    members, task = _members(path), request.task
    if not members:
        raise InputError(f"{path} holds no demonstrations: no {', '.join(READERS)} file, and no Minari or LeRobot set.")
    check_size(path, sum(member.stat().st_size for member in members))
    parts = [_read(member, request) for member in members]
    for member, part in zip(members, parts, strict=True):
        Checker(member, part).check_numbers()  # so that a NaN is blamed on its own file
        _check_marked(member, part, task, may_be_one=True)
        part.unmarked = False
        if len(part.endings) == 1 and (part.names is None or part.names[0].isdecimal()):
            part.names = (member.stem,)
    return join(path, parts)


def _members(folder: Path) -> list[Path]:
    """The data sets in a folder at any depth, with episode_2 before episode_10."""
    members = set()
    for file in visible_files(folder):
        sets = [parent for parent in file.parents if folder in parent.parents and _folder_reader(parent)]
        if sets or file.suffix.lower() in READERS:
            members.add(sets[-1] if sets else file)
    others = {member for member in members if member.suffix.lower() in OFTEN_OTHERS}
    if others and others != members:
        members -= others
        log.warning(f"{folder}: left out {listed(sorted(each.name for each in others))}, being in another format.")
    return sorted(members, key=natural)
