"""Finding the posterior that a job means, and the reward that `reward=` names."""

from pathlib import Path
from typing import Any

from rlx.config import identity
from rlx.config.job import Job, make_job
from rlx.config.overrides import for_hydra
from rlx.core.errors import InputError
from rlx.inference.problem import Problem
from rlx.methods.base.method import method_of
from rlx.methods.base.rewards import EnsembleReward, SavedReward
from rlx.methods.base.run import Run, posterior_file
from rlx.stages.runs import JUDGING_KEYS, added_preferences, find_run
from rlx.store.files import digest_path, digest_values
from rlx.store.folders import StageFolder
from rlx.store.runs import POSTERIOR, posterior_files


def sampling_settings(job: Job) -> dict[str, Any]:
    """The keys that decide the draws from a given run. The time budget only decides whether they finish."""
    ignored = {*identity.training_settings(job), "mcmc.max_seconds", *job.mcmc.idle_keys()}
    keys = [key for key in job.values if key.startswith(("algo.", "mcmc.")) and key not in ignored]
    return {key: job.values[key] for key in (*keys, "seed")}


def sampling_inputs(run: Run, problem: Problem) -> dict[str, Any]:
    return {"features": run.cache.digest(), "evidence": problem.digest}


def posterior_folder(job: Job, run: Run, problem: Problem) -> StageFolder:
    """Its name ends with a digest of all that decides the draws, and begins with what was typed."""
    settings = sampling_settings(job)
    digest = digest_values([settings, sampling_inputs(run, problem)])[:8]
    typed = {key: value for key, value in settings.items() if key in job.typed and key != "seed"}
    if "preferences" in job.typed and job.options.preferences:
        typed["file"] = Path(job.options.preferences).stem
    name, parent = identity.label(typed).replace("file=", "preferences="), run.path / "mcmc"
    return StageFolder(next(iter(sorted(parent.glob(f"*-{digest}"))), parent / f"{name}-{digest}"))


def find_posterior(job: Job, run: Run) -> Path:
    """The one named, or the one that the same overrides would make, or else the run's only one."""
    if job.options.posterior:
        return posterior_file(job.options.posterior)
    found, typed = posterior_files(run.path), job.typed & {*sampling_settings(job), "preferences"} - {"seed"}
    if len(found) == 1 and not typed:
        return found[0]
    run = job.method.view(run)
    if found and run.cache.digest():
        folder = posterior_folder(job, run, job.method.problem(run, added_preferences(job, run)))
        if folder.result():
            return folder.path / POSTERIOR
    if typed or not found:
        command = job.as_command("mcmc", without=JUDGING_KEYS)
        raise InputError(f"{run.path} has no posterior for these settings yet. Sample it with: {command}")
    return run.only_posterior()


def open_reward(job: Job, posterior_digest: str | None = None) -> SavedReward:
    """`posterior_digest` is that of the posterior that the job's run was trained on, which it keeps by default."""
    options, path = job.options, Path(job.options.reward)
    if not (path / "manifest.json").exists() and (path / f"seed_{options.seed}").is_dir():
        path /= f"seed_{options.seed}"
    if not (path / "manifest.json").is_file():
        raise InputError(f"reward={path} is not a run folder. Give one that `rlx train` printed.")
    run = Run(path, job.compute)
    method = method_of(run)
    for name in method.files(run):
        run.state(name)
    if method.has_posterior:
        return method.reward(run, options.reward_estimate, _posterior_of_reward(job, run, posterior_digest))
    reward = method.reward(run)
    chosen = options.reward_estimate if "reward_estimate" in job.typed else "mean"
    if (
        options.posterior
        or options.preferences
        or chosen not in ("mean", *["cvar"] * isinstance(reward, EnsembleReward))
    ):
        raise InputError(
            f"{path} is a run of algo={method.settings.name}, which has no posterior. "
            "Leave out posterior=, preferences= and reward_estimate=."
        )
    return reward


def _posterior_of_reward(job: Job, run: Run, digest: str | None) -> Path:
    if digest and not job.typed & {"posterior", "preferences"}:
        for path in posterior_files(run.path):
            if digest_path(path) == digest:
                return path
    if job.options.posterior and ("posterior" in job.typed or "preferences" not in job.typed):
        return posterior_file(job.options.posterior)
    keys = [f"run={run.path}", *([f"preferences={job.options.preferences}"] if job.options.preferences else [])]
    return find_posterior(find_run(make_job("mcmc", [*map(for_hydra, keys)], job.config_dir))[0], run)
