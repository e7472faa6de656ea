"""Finding finished runs, and folding their seeds together."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import InputError, reading
from rlx.report import naming
from rlx.store.folders import StageFolder


@dataclass(frozen=True)
class Run:
    path: Path
    settings: dict[str, Any]
    inputs: dict[str, str]
    result: dict[str, Any]

    @property
    def seed(self) -> int:
        return self.settings.get("seed", 0)  # a table of features has none

    @cached_property
    def rows(self) -> list[dict[str, float]]:
        path = self.path / "metrics.jsonl"
        with reading(path):
            return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def series(self, metric: str, along: str = "step") -> np.ndarray:
        points = [(row[along], row[metric]) for row in self.rows if row.get(metric) is not None]
        return np.array(points).reshape(-1, 2).T

    def later(self, stage: str) -> list[Path]:
        """The finished folders of a later stage."""
        return sorted(path.parent for path in self.path.glob(f"{stage}/*/result.json"))


@dataclass(frozen=True)
class Setting:
    """Runs that differ in their seed alone."""

    name: str
    """Its folder."""
    task: str
    method: str
    """What sets it apart on its task. Settings of one name on several tasks count as one method."""
    runs: list[Run]

    @property
    def control(self) -> str | None:
        return naming.control(self.runs[0].settings)

    def values(self, key: str) -> np.ndarray | None:
        """A field of the results, if every seed has it."""
        values = [run.result.get(key) for run in self.runs]
        return None if None in values else np.array(values, float)


def run_folders(root: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [] if "manifest.json" in files else sorted(name for name in subfolders if name[0] != ".")
        if "manifest.json" in files:
            yield Path(folder)


def read_runs(roots: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The finished runs under `roots`, and a note on each that had to be left out."""
    runs, notes = [], []
    for path in {path.resolve(): path for root in roots for path in run_folders(root)}.values():
        try:
            manifest, result = StageFolder(path).manifest(), StageFolder(path).result()
        except InputError as error:
            notes.append(f"Left out: {error}")
            continue
        if manifest and manifest["stage"] == "train":
            if result is None:
                notes.append(f"Left out: {path} has not finished.")
            else:
                runs.append(Run(path, manifest["settings"], manifest["inputs"], result))
    return runs, notes


def _identity(run: Run) -> dict[str, Any]:
    """Files count by their content, except a reward, of which each seed may have its own."""
    settings = run.settings | {key: digest for key, digest in run.inputs.items() if key not in ("reward", "posterior")}
    reward = (settings.get("reward") or "").rstrip("/").removesuffix(f"/seed_{run.seed}")
    by_itself = settings.get("steps") is None or run.result.get("stopped")  # then each seed ends at its own step
    steps = settings.get("steps") if by_itself else run.result.get("steps")
    settings |= {"seed": None, "reward": reward, "steps": steps}
    return {key: value for key, value in settings.items() if value not in naming.EMPTY}  # older runs lack those


def fold_seeds(runs: Sequence[Run]) -> list[Setting]:
    """By task, with its controls after its methods."""
    folded, copies = defaultdict(list), Counter[tuple[str, int]]()
    for run in runs:
        # A second run of one seed is no second sample.
        key = json.dumps(_identity(run), sort_keys=True)
        copies[key, run.seed] += 1
        folded[key, copies[key, run.seed]].append(run)
    groups = [sorted(group, key=lambda run: run.seed) for group in folded.values()]
    described = [naming.Described(_folders(group), group[0].settings, _identity(group[0])) for group in groups]
    names, tasks = naming.distinct([each.folder for each in described]), naming.tasks(described)
    settings = map(Setting, names, tasks, naming.methods(described, tasks), groups, strict=True)
    return sorted(settings, key=lambda setting: (setting.task, setting.control or "", setting.method))


def _folders(runs: Sequence[Run]) -> str:
    places = dict.fromkeys(run.path.parent if run.path.name == f"seed_{run.seed}" else run.path for run in runs)
    names = [place.as_posix().removeprefix("outputs/") for place in places]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
