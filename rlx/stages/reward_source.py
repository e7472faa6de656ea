"""`reward=RUN`: the run whose learned reward a policy optimises, or is judged by."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rlx.core.errors import InputError
from rlx.core.protocols import Reward
from rlx.stages.finding import find_run, make_job
from rlx.stages.job import Job
from rlx.stages.saved_run import DISCRIMINATOR, SavedRun, posterior_file
from rlx.stages.words import for_hydra
from rlx.store.files import digest_path

if TYPE_CHECKING:
    from rlx.envs.task import Task
    from rlx.inference.posterior import Posterior


@dataclass(frozen=True)
class RewardSource:
    run: SavedRun
    estimate: str = "mean"
    posterior_path: Path | None = None

    @cached_property
    def posterior(self) -> Posterior | None:
        return self.run.posterior(self.posterior_path) if self.posterior_path else None

    @cached_property
    def digests(self) -> dict[str, str]:
        self.posterior  # noqa: B018 (loading it gives the clearer error for a file that is missing or stale)
        learned = self.run.file(DISCRIMINATOR) if self.run.algo == "airl" else self.run.cache.path
        files = {"reward": learned, "posterior": self.posterior_path}
        return {key: digest_path(path) for key, path in files.items() if path}

    @property
    def reads_actions(self) -> bool:
        return self.run.algo == "airl" and not self.run.settings["algo.state_only"]

    def reward(self, task: Task) -> Reward:
        return self.run.reward(self.estimate, self.posterior, task.mdp)

    def check_fits(self, task: Task) -> None:
        """The dynamics may differ from those that the reward was learned in, and nothing else."""
        from rlx.envs.spaces import in_words

        own, cure = self.run.task, "A reward carries over to other dynamics, but not to other observations or actions."
        for kind in ("observation", "action"):
            had, has = (in_words(getattr(each, f"{kind}_space")) for each in (own, task))
            if had != has:
                raise InputError(f"{self.run.path} reads {had} per {kind}, but {task.name} has {has}. {cure}")
        features = [each.mdp and each.mdp.features.shape[1] for each in (own, task)]
        if (own.body and task.body and own.body != task.body) or features[0] != features[1]:
            raise InputError(f"{self.run.path} was learned on a {own.name} that observes other things. {cure}")


def open_reward(job: Job, posterior_digest: str | None = None) -> RewardSource:
    """`posterior_digest` is that of the posterior that the job's run was trained on, which it keeps by default."""
    options, path = job.options, Path(job.options.reward)
    if not (path / "manifest.json").exists() and (path / f"seed_{options.seed}").is_dir():
        path /= f"seed_{options.seed}"
    if not (path / "manifest.json").is_file():
        raise InputError(f"reward={path} is not a run folder. Give one that `rlx train` printed.")
    run = SavedRun(path, job.threads, options.device)
    run.require_reward()
    run.verify()
    if run.bayesian:
        return RewardSource(run, options.reward_estimate, _posterior_path(job, run, posterior_digest))
    if options.posterior or options.preferences or options.reward_estimate != "mean":
        raise InputError(
            f"{path} is a run of algo={run.algo}, which has no posterior. "
            "Leave out posterior=, preferences= and reward_estimate=."
        )
    return RewardSource(run)


def _posterior_path(job: Job, run: SavedRun, digest: str | None) -> Path:
    from rlx.stages.problem import find_posterior

    if digest and not job.typed & {"posterior", "preferences"}:
        for path in run.posterior_files():
            if digest_path(path) == digest:
                return path
    if job.options.posterior and ("posterior" in job.typed or "preferences" not in job.typed):
        return posterior_file(Path(job.options.posterior))
    words = [f"run={run.path}", *([f"preferences={job.options.preferences}"] if job.options.preferences else [])]
    sampling, _ = find_run(make_job("mcmc", [for_hydra(word, sweep=False) for word in words], job.config_dir))
    return find_posterior(sampling, run)
