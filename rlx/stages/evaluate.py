"""`rlx evaluate`: score policies by their true return, and by their return under the posterior with a lower bound."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.bayes.posterior import Posterior
from rlx.core.errors import InputError
from rlx.report.progress import progress
from rlx.stages import identity
from rlx.stages.finding import find_run, open_run
from rlx.stages.inputs import BUILT_IN_POLICIES
from rlx.stages.job import Job
from rlx.stages.measuring import PLANNED_POLICIES, Candidate, Measurer
from rlx.stages.saved_run import SavedRun
from rlx.stages.session import Session, open_session
from rlx.store.feature_cache import FeatureCache, Measured
from rlx.store.files import digest_path, digest_values
from rlx.store.folders import StageFolder

if TYPE_CHECKING:
    from rlx.envs.task import Task

PLOT = "grid.png"
REPORTED = ("return_mean", "length_mean", "episodes", "episodes_cut", "policy_loss")


def run(job: Job) -> dict[str, Any]:
    job, saved = _open(job)
    options, path, posterior = job.options, None, None
    if saved and saved.bayesian:
        from rlx.stages.problem import find_posterior

        path, posterior = find_posterior(job, saved)
    elif options.policy_features or options.posterior:
        raise InputError("policy_features= and posterior= need a run of algo=brex or algo=birl. Name one with run=.")
    measurer = Measurer(job, _task(job, saved), saved, posterior) if _plays(job, saved) else None
    candidates = _candidates(job, saved, measurer, posterior)
    if not candidates:
        raise InputError("policies is empty. Name at least one, such as 'policies=[random]'.")
    home = saved.path if saved else identity.OUTPUTS / job.values["env"] / "policies"
    settings = {"delta": options.delta} | ({} if saved else job.config["env"])
    inputs = {
        "posterior": path and digest_path(path),
        "policies": digest_values([(c.name, c.source) for c in candidates]),
    }
    name = "given" if options.policies or options.policy_features else "default"
    folder = StageFolder(home / "evaluate" / f"{name}-{digest_values([settings, inputs])[:8]}")
    paths = {"run": str(home)} | ({"posterior": str(path)} if path else {})
    if posterior and saved and saved.mdp and saved.mdp.grid_size:
        paths["plot"] = str(folder.path / PLOT)
    # Rollouts of one policy in two differently configured environments must not share a cache entry.
    cache = saved.cache if saved else FeatureCache(home / digest_values(job.config["env"])[:8])
    measured = _measure(candidates, cache)
    if saved and posterior:
        known = set(saved.demonstrations.names)
        cache.remember([each for each in measured if each.name not in known and not posterior.per_state])
    if folder.manifest() and (result := folder.result()):
        return result | paths
    with folder.locked(), open_session(job, folder, "evaluate", settings, inputs, home) as session:
        if posterior and saved and "plot" in paths:
            _draw(session, Measurer(job, saved.task, saved, posterior), posterior)
        result = paths | _judge(job, measured, posterior)
        session.tracker.send("table", result["policies"])
        return session.finish(result)


def next_command(job: Job, result: dict[str, Any]) -> None:
    """What to do next depends on the verdicts, so it is part of the result."""


def _open(job: Job) -> tuple[Job, SavedRun | None]:
    """The run, unless the given policies need only an environment."""
    if job.algo is None and not job.options.run:
        if not job.options.policies:
            identity.require(job, "algo")
        identity.require(job, "env")
        return job, None
    if job.algo and job.algo.name in ("brex", "birl"):
        from rlx.stages.problem import open_bayesian_run

        return open_bayesian_run(job)
    job, folder = find_run(job)
    if job.options.policies and not job.options.run and folder.manifest() is None:
        return job, None
    return job, open_run(job, folder)


def _plays(job: Job, saved: SavedRun | None) -> bool:
    return bool(job.options.policies) or not (job.options.policy_features or (saved and "features" in saved.inputs))


def _task(job: Job, saved: SavedRun | None) -> "Task":
    from rlx.envs.catalog import make_task

    return saved.task if saved else make_task(job.env, job.threads)


def _known(measured: Measured) -> Candidate:
    features = None if measured.features is None else measured.features.tobytes().hex()
    return Candidate(measured.name, [features, measured.return_mean], lambda: measured, slow=False)


def _candidates(
    job: Job, saved: SavedRun | None, measurer: Measurer | None, posterior: Posterior | None
) -> list[Candidate]:
    options = job.options
    if options.policies is not None or options.policy_features:
        played = [measurer.candidate(name) for name in options.policies or []] if measurer else []
        return played + (
            _given_features(Path(options.policy_features), saved, posterior) if options.policy_features else []
        )
    assert saved is not None
    demonstrations = [_known(each) for each in _demonstrations(saved, posterior)]
    if measurer is None:
        return demonstrations
    if saved.bayesian:
        own = [measurer.candidate(name) for name in PLANNED_POLICIES if measurer.exact]
    else:
        own = [measurer.candidate(saved.algo, saved.policy_file())]
    return own + demonstrations + [measurer.candidate(name) for name in BUILT_IN_POLICIES]


def _demonstrations(saved: SavedRun, posterior: Posterior | None) -> list[Measured]:
    """Ranked demonstrations get a row each, since they differ by design; others share one."""
    if posterior is None:
        means = (saved.result.get("demo_return"), saved.result.get("demo_length"))
        return [Measured("demonstrations", None, *means)] if means[1] else []
    from rlx.stages.problem import demonstrated_visits

    cached = saved.demonstrations
    sums = demonstrated_visits(saved) if posterior.per_state else cached.sums
    groups = {"demonstrations": slice(None)} if saved.algo == "birl" else {n: [i] for i, n in enumerate(cached.names)}

    def row(name: str, rows: Any) -> Measured:
        returned, length = (None if each is None else each[rows].mean() for each in (cached.returns, cached.lengths))
        return Measured(name, sums[rows].mean(axis=0), returned, length)

    return [row(name, rows) for name, rows in groups.items()]


def _given_features(path: Path, saved: SavedRun | None, posterior: Posterior | None) -> list[Candidate]:
    from rlx.bayes.feature_tables import read_matching_features

    assert saved is not None and posterior is not None
    table = read_matching_features(path, len(posterior.mean), saved.demonstrations.columns)
    names = table.names or [f"{path.stem}_{row}" for row in range(len(table.rows))]
    return [_known(Measured(name, row)) for name, row in zip(names, table.rows, strict=True)]


def _measure(candidates: list[Candidate], cache: FeatureCache) -> list[Measured]:
    measured = []
    with progress("evaluate") as show:
        for index, each in enumerate(candidates):
            show(index / len(candidates), each.name)
            measured.append(cache.measured(each.name, each.source, each.measure) if each.slow else each.measure())
    return measured


def _judge(job: Job, measured: list[Measured], posterior: Posterior | None) -> dict[str, Any]:
    rows = [
        {"name": each.name} | {key: value for key in REPORTED if (value := getattr(each, key)) is not None}
        for each in measured
    ]
    if posterior is None:
        return {"policies": rows}
    from rlx.bayes.bounds import judge

    for row, each in zip(rows, measured, strict=True):
        assert each.features is not None
        row |= vars(judge(posterior, each.features, each.length_mean, job.options.delta, each.like_for_like))
    advice = None
    if not posterior.converged:
        advice = "The posterior has NOT CONVERGED, so it gives no bound. `rlx mcmc` says what to do."
    elif any(row["suspect"] for row in rows):
        advice = "Watch a suspect policy play before you trust it, or demonstrate the states that it visits."
        if job.algo.name == "brex":
            again = job.as_command(
                "mcmc", ("policies", "policy_features", "posterior", "preferences"), ["preferences=FILE"]
            )
            advice = (
                f"Watch a suspect policy play, rank it by name in a CSV with columns better,worse, and run: {again}"
            )
    return {"policies": rows, "delta": job.options.delta, "converged": posterior.converged, "advice": advice}


def _draw(session: Session, measurer: Measurer, posterior: Posterior) -> None:
    from rlx.report.grid import draw_grid

    assert measurer.task.mdp is not None
    draws = posterior.weights.reshape(-1, len(posterior.mean))
    spread = np.std(measurer.state_rewards(draws[:: max(1, len(draws) // 1000)]), axis=0)
    path = session.folder.path / PLOT
    draw_grid(path, measurer.task.mdp, measurer.state_rewards(posterior.mean), spread, measurer.planned("mean"))
    session.tracker.send("image", {"name": "grid", "path": str(path.resolve())})
