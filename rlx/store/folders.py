"""A stage's folder: a manifest, the resolved config, metrics, a checkpoint and a result, with one writer at a time."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import yaml

from rlx.core.errors import FolderBusy, InputError, reading
from rlx.core.protocols import Metrics
from rlx.core.version import __version__
from rlx.store.files import FORMAT_VERSION, check_format, read_json, write_json, write_text

PACKAGES = ("numpy", "scipy", "torch", "gymnasium", "mujoco", "ale-py", "stable-baselines3", "hydra-core", "wandb")
LOCK = ".lock"
OWN_NAMES = ("config.yaml", "metrics.jsonl", "result.json", "checkpoints", "features", "*.safetensors")


class StageFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoints" / "latest.safetensors"
        self.metrics_path = path / "metrics.jsonl"

    def manifest(self) -> dict[str, Any] | None:
        path = self.path / "manifest.json"
        if not path.is_file():
            return None
        manifest = read_json(path)
        with reading(path, "Is this a folder that rlx made?"):
            check_format(manifest["format_version"], self.path)
            required = {key: manifest[key] for key in ("stage", "settings", "inputs")}
        if "ranking" not in required["settings"] and (ranked := (self.result() or {}).get("ranking")):
            required["settings"]["ranking"] = "order" if "their order" in ranked else "return"  # 0.1.0 had no key
        if required["settings"].pop("algo.final_smoothing", None):  # 0.1.0's adversarial runs, which never cloned
            required["settings"] |= {"algo.clone_steps": 0, "algo.clone_updates": 0}
        optional = {key: manifest.get(key, empty) for key, empty in (("plugins", []), ("derived", {}), ("started", ""))}
        made_by = manifest["format_version"], manifest.get("versions", {}).get("rlx")
        return required | optional | {"outdated": made_by != (FORMAT_VERSION, __version__)}

    def result(self) -> dict[str, Any] | None:
        path = self.path / "result.json"
        return read_json(path) if path.is_file() else None

    def write_result(self, result: dict[str, Any]) -> None:
        write_json(self.path / "result.json", result)

    def check_usable(self) -> None:
        """Refuse a place where rlx would overwrite files that are not its own."""
        blocking = next((each for each in (self.path, *self.path.parents) if each.is_file()), None)
        if blocking:
            raise InputError(f"{blocking} is a file, so {self.path} cannot be a run folder. Choose another run=.")
        foreign = next((found for name in OWN_NAMES for found in self.path.glob(name)), None)
        if foreign and self.manifest() is None:
            raise InputError(f"{self.path} holds {foreign.name} but no manifest.json. Choose another run=.")

    def locked(self) -> AbstractContextManager[None]:
        return lock(self.path / LOCK, self.path)

    def begin(self, manifest: dict[str, Any], config: dict[str, Any]) -> None:
        """Record what is about to run. From here until its result is written, the stage counts as unfinished."""
        for leftover in (*self.path.glob(".*.partial"), *self.path.glob("*/.*.partial")):
            leftover.unlink()
        described = {"format_version": FORMAT_VERSION, **manifest, **_provenance()}
        write_json(self.path / "manifest.json", described, allow_nan=True)  # an environment's argument may be inf
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        for outdated in ("result.json", "error.log"):
            (self.path / outdated).unlink(missing_ok=True)

    def append_metrics(self, row: Metrics) -> None:
        with self.metrics_path.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def keep_metrics(self, rows: int) -> None:
        """Drop what was logged after the checkpoint, since those steps will be done again."""
        lines = self.metrics_path.read_text().splitlines(keepends=True) if self.metrics_path.exists() else []
        write_text(self.metrics_path, "".join(line for line in lines[:rows] if line.endswith("\n")))


@contextmanager
def lock(path: Path, guarded: Path) -> Iterator[None]:
    """The operating system releases the lock with the process, so a killed run leaves none behind."""
    path.parent.mkdir(parents=True, exist_ok=True)
    held = filelock.FileLock(path, blocking=False)
    try:
        held.acquire()
    except filelock.Timeout:
        raise FolderBusy(guarded) from None
    try:
        yield
    finally:
        held.release()


def wait_for(folder: Path) -> None:
    with filelock.FileLock(folder / LOCK):
        pass


def _provenance() -> dict[str, Any]:
    versions = {"rlx": __version__} | {name: metadata.version(name) for name in PACKAGES}
    source, commit = Path(__file__).parents[2], None
    with suppress(OSError, subprocess.CalledProcessError, KeyError, metadata.PackageNotFoundError):
        if (source / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            commit = subprocess.run(command, cwd=source, capture_output=True, text=True, check=True).stdout.strip()
        else:
            origin = json.loads(metadata.distribution("rlx").read_text("direct_url.json") or "{}")
            commit = origin["vcs_info"]["commit_id"]
    return {"versions": versions, "commit": commit, "started": datetime.now(UTC).isoformat()}
