"""`rlx evaluate`: score policies by their true return, and by their return under the posterior with a lower bound."""

import logging
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.config import identity
from rlx.config.job import Job
from rlx.config.overrides import for_shell
from rlx.core.errors import InputError
from rlx.envs.graphics import choose_graphics
from rlx.envs.settings import make_task
from rlx.evaluation.candidates import Candidate, given_features, measure_all
from rlx.methods.base.method import method_of
from rlx.methods.base.rewards import SavedReward, summary_rows
from rlx.methods.base.run import Run
from rlx.rl.policies import BUILT_IN_POLICIES
from rlx.stages.loop import Session, open_session
from rlx.stages.posteriors import find_posterior, open_reward
from rlx.stages.runs import find_run, refuse_idle
from rlx.stages.train import open_trained
from rlx.store.feature_cache import FeatureCache, Measured
from rlx.store.files import atomic_write, digest_values
from rlx.store.folders import StageFolder
from rlx.store.runs import superseded

if TYPE_CHECKING:
    from rlx.evaluation.measuring import Measurer

REPORTED = (
    "return_mean",
    "learned_return",
    "length_mean",
    "episodes",
    "episodes_cut",
    "policy_loss",
    "policy_loss_bound",
)
BOUNDS = (
    "name",
    "mean",
    "lower_bound",
    "bound_error",
    "prob_beats_best_demo",
    "policy_loss_bound",
    "suspect",
    "reason",
)
log = logging.getLogger(__name__)


def run(job: Job) -> dict[str, Any]:
    if job.options.video:
        choose_graphics()
    job, saved = _open(job)
    options, reward = job.options, _reward(job, saved) if saved else None
    posterior = reward.posterior_path if reward else None
    saved = reward.run if reward and job.method.has_reward else saved
    if (options.policy_features or options.posterior) and not posterior:
        raise InputError("policy_features= and posterior= need a run with a posterior. Name one with run=.")
    measurer = make_measurer(job, saved, reward)
    candidates = _candidates(job, saved, reward, measurer)
    home = saved.path if saved else identity.OUTPUTS / job.values["env"] / "policies"
    # Rollouts of one policy in two differently configured environments must not share a cache entry.
    env = {} if saved else job.config["env"] | identity.input_digests({"env.file": job.values.get("env.file")})
    measured = measure_all(candidates, saved.cache if saved else FeatureCache(home / digest_values(env)[:8]), reward)
    rows = [{"name": each.name} | {k: v for k in REPORTED if (v := getattr(each, k)) is not None} for each in measured]
    seen = [rows, [each.key for each in candidates], [each.label for each in measured], options.seed]
    inputs = {"reward": reward and reward.digests, "policies": digest_values(seen)}
    manifest = {"settings": {"delta": options.delta, "video": options.video} | env, "inputs": inputs}
    name = "given" if options.policies or options.policy_features else "default"
    folder = StageFolder(home / "evaluate" / f"{name}-{digest_values(manifest)[:8]}")
    current: dict[str, Any] = {"run": str(home)}
    if reward and posterior:
        current |= {"posterior": str(posterior), "superseded": superseded(reward.run.path, posterior.parent.name)}
    if not (result := folder.manifest() and folder.result()):
        with folder.locked(), open_session(job, folder, "evaluate", manifest, home) as session:
            result = (
                current | {"policies": rows} | (_judge(job, rows, measured, reward) if reward and posterior else {})
            )
            result |= _look(folder.path, home, measurer, candidates, measured, options.video) if measurer else {}
            _track(session, result)
            session.finish(result)
    # The folder may have moved since the result was written.
    if "plot" in result:
        current["plot"] = str(folder.path / Path(result["plot"]).name)
    if options.video:
        current["videos"] = {
            name: str(folder.path / Path(path).name) for name, path in result.get("videos", {}).items()
        }
    return result | current


def _open(job: Job) -> tuple[Job, Run | None]:
    """The run, unless the given policies need only an environment."""
    if job.method or job.options.run or not job.options.policies:
        job, folder = find_run(job)
        if job.method.has_posterior or job.options.run or folder.manifest() or not job.options.policies:
            return job, open_trained(job, folder)
    else:
        refuse_idle(job, ["env", "endings"], [], "policies that no run judges")
    identity.require(job, "env")
    return job, None


def _reward(job: Job, saved: Run) -> SavedReward | None:
    """The run's own reward, or the one that it optimised."""
    if job.method.has_reward:
        posterior = find_posterior(job, saved) if job.method.has_posterior else None
        return method_of(saved).reward(saved, "mean", posterior)
    if not job.options.reward or job.options.constant_reward:
        return None
    if not Path(job.options.reward).exists() and "reward" not in job.typed:
        log.info(f"{job.options.reward} is not here, so only true returns are given. If it has moved, give reward=.")
        return None
    reward = open_reward(job, saved.inputs.get("posterior"))
    if reward.digests["reward"] != saved.inputs["reward"]:
        raise InputError(
            f"{reward.run.path} does not hold the reward that {saved.path} optimised. Give it with reward=."
        )
    return reward


