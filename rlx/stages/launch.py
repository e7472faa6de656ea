"""From a command's words to its jobs: one run directly, or a sweep through Hydra's launchers."""

import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from datetime import datetime
from functools import partial
from importlib import import_module
from pathlib import Path

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig

from rlx.core.errors import InputError
from rlx.report import summaries
from rlx.stages import sweeps, train
from rlx.stages.finding import implied_words, make_job
from rlx.stages.identity import OUTPUTS
from rlx.stages.job import CONF, check_config_dir, tuning_words
from rlx.stages.session import job_start
from rlx.stages.words import for_hydra, key_of, quote, value_of


def launch(command: str, typed: Sequence[str], flags: Sequence[str], config_dir: Path | None) -> None:
    """`flags` are Hydra's own; with none, there is one job and no need for its runner."""
    if config_dir:
        check_config_dir(config_dir)
    _prepare_process()
    if command == "report":  # several values choose several runs for the one report
        flags = [flag for flag in flags if flag != "--multirun"]
    sweep = "--multirun" in flags
    words = [for_hydra(word, sweep or command == "report") for word in typed]
    if not sweep and value_of(words, "hydra/launcher"):
        raise InputError("hydra/launcher= runs the jobs of a sweep. Add -m.")
    if not flags:
        first, *alternatives = sweeps.expand(words) if command == "report" else [words]
        print(run_job(command, config_dir, first, None, alternatives), flush=True)
        return
    jobs = [make_job(command, each, config_dir) for each in (sweeps.expand(words) if sweep else [words])]
    for job in jobs if sweep and command == "train" else []:
        train.check(job)
    # Hydra composes each job once more, and needs the groups that a named run folder implies to do it.
    implied = [word for word in implied_words(jobs[0].words, config_dir) if key_of(word) != "run"]
    implied += sweeps.prepare_launcher(words) if sweep else tuning_words(words, config_dir)
    name = datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")
    folder = Path(value_of(words, "hydra.sweep.dir") or OUTPUTS / "multirun" / name)
    worker = partial(run_job, command, config_dir and config_dir.resolve())
    task = sweeps.Sweep(worker, len(jobs), len(implied), Path.cwd(), folder)
    flags = [*flags, *(["--config-dir", str(config_dir)] if config_dir else [])]
    try:
        run_hydra(command, [*flags, *implied, *words, f"hydra.sweep.dir={quote(str(folder))}"], task)
    finally:
        task.report()


def run_hydra(command: str, arguments: Sequence[str], task: Callable[[], None]) -> None:
    sys.argv = ["rlx", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come back here, instead of ending the process in Hydra's words

    def main(config: DictConfig) -> None:
        task()

    try:
        hydra.main(str(CONF), command)(main)()
    except HydraException as error:
        raise InputError(" ".join(str(error).split()[:60])) from error


def run_job(
    command: str,
    config_dir: Path | None,
    words: Sequence[str],
    threads: int | None,
    alternatives: Sequence[Sequence[str]] = (),
) -> str:
    """What to print."""
    started = job_start()
    _prepare_process()
    job = replace(make_job(command, words, config_dir), started=started)
    if threads and not job.options.threads:
        job = job.with_values({"threads": threads})
    stage = import_module(f"rlx.stages.{command}")
    others = [[make_job(command, each, config_dir) for each in alternatives]] if alternatives else []
    # Standard output is for the result alone, whatever a user's environment may print.
    with redirect_stdout(sys.stderr):
        result = stage.run(job, *others)
    if job.options.json:
        return json.dumps(result, indent=2)
    following = stage.next_command(job, result)
    return "\n".join([*getattr(summaries, command)(result), *([f"Next: {following}"] if following else [])])


def _prepare_process() -> None:
    """Done for each job, since a launcher's workers do not pass through `main`."""
    logger = logging.getLogger("rlx")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for env.id=my_module:MyEnv-v0
