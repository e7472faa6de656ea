"""`rlx mcmc`: sample the reward posterior from a run's feature cache."""

from contextlib import suppress
from typing import Any

import numpy as np

from rlx.core.errors import InputError
from rlx.core.protocols import Metrics
from rlx.data.preferences import write_preferences
from rlx.inference.diagnostics import diagnose
from rlx.inference.hmc import HmcSampler
from rlx.inference.posterior import Posterior, find_map
from rlx.inference.walks import WalkSampler
from rlx.stages.job import Job
from rlx.stages.problem import Problem, open_bayesian_run, typed_problem
from rlx.stages.saved_run import POSTERIOR, PREFERENCES
from rlx.stages.session import Session, open_session


def run(job: Job) -> dict[str, Any]:
    job, saved = open_bayesian_run(job)
    problem = typed_problem(job, saved)
    folder = problem.folder()
    paths = {"run": str(saved.path), "posterior": str(folder.path / POSTERIOR)}
    folder.manifest()
    result = folder.result()
    if result and not (result["out_of_time"] and result["seconds"] < job.mcmc.max_seconds):
        with suppress(InputError):  # a damaged file is sampled again
            Posterior.load(folder.path / POSTERIOR)
            return result | paths
    model = problem.model(collapse=job.mcmc.sampler == "hmc")
    with folder.locked(), open_session(job, folder, "mcmc", problem.settings, problem.inputs, saved.path) as session:
        given = model, job.mcmc, job.options.seed
        sampler = HmcSampler(*given, job.threads) if job.mcmc.sampler == "hmc" else WalkSampler(*given)
        result = session.finish(paths | _sample(session, problem, sampler))
        if sampler.done:
            folder.checkpoint.unlink()
            folder.checkpoint.parent.rmdir()
        return result


def next_command(job: Job, result: dict[str, Any]) -> str | None:
    return job.as_command("evaluate") if result["converged"] else None


def _sample(session: Session, problem: Problem, sampler: HmcSampler | WalkSampler) -> dict[str, Any]:
    settings = session.job.mcmc
    session.resume(sampler)

    def fraction() -> float:
        return 1 if sampler.done or session.seconds >= settings.max_seconds else min(sampler.progress, 0.99)

    def on_round(metrics: Metrics) -> None:
        if set(metrics) != {"mcmc/acceptance"} or sampler.step % 20 == 0:
            session.log(sampler.step, metrics)

    session.drive(sampler, fraction, on_round)
    weights = sampler.weights()
    found = (
        sampler.diagnostics
        if isinstance(sampler, HmcSampler) and sampler.done
        else diagnose(weights, session.job.threads)
    )
    converged = sampler.done and found.meets(settings.ess, settings.rhat)
    mean = weights.mean(axis=(0, 1), dtype=np.float64)
    if given := problem.given_preferences():
        write_preferences(session.folder.path / PREFERENCES, given)
    Posterior(
        *(weights, mean, find_map(sampler.model, sampler.draws), converged),
        evidence=problem.evidence(mean),
        per_state=getattr(session.job.algo, "per_state", False),
        features_digest=problem.inputs["features"],
    ).save(session.folder.path / POSTERIOR)
    result = {**vars(found), "converged": converged, "out_of_time": not sampler.done, "evidence": problem.description}
    if not converged:
        target = f"A bound needs an ESS of {settings.ess:,} and R-hat under {settings.rhat}."
        more = f"The {settings.max_seconds:g} s allowed ran out: repeat with a larger mcmc.max_seconds to go on."
        result["advice"] = f"{target} {'Use mcmc.sampler=hmc, or a longer walk.' if sampler.done else more}"
    return result | {"chains": weights.shape[0], "draws": weights.shape[1], "seconds": session.seconds}
