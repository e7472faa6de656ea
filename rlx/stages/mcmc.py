"""`rlx mcmc`: sample the reward posterior from a run's feature cache."""

from contextlib import suppress
from typing import Any

from rlx.config.job import Job
from rlx.core.errors import InputError
from rlx.core.protocols import Metrics
from rlx.data.preferences import write_preferences
from rlx.inference.posterior import Posterior
from rlx.inference.settings import Mcmc
from rlx.stages.loop import Session, open_session
from rlx.stages.posteriors import posterior_folder, sampling_inputs, sampling_settings
from rlx.stages.runs import added_preferences, find_run
from rlx.stages.train import open_trained
from rlx.store.runs import POSTERIOR, PREFERENCES


def run(job: Job) -> dict[str, Any]:
    job, folder = find_run(job)
    if not job.method.has_posterior:
        raise job.method.no_posterior()
    saved = open_trained(job, folder)
    problem = job.method.problem(saved, added_preferences(job, saved))
    job.method.check_evidence(saved, problem)
    folder = posterior_folder(job, saved, problem)
    paths = {"run": str(saved.path), "posterior": str(folder.path / POSTERIOR)}
    result = folder.manifest() and folder.result()
    if result and not (result["out_of_time"] and result["seconds"] < job.mcmc.max_seconds):
        with suppress(InputError):  # a damaged file is sampled again
            Posterior.load(folder.path / POSTERIOR)
            return result | paths
    sampler = job.method.sampler(saved, problem, job.mcmc, job.options.seed)
    manifest = {"settings": sampling_settings(job), "inputs": sampling_inputs(saved, problem)}
    with folder.locked(), open_session(job, folder, "mcmc", manifest, saved.path) as session:
        result = _sample(session, sampler, job.mcmc)
        if given := problem.given_preferences():
            write_preferences(folder.path / PREFERENCES, given)
        posterior = job.method.posterior(saved, problem, sampler, result["converged"])
        posterior.save(folder.path / POSTERIOR)
        chains, draws = posterior.weights.shape[:2]
        result |= {"evidence": problem.description, "chains": chains, "draws": draws, "seconds": session.seconds}
        session.finish(paths | result)
        if sampler.done:
            folder.checkpoint.unlink()
            folder.checkpoint.parent.rmdir()
        return paths | result


def next_command(job: Job, result: dict[str, Any]) -> str | None:
    return job.as_command("evaluate") if result["converged"] else None


def _sample(session: Session, sampler: Any, settings: Mcmc) -> dict[str, Any]:
    def fraction() -> float:
        return 1 if sampler.done or session.seconds >= settings.max_seconds else min(sampler.progress, 0.99)

    def on_round(metrics: Metrics) -> None:
        if set(metrics) != {"mcmc/acceptance"} or sampler.step % 20 == 0:
            session.log(sampler.step, metrics)

    session.resume(sampler)
    session.drive(sampler, fraction, on_round)
    found = sampler.diagnose()
    converged = sampler.done and found.meets(settings.ess, settings.rhat)
    result = {**vars(found), "converged": converged, "out_of_time": not sampler.done}
    if not converged:
        target = f"A bound needs an ESS of {settings.ess:,} and R-hat under {settings.rhat}."
        more = f"The {settings.max_seconds:g} s allowed ran out: repeat with a larger mcmc.max_seconds to go on."
        result["advice"] = f"{target} {'Use mcmc.sampler=hmc, or a longer walk.' if sampler.done else more}"
    return result
