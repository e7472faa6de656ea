"""From a command's words to its jobs: one run directly, or a sweep through Hydra's launchers."""

import json
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig

from rlx.core.errors import InputError, RlxError
from rlx.report import summaries
from rlx.stages import train
from rlx.stages.finding import implied_words, make_job
from rlx.stages.job import CONF, check_config_dir, tuning_words
from rlx.stages.session import job_start
from rlx.stages.words import for_hydra, key_of


def launch(command: str, typed: Sequence[str], flags: Sequence[str], config_dir: Path | None) -> None:
    """`flags` are Hydra's own; with none, there is one job and no need for its runner."""
    if config_dir:
        check_config_dir(config_dir)
    sweep = "--multirun" in flags
    words = [for_hydra(word, sweep) for word in typed]
    if not flags:
        run_job(command, words, config_dir)
        return
    jobs = [make_job(command, each, config_dir) for each in (_expand(words) if sweep else [words])]
    for job in jobs if sweep and command == "train" else []:
        train.check(job)
    # Hydra composes each job once more, and needs the groups that a named run folder implies to do it.
    implied = [word for word in implied_words(jobs[0].words, config_dir) if key_of(word) != "run"]
    implied += [] if sweep else tuning_words(words)
    task = partial(_hydra_job, command, config_dir and config_dir.resolve(), implied)
    sys.argv = ["rlx", *flags, *(["--config-dir", str(config_dir)] if config_dir else []), *implied, *words]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come back here, instead of ending the process in Hydra's words

    def main(config: DictConfig) -> None:
        task()

    try:
        hydra.main(str(CONF), command, version_base="1.3")(main)()
    except HydraException as error:
        raise InputError(" ".join(str(error).split()[:60])) from error


def _expand(words: list[str]) -> list[list[str]]:
    """A sweep's jobs, so that a mistake in the last one is found before the first one runs."""
    try:
        overrides = OverridesParser.create().parse_overrides(words)
    except HydraException as error:
        raise InputError(f"cannot read '{getattr(error, 'override', '')}': {str(error).splitlines()[0]}.") from error
    jobs: list[list[str]] = [[]]
    for word, override in zip(words, overrides, strict=True):
        key = override.get_key_element()
        swept = (
            [f"{key}={each}" for each in override.sweep_string_iterator()] if override.is_discrete_sweep() else [word]
        )
        jobs = [[*job, choice] for job in jobs for choice in swept]
    return jobs


def _hydra_job(command: str, config_dir: Path | None, implied: list[str]) -> None:
    words = list(HydraConfig.get().overrides.task)[len(implied) :]
    try:
        run_job(command, words, config_dir)
    except RlxError as error:
        # Hydra goes on with the other jobs and raises only the first failure, so each is reported as it happens.
        logging.getLogger("rlx").error(f"job {' '.join(words)} failed: {error}")
        raise


def run_job(command: str, words: Sequence[str], config_dir: Path | None) -> None:
    started = job_start()
    _prepare_process()
    job = replace(make_job(command, words, config_dir), started=started)
    stage = import_module(f"rlx.stages.{command}")
    # Standard output is for the result alone, whatever a user's environment may print.
    with redirect_stdout(sys.stderr):
        result = stage.run(job)
    if job.options.json:
        print(json.dumps(result, indent=2), flush=True)
        return
    following = stage.next_command(job, result)
    print(*getattr(summaries, command)(result), *([f"Next: {following}"] if following else []), sep="\n", flush=True)


def _prepare_process() -> None:
    """Done for each job, since a launcher's workers do not pass through `main`."""
    logger = logging.getLogger("rlx")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for env.id=my_module:MyEnv-v0
