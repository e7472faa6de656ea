"""Finding finished runs, folding their seeds together, and the statistics over those seeds."""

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
from rlx.store.folders import StageFolder

RESAMPLES = 10_000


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
        return np.array([(row[along], row[metric]) for row in self.rows if metric in row]).reshape(-1, 2).T

    def later(self, stage: str) -> list[Path]:
        """The finished folders of a later stage."""
        return sorted(path.parent for path in self.path.glob(f"{stage}/*/result.json"))


@dataclass(frozen=True)
class Setting:
    """Runs that differ in their seed alone."""

    name: str
    runs: list[Run]

    @property
    def env(self) -> str:
        settings = self.runs[0].settings
        return settings.get("env.id") or settings.get("env.game") or settings.get("env", "features")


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


def _identity(run: Run) -> str:
    """Files count by their content, except a reward, of which each seed may have its own."""
    settings = run.settings | {key: digest for key, digest in run.inputs.items() if key not in ("reward", "posterior")}
    reward = str(settings.get("reward")).rstrip("/").removesuffix(f"/seed_{run.seed}")
    settings |= {"seed": None, "reward": reward, "steps": run.result.get("steps")}
    return json.dumps(
        {key: value for key, value in settings.items() if value}, sort_keys=True
    )  # older runs lack empty keys


def fold_seeds(runs: Sequence[Run]) -> list[Setting]:
    groups, copies = defaultdict(list), Counter[tuple[str, int]]()
    for run in runs:
        # A second run of one seed is no second sample.
        key = _identity(run)
        copies[key, run.seed] += 1
        groups[key, copies[key, run.seed]].append(run)
    settings = [Setting(_name(group), sorted(group, key=lambda run: run.seed)) for group in groups.values()]
    return sorted(settings, key=lambda setting: (setting.env, setting.name))


def _name(runs: Sequence[Run]) -> str:
    places = dict.fromkeys(run.path.parent if run.path.name == f"seed_{run.seed}" else run.path for run in runs)
    names = [place.as_posix().removeprefix("outputs/") for place in places]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def interquartile_mean(values: np.ndarray) -> float:
    """As in Agarwal et al. (2021): without the lowest and the highest quarter, each rounded down."""
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


def bootstrap_interval(values: np.ndarray) -> tuple[float | None, float | None]:
    """Of the mean, at 95%."""
    if len(values) < 2:
        return None, None
    means = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def summarize(setting: Setting) -> dict[str, Any]:
    def over_seeds(key: str) -> np.ndarray | None:
        values = [run.result.get(key) for run in setting.runs]
        return None if None in values else np.array(values, float)

    returns = over_seeds("return_mean")
    low, high = (None, None) if returns is None else bootstrap_interval(returns)
    means = {key: over_seeds(key) for key in ("normalized_score", "steps", "seconds")}
    return {
        "name": setting.name,
        "env": setting.env,
        "algo": setting.runs[0].settings["algo.name"],
        "seeds": len(setting.runs),
        "return_mean": None if returns is None else float(returns.mean()),
        "return_iqm": None if returns is None else interquartile_mean(returns),
        "return_low": low,
        "return_high": high,
        **{key: None if values is None else float(values.mean()) for key, values in means.items()},
    }
