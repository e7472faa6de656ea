"""From a command's overrides to its jobs: one run directly, or a sweep through Hydra's launchers."""

import inspect
import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import MISSING, fields, replace
from datetime import datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig

from rlx.cli import sweeps
from rlx.config.files import CONF, tuning, write_added_files
from rlx.config.identity import OUTPUTS
from rlx.config.job import implied_overrides, make_job
from rlx.config.overrides import CHOSEN, for_hydra, key_of, quote, value_of
from rlx.core import plugins
from rlx.core.errors import InputError
from rlx.core.version import STARTED
from rlx.envs.pool import stopping_workers
from rlx.report import summaries
from rlx.stages import runs

_process_start = [STARTED]
"""A process's first job counts its start-up; the later jobs of a sweep have none."""


def launch(command: str, typed: Sequence[str], flags: Sequence[str], config_dir: Path | None) -> None:
    """`flags` are Hydra's own; with none, there is one job and no need for its runner."""
    _prepare_process()
    if command == "report":  # several values choose several runs for the one report
        flags = [flag for flag in flags if flag != "--multirun"]
    sweep = "--multirun" in flags
    overrides = [for_hydra(each, sweep or command == "report") for each in typed]
    overrides = sweeps.without_globs(overrides, config_dir) if sweep or command == "report" else overrides
    for key in ("hydra/launcher", "hydra/sweeper"):
        if not sweep and value_of(overrides, key):
            raise InputError(f"{key}= is for the jobs of a sweep. Add -m.")
    if not flags:
        first, *alternatives = sweeps.expand(overrides) if command == "report" else [overrides]
        print(run_job(command, config_dir, first, None, alternatives)[0], flush=True)
        return
    search = value_of(overrides, "hydra/sweeper") == "optuna"
    planned = [sweeps.fixed(overrides)] if search else sweeps.expand(overrides) if sweep else [overrides]
    jobs = [make_job(command, each, config_dir) for each in planned]
    for job in jobs if sweep and command == "train" else []:
        runs.check(job)
    # Hydra composes each job once more, and needs the groups that a named run folder implies to do it.
    implied = [each for each in implied_overrides(jobs[0].overrides, config_dir) if key_of(each) != "run"]
    # It also composes once without the swept groups, where a typed key of theirs would be unknown.
    implied += [each for each in planned[0] if key_of(each) in CHOSEN and each not in overrides]
    implied += sweeps.prepare_launcher(overrides) if sweep else tuning([*implied, *overrides], config_dir)
    implied += sweeps.prepare_search(jobs[0]) if search else []
    name = datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")
    folder = Path(value_of(overrides, "hydra.sweep.dir") or OUTPUTS / "multirun" / name)
    worker = partial(run_job, command, config_dir and config_dir.resolve())
    count = int(value_of(overrides, "hydra.sweeper.n_jobs") or 2) if search else len(jobs)
    task = sweeps.Sweep(worker, count, {*map(key_of, implied)} - {*map(key_of, overrides)}, Path.cwd(), folder)
    with tempfile.TemporaryDirectory() as scratch:
        added = folder / "conf" if sweep else Path(scratch)  # workers on other machines must see it too
        write_added_files(added, config_dir)
        flags = [*flags, *(["--config-dir", str(added.resolve())] if added.exists() else [])]
        try:
            run_hydra(command, [*flags, *implied, *overrides, f"hydra.sweep.dir={quote(str(folder))}"], task)
        finally:
            task.report()
            if "--help" in flags:
                _describe_plugins()


def run_hydra(command: str, arguments: Sequence[str], task: Callable[[], object]) -> None:
    sys.argv = ["rlx", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come back here, instead of Hydra ending the process

    def main(config: DictConfig) -> object:
        return task()

    try:
        hydra.main(str(CONF), command)(main)()
    except HydraException as error:
        raise InputError(" ".join(str(error).split()[:60])) from error


def run_job(
    command: str,
    config_dir: Path | None,
    overrides: Sequence[str],
    threads: int | None,
    alternatives: Sequence[Sequence[str]] = (),
) -> tuple[str, dict[str, Any]]:
    """What to print, and the result."""
    started = _process_start.pop() if _process_start else time.monotonic()
    _prepare_process()
    # Standard output is for the result alone, whatever a user's code may print.
    with redirect_stdout(sys.stderr), stopping_workers():
        job = replace(make_job(command, overrides, config_dir), started=started)
        if threads and not job.options.threads:
            job = job.with_values({"threads": threads})
        stage = import_module(f"rlx.stages.{command}")
        others = [[make_job(command, each, config_dir) for each in alternatives]] if alternatives else []
        result = stage.run(job, *others)
    if job.options.json:
        return json.dumps(result, indent=2), result
    following = stage.next_command(job, result) if hasattr(stage, "next_command") else None
    return "\n".join([*getattr(summaries, command)(result), *([f"Next: {following}"] if following else [])]), result


def _describe_plugins() -> None:
    plugins.import_installed()
    for kind, registered in plugins.REGISTERED.items():
        for name, plugin in (
            (name, each) for name, each in registered.items() if not each.__module__.startswith("rlx.")
        ):
            print(f"The {kind} {name}, from {plugin.__module__}: {(inspect.getdoc(plugin) or '').partition('\n')[0]}")
            for spec in fields(plugins.schema_of(plugin)):
                if "help" in spec.metadata or kind != "method":
                    default = "" if spec.default is MISSING else spec.default
                    print(f"  {'algo.' * (kind == 'method')}{spec.name}={default}  {spec.metadata.get('help', '')}")


def _prepare_process() -> None:
    """Done for each job, since a launcher's workers do not pass through `main`."""
    logger = logging.getLogger("rlx")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for the user's own modules
