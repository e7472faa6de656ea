"""`rlx rank`: ask a person which of two episodes is better, and keep the answers as a preferences file."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from rlx.config.job import Job
from rlx.core.errors import InputError
from rlx.data.record import Footage
from rlx.envs.graphics import choose_graphics
from rlx.evaluation.candidates import Candidate, given_features, measure_all
from rlx.labeling import browser, terminal
from rlx.labeling.interview import Interview
from rlx.labeling.sheet import Sheet
from rlx.methods.base.run import Run
from rlx.report.clips import Look, frames
from rlx.rl.policies import BUILT_IN_POLICIES
from rlx.stages.evaluate import make_measurer
from rlx.stages.posteriors import find_posterior
from rlx.stages.runs import JUDGING_KEYS, added_preferences, find_run
from rlx.stages.train import open_trained
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder, lock
from rlx.store.runs import PREFERENCES, posterior_files

log = logging.getLogger(__name__)


def run(job: Job) -> dict[str, Any]:
    choose_graphics()
    typed, (job, folder) = job.options.preferences, find_run(job)
    job.method.require_comparisons()
    options = job.options
    path = Path(typed or folder.path / PREFERENCES)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise InputError(f"preferences={path} must be a CSV file. Give it the suffix .csv.")
    saved = open_trained(job, folder, ranked_later=True)
    if typed and not added_preferences(job, saved):
        raise InputError(f"{saved.path} was trained on {path}, which must stay as it is. Name another preferences=.")
    with lock(path.with_name(f".{path.name}.lock"), path):
        job, start = _starting_point(job, saved, path)
        saved = job.method.view(saved)
        reward = job.method.reward(saved)
        measurer = make_measurer(job, saved, reward)
        usual = BUILT_IN_POLICIES if saved.demonstrations.ranking else ()
        names = usual if options.policies is None else dict.fromkeys(options.policies)
        policies = [measurer.candidate(name) for name in names] if measurer else []
        policies += given_features(Path(options.policy_features), reward) if options.policy_features else []
        if taken := set(saved.demonstrations.names) & {policy.name for policy in policies}:
            raise InputError(f"{min(taken)} is the name of both a demonstration and a policy. Rename the policy.")
        items = reward.demonstration_rows() + measure_all(policies, saved.cache, reward)
        sheet, task = Sheet(path, start, partial(job.method.problem, saved)), saved.task if measurer else None
        log.info(f"Starting from {sheet.problem().description}.")
        footage = _footage(job, saved, policies) if task else [None] * len(items)
        asking = (job.mcmc, options.seed, options.delta, options.questions)
        with (
            Interview(job.method, saved, sheet, items, footage, *asking) as interview,
            suppress(KeyboardInterrupt),  # every answer is saved already, so this is an ordinary way to stop
            nullcontext() if options.terminal else browser.serving(interview, task, options.port),
        ):
            terminal.ask(interview, task) if options.terminal else interview.wait()
            interview.conclude()
    end = interview.progress()
    if end.bounds_note:
        log.info(end.bounds_note)
    result = {"run": str(saved.path), "preferences": str(path) if path.exists() else None, "answers": end.answered}
    return result | {"policies": end.bounds, "delta": options.delta}


def next_command(job: Job, result: dict[str, Any]) -> str | None:
    without, extra = (*JUDGING_KEYS, "preferences"), [f"preferences={result['preferences']}"]
    owner = [f"run={result['run']}"] if "preferences" in job.typed and "run" not in job.typed else []
    return result["preferences"] and job.as_command("mcmc", without, [*owner, *extra])


def _starting_point(job: Job, saved: Run, path: Path) -> tuple[Job, Path | None]:
    """The preferences in the file; for a new file, those of the run's posterior, so that none is dropped."""
    start = path if path.exists() else None
    if job.options.posterior or (start is None and posterior_files(saved.path)):
        posterior = find_posterior(job.without("preferences"), saved)
        saved.posterior(posterior)
        sampled = (StageFolder(posterior.parent).manifest() or {"settings": {}})["settings"]
        job = job.with_values(
            {key: value for key, value in sampled.items() if key[:5] == "algo." and key not in job.typed}
        )
        if start is None and posterior.with_name(PREFERENCES).exists():
            start = posterior.with_name(PREFERENCES)
    return job, start


def _footage(job: Job, saved: Run, policies: list[Candidate]) -> Sequence[Footage | None]:
    sources, skill = job.with_values({"endings": saved.settings.get("endings")}).options, job.method.skill
    file = sources.demonstrations_file(saved.task, skill, saved.inputs.get("demos"))
    if file and digest_path(file) != saved.inputs["demos"]:
        raise InputError(f"{file} has changed since {saved.path} was made from it. Give the original with demos=.")
    # A model's own demonstrations are made again from the seed that the run was trained with.
    episodes = sources.load(file, saved.task, skill, saved.settings["seed"], job.compute.threads).episodes
    footage = [Footage(episodes.view(number)) for number in range(len(episodes))]
    filmed = [policy.footage() if policy.footage else None for policy in policies]
    for each in (footage[0], *filter(None, filmed[:1])):  # so that a missing renderer is reported before any question
        next(frames(saved.task, each, Look.of(saved.task, [each])))
    return [*footage, *filmed]
