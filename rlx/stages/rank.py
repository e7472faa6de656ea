"""`rlx rank`: ask a person which of two episodes is better, and keep the answers as a preferences file."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import InputError
from rlx.data.preferences import keep_original
from rlx.envs.graphics import choose_graphics
from rlx.stages import candidates
from rlx.stages.inputs import BUILT_IN_POLICIES, demonstrations_for, demonstrations_path
from rlx.stages.interview import Interview
from rlx.stages.job import Job
from rlx.stages.measuring import Candidate, Measurer
from rlx.stages.problem import NOT_FOR_MCMC, Problem, find_posterior, open_bayesian_run, pose
from rlx.stages.reward_source import RewardSource
from rlx.stages.saved_run import PREFERENCES, SavedRun
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder, lock

log = logging.getLogger(__name__)


def run(job: Job) -> dict[str, Any]:
    choose_graphics()
    if job.algo and job.algo.name != "brex":
        raise InputError(
            f"rlx rank adds to a posterior over rankings, and algo={job.algo.name} has none. Use algo=brex."
        )
    typed = job.options.preferences
    job, saved = open_bayesian_run(job)
    if saved.algo != "brex":
        raise InputError(f"{saved.path} is a run of algo={saved.algo}, which takes no preferences. Use algo=brex.")
    path = Path(typed or saved.path / PREFERENCES)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise InputError(f"preferences={path} must be a CSV file. Give it the suffix .csv.")
    if path.is_file() and digest_path(path) == saved.inputs.get("preferences"):
        raise InputError(f"{saved.path} was trained on {path}, which must stay as it is. Name another preferences=.")
    with lock(path.with_name(f".{path.name}.lock"), path), tempfile.TemporaryDirectory() as scratch:
        source = RewardSource(saved)
        measurer = (
            None if "features" in saved.inputs and not job.options.policies else Measurer(job, saved.task, source)
        )
        policies = _policies(job, source, measurer)
        measured = candidates.Evaluation(job, saved, source, measurer, policies).measure()
        problem = _starting_problem(job, saved, path)
        demonstrations = candidates.demonstration_rows(saved, source)
        clip = cache(partial(_clip, Path(scratch), measurer, _footage(job, saved, policies) if measurer else []))
        clip(0)  # so that a missing renderer is reported before any question
        keep_original(path, problem.given_preferences())
        log.info(f"Starting from {problem.description}.")
        interview = Interview(problem, demonstrations + measured, path, clip, job.options.questions)
        _ask(job, interview)
    shown = {"policies": interview.rows, "delta": job.options.delta}
    return {
        "run": str(saved.path),
        "preferences": str(path) if path.exists() else None,
        "answers": interview.answers,
    } | shown


def next_command(job: Job, result: dict[str, Any]) -> str | None:
    without, extra = (*NOT_FOR_MCMC, "preferences"), [f"preferences={result['preferences']}"]
    owner = [f"run={result['run']}"] if "preferences" in job.typed and "run" not in job.typed else []
    return result["preferences"] and job.as_command("mcmc", without, [*owner, *extra])


def _policies(job: Job, source: RewardSource, measurer: Measurer | None) -> list[Candidate]:
    names = BUILT_IN_POLICIES if job.options.policies is None else dict.fromkeys(job.options.policies)
    policies = [measurer.candidate(name) for name in names] if measurer else []
    if job.options.policy_features:
        policies += candidates.given_features(Path(job.options.policy_features), source.run)
    if taken := set(source.run.demonstrations.names) & {policy.name for policy in policies}:
        raise InputError(f"{min(taken)} is the name of both a demonstration and a policy. Rename the policy.")
    return policies


def _starting_problem(job: Job, saved: SavedRun, path: Path) -> Problem:
    """The preferences in the file; for a new file, those of the run's posterior, so that none is dropped."""
    plain = job.with_values({"preferences": None})
    plain = replace(plain, words=tuple(word for word in job.words if not word.startswith("preferences=")))
    start = path if path.exists() else None
    if job.options.posterior or (start is None and saved.posterior_files()):
        posterior = find_posterior(plain, saved)
        saved.posterior(posterior)
        sampled = (StageFolder(posterior.parent).manifest() or {"settings": {}})["settings"]
        job = job.with_values(
            {key: value for key, value in sampled.items() if key[:5] == "algo." and key not in job.typed}
        )
        if start is None and posterior.with_name(PREFERENCES).exists():
            start = posterior.with_name(PREFERENCES)
        return pose(job, saved, start)
    # A table of features may be in no order at all, so with no posterior yet, none is assumed.
    return pose(job, saved, start, assume_order=False)


def _footage(job: Job, saved: SavedRun, policies: list[Candidate]) -> list[Callable[[], Any] | None]:
    from rlx.report.clips import Footage

    file = demonstrations_path(job, saved.task)
    if file and digest_path(file) != saved.inputs["demos"]:
        raise InputError(f"{file} has changed since {saved.path} was made from it. Give the original with demos=.")
    # A model's own demonstrations are made again from the seed that the run was trained with.
    episodes = demonstrations_for(job.with_values({"seed": saved.settings["seed"]}), saved.task).episodes
    recorded = [lambda row=row: Footage(episodes.select(np.array([row]))) for row in range(len(episodes))]
    return [*recorded, *(policy.footage for policy in policies)]


def _clip(folder: Path, measurer: Measurer | None, footage: list[Any], index: int) -> Path | None:
    """Without the learned reward, which would sway the answer."""
    from rlx.report.clips import write_clip

    if measurer is None or footage[index] is None:
        return None
    write_clip(folder / f"{index}.mp4", measurer.task, footage[index]())
    return folder / f"{index}.mp4"


def _ask(job: Job, interview: Interview) -> None:
    from rlx.labeling import browser, terminal

    try:
        if job.options.terminal:
            terminal.ask(interview)
        else:
            browser.ask(interview, job.options.port)
    except KeyboardInterrupt:
        log.info("")  # every answer is saved already, so this is an ordinary way to stop