def make_measurer(job: Job, saved: Run | None, reward: SavedReward | None) -> Measurer | None:
    """None where there is no environment, only feature sums."""
    if saved and saved.env is None and not job.options.policies:
        return None
    from rlx.evaluation.exact import measurer_for

    options, task = job.options, saved.task if saved else make_task(job.env, job.compute.threads)  # type: ignore[arg-type]
    if saved and saved.inputs.get("env", task.source) != task.source:
        log.warning(f"The environment's code has changed since {saved.path} was made. Policies act in the new one.")
    return measurer_for(task, reward, job.compute, options.seed, options.delta, options.episodes, options)


def _candidates(job: Job, saved: Run | None, reward: SavedReward | None, measurer: Measurer | None) -> list[Candidate]:
    options = job.options
    if saved is None or options.policies is not None or options.policy_features:
        given = [measurer.candidate(name) for name in options.policies or []] if measurer else []
        given += given_features(Path(options.policy_features), reward) if options.policy_features and reward else []
        if not given:
            raise InputError("policies is empty. Name at least one, such as 'policies=[random]'.")
        return given
    demonstrations = [*map(Candidate.known, reward.demonstration_rows() if reward else summary_rows(saved))]
    if measurer is None or not measurer.task.simulated:
        return demonstrations
    if job.method.has_policy:
        # Several policies may optimise one reward, and preferences must tell them apart.
        own = [measurer.candidate(str(saved.path) if options.reward else saved.result["algo"], saved.policy_file())]
    else:
        own = [*map(measurer.candidate, measurer.planned_names())]
    return [*own, *demonstrations, *map(measurer.candidate, BUILT_IN_POLICIES)]


def _judge(job: Job, rows: list[dict[str, Any]], measured: list[Measured], reward: SavedReward) -> dict[str, Any]:
    """Add the verdicts to `rows`, and say what to do next."""
    for row, each in zip(rows, measured, strict=True):
        row |= reward.judge(each, job.options.delta)
    advice, converged = None, reward.posterior is not None and reward.posterior.converged
    if not converged:
        advice = "The posterior has NOT CONVERGED, so it gives no bound. `rlx mcmc` says what to do."
    elif any(row["suspect"] for row in rows):
        again = job.as_command("mcmc", ("policies", "policy_features", "posterior", "preferences", "video"))
        again = f"rlx mcmc {for_shell([f'run={reward.run.path}'])}" if job.options.reward else again
        name = next(reward.name_for(each) for row, each in zip(rows, measured, strict=True) if row["suspect"])
        rank = f", rank it by name ({name}) in a CSV with columns better,worse, and run: {again} preferences=FILE"
        demonstrate = " before you trust it, or demonstrate the states that it visits."
        advice = f"Watch a suspect policy{rank if reward.ranked else demonstrate}"
    return {"delta": job.options.delta, "converged": converged, "advice": advice}


def _look(
    folder: Path, run: Path, measurer: Measurer, candidates: list[Candidate], measured: list[Measured], video: bool
) -> dict[str, Any]:
    """What needs an environment: the comparison with its true reward, a plot, and clips."""
    from rlx.evaluation.truth import compare_with_truth

    result = compare_with_truth(measurer, run, measured) if measurer.reward else {}
    if measurer.reward and (kind := measurer.task.reward_plot):
        import_module(f"rlx.report.{kind}").draw(plot := folder / f"{kind}.png", measurer)
        result |= {"plot": str(plot)} if plot.exists() else {}
    if video:
        from rlx.report.clips import write_clips

        result["videos"] = write_clips(folder, measurer.task, candidates, measurer.reward)
    return result


def _track(session: Session, result: dict[str, Any]) -> None:
    """Clips stay here, since they may show demonstrations."""
    images = [Path(result["plot"])] if "plot" in result else []
    if "posterior" in result and session.tracker.process:
        from rlx.report import panels, plots

        images.append(session.folder.path / "bounds.png")
        with atomic_write(images[-1]) as file:
            file.write(plots.render(panels.bounds(Path(result["run"]), Path(result["posterior"]), result), "png"))
        shared = {key: result[key] for key in ("delta", "converged", "superseded")}
        rows = [{key: row[key] for key in BOUNDS if key in row} | shared for row in result["policies"]]
        session.tracker.send("table", {"name": "bounds_table", "rows": rows})
    for path in images:
        session.tracker.send("image", {"name": path.stem, "path": str(path.resolve())})
    session.tracker.send("table", {"name": "policies", "rows": result["policies"]})
