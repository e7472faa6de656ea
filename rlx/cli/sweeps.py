"""A sweep's jobs, under any of Hydra's launchers."""

import importlib.util
import logging
import os
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException

from rlx.config.files import lineage, options_of
from rlx.config.job import Job
from rlx.config.overrides import items_of, key_of, value_of
from rlx.core import plugins
from rlx.core.errors import FolderBusy, InputError, RlxError
from rlx.envs.settings import RecordedEnv
from rlx.nets.compute import usable_cores
from rlx.store.files import write_text
from rlx.store.folders import wait_for

EXTRAS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit", "ray": "ray"}
log = logging.getLogger(__name__)

type RunJob = Callable[[Sequence[str], int | None], tuple[str, dict[str, Any]]]
"""From a job's overrides, and the threads that it gets unless they say, to its output and its result."""


def _parse(overrides: Sequence[str]) -> list[Override]:
    try:
        return OverridesParser.create().parse_overrides(list(overrides))
    except HydraException as error:
        raise InputError(f"cannot read '{getattr(error, 'override', '')}': {str(error).splitlines()[0]}.") from error


def without_globs(overrides: Sequence[str], config_dir: Path | None) -> list[str]:
    """`glob(...)` becomes the options that it matches."""
    plain = list(overrides)
    for index, override in enumerate(_parse(overrides)):
        if isinstance(glob := override.value(), Glob):
            plugins.import_plugins(items_of(overrides, "plugins"))
            if not (matches := glob.filter(options_of(override.key_or_group, config_dir))):
                raise InputError(
                    f"{overrides[index]} matches nothing. It chooses among the files of a group, such as env."
                )
            plain[index] = f"{override.get_key_element()}={','.join(matches)}"
    return plain


def expand(overrides: Sequence[str]) -> list[list[str]]:
    """Each job's overrides, so that a mistake in the last one is found before the first one runs."""
    jobs: list[list[str]] = [[]]
    for typed, override in zip(overrides, _parse(overrides), strict=True):
        key = override.get_key_element()
        swept = (
            [f"{key}={each}" for each in override.sweep_string_iterator()] if override.is_discrete_sweep() else [typed]
        )
        jobs = [[*job, choice] for job in jobs for choice in swept]
    return jobs


def fixed(overrides: Sequence[str]) -> list[str]:
    """Without the ranges that a search is to choose from."""
    return [typed for typed, each in zip(overrides, _parse(overrides), strict=True) if not each.is_sweep_override()]


def require_extra(typed: str, extra: str, kind: str) -> None:
    if not (
        importlib.util.find_spec("hydra_plugins") and importlib.util.find_spec(f"hydra_plugins.hydra_{extra}_{kind}")
    ):
        raise InputError(f"{typed} is an extra. In rlx's clone, run: pip install '.[{extra}]'")


def prepare_search(job: Job) -> list[str]:
    """The override that loads the method's search space."""
    require_extra("hydra/sweeper=optuna", "optuna", "sweeper")
    spaces = options_of("search", job.config_dir)
    own = [f"search={name}" for name in lineage(job.values["algo"]) if name in spaces][:1]
    if job.command != "train" or not own or isinstance(job.env, RecordedEnv):
        raise InputError(f"a search minimises the imitation gap. It needs train, env= and one of: {', '.join(spaces)}.")
    if job.options.run:
        raise InputError("each trial of a search needs its own folder. Leave out run=.")
    return own


def prepare_launcher(overrides: Sequence[str]) -> list[str]:
    """The override that loads the launcher's ready settings."""
    launcher = value_of(overrides, "hydra/launcher")
    extra = EXTRAS.get(launcher or "")
    if extra:
        require_extra(f"hydra/launcher={launcher}", extra, "launcher")
    if launcher == "ray":
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        # Ray's name for "listen on loopback alone", which is right unless a cluster is to be joined.
        if not value_of(overrides, "hydra.launcher.ray.init.address") and "RAY_ADDRESS" not in os.environ:
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    return [f"launcher={launcher}"] if extra else []


@dataclass(frozen=True)
class Sweep:
    """What a launcher's worker is sent. Calling it runs the job that Hydra has set up in that process."""

    run_job: RunJob
    jobs: int
    implied: set[str]
    """The keys that were added to the typed ones."""
    home: Path
    folder: Path
    """For the sweep's own records."""

    def __call__(self) -> float | None:
        """It returns what a search minimises."""
        os.chdir(self.home)
        config = HydraConfig.get()
        overrides, number = [each for each in config.overrides.task if key_of(each) not in self.implied], config.job.num
        try:
            output, result = self._run_when_free(overrides)
        except Exception as error:
            record = self.folder / f"failed_{number}.log"
            write_text(record, f"{' '.join(overrides)}\n\n{traceback.format_exc()}")
            reason = str(error) if isinstance(error, RlxError) else f"{type(error).__name__}: {error}"
            message = f"job {' '.join(overrides)} failed: {reason} (traceback in {record})"
            # Hydra goes on with the other jobs and raises only the first failure, so each is reported as it happens.
            log.error(message)
            # What returns from a worker is pickled, which another library's exception may not survive.
            raise (InputError if isinstance(error, InputError) else RlxError)(message) from None
        if config.runtime.choices["hydra/launcher"] in ("basic", "joblib"):
            print(output, flush=True)
        else:
            write_text(self.folder / f"output_{number:06d}.txt", output)
        return result.get("imitation_gap")

    def _run_when_free(self, overrides: Sequence[str]) -> tuple[str, dict[str, Any]]:
        """Jobs that differ only in a later stage's keys share a run: one makes it, and the others then find it."""
        while True:
            try:
                return self.run_job(overrides, self._threads())
            except FolderBusy as busy:
                log.info(f"Waiting for the process that is using {busy.folder}.")
                wait_for(busy.folder)

    def _threads(self) -> int | None:
        config, cores = HydraConfig.get(), usable_cores()
        launcher = config.runtime.choices["hydra/launcher"]
        if launcher == "joblib":
            workers = config.launcher.n_jobs if config.launcher.n_jobs > 0 else cores + 1 + config.launcher.n_jobs
            return max(1, cores // max(1, min(workers, self.jobs)))
        if launcher == "ray":
            return max(1, int(config.launcher.ray.remote.get("num_cpus", 1)))
        if launcher == "submitit_local":
            return config.launcher.cpus_per_task or max(1, cores // self.jobs)
        return config.launcher.get("cpus_per_task")

    def report(self) -> None:
        """Print what workers without a terminal had to say, and how many jobs failed."""
        for path in sorted(self.folder.glob("output_*.txt")):
            print(path.read_text(), flush=True)
        if (best := self.folder / "optimization_results.yaml").exists():
            found = yaml.safe_load(best.read_text())
            keys = " ".join(f"{key}={value}" for key, value in found["best_params"].items())
            log.info(f"The lowest imitation gap was {found['best_value']:.3f}, with: {keys}")
        if failed := list(self.folder.glob("failed_*.log")):
            log.error(
                f"{len(failed)} of {self.jobs} jobs failed; see {self.folder}. Repeating the sweep runs only those."
            )
