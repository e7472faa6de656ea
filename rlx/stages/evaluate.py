"""`rlx evaluate`: score policies by their true return, and by their return under the posterior with a lower bound."""

import re
from pathlib import Path
from typing import Any

from rlx.envs.graphics import choose_graphics
from rlx.stages.candidates import Evaluation, prepare
from rlx.stages.job import Job
from rlx.stages.reward_checks import compare_with_truth, draw_reward
from rlx.stages.reward_source import RewardSource
from rlx.stages.session import Session, open_session
from rlx.stages.words import for_shell
from rlx.store.feature_cache import Measured
from rlx.store.files import atomic_write, digest_values
from rlx.store.folders import StageFolder

REPORTED = ("return_mean", "learned_return", "length_mean", "episodes", "episodes_cut", "policy_loss")


def run(job: Job) -> dict[str, Any]:
    if job.options.video:
        choose_graphics()
    evaluation = prepare(job)
    job, saved, source, measurer = evaluation.job, evaluation.saved, evaluation.source, evaluation.measurer
    options, path = job.options, source and source.posterior_path
    settings = {"delta": options.delta, "video": options.video} | ({} if saved else job.config["env"])
    policies = digest_values([(each.name, each.source) for each in evaluation.candidates])
    inputs = {"posterior": source and source.digests.get("posterior"), "policies": policies}
    name = "given" if options.policies or options.policy_features else "default"
    folder = StageFolder(evaluation.home / "evaluate" / f"{name}-{digest_values([settings, inputs])[:8]}")
    paths = {"run": str(evaluation.home)} | ({"posterior": str(path)} if path else {})
    measured = evaluation.measure()
    result = folder.manifest() and folder.result()
    if not result:
        with folder.locked(), open_session(job, folder, "evaluate", settings, inputs, evaluation.home) as session:
            result = paths | _judge(job, measured, source)
            if saved and source and measurer:
                result |= compare_with_truth(measurer, saved, measured)
                if plot := draw_reward(folder.path, measurer):
                    result["plot"] = str(plot)
            if options.video:
                result["videos"] = _film(evaluation, folder.path)
            _track(session, result)
            session.finish(result)
    # The folder may have moved since the result was written.
    moved: dict[str, Any] = {"plot": str(folder.path / Path(result["plot"]).name)} if "plot" in result else {}
    if options.video:
        moved["videos"] = {name: str(folder.path / Path(path).name) for name, path in result["videos"].items()}
    return result | paths | moved


def _film(evaluation: Evaluation, folder: Path) -> dict[str, str]:
    from rlx.report.clips import write_clip

    measurer, source, clips = evaluation.measurer, evaluation.source, {}
    for index, each in enumerate(evaluation.candidates):
        if measurer and each.footage:
            footage, path = each.footage(), folder / f"{index}_{re.sub(r'[^A-Za-z0-9]+', '_', each.name)[-60:]}.mp4"
            payable = source and not (source.reads_actions and footage.episode.actions is None)
            write_clip(path, measurer.task, footage, source.reward(measurer.task) if source and payable else None)
            clips[each.name] = str(path)
    return clips


def _track(session: Session, result: dict[str, Any]) -> None:
    """Clips stay here, since they may show demonstrations."""
    images = [Path(result["plot"])] if "plot" in result else []
    if "posterior" in result and session.tracker.process:
        from rlx.report import plots

        images.append(session.folder.path / "bounds.png")
        with atomic_write(images[-1]) as file:
            file.write(plots.as_png(plots.bounds(result["policies"], result["delta"])))
    for path in images:
        session.tracker.send("image", {"name": path.stem, "path": str(path.resolve())})
    session.tracker.send("table", result["policies"])


def next_command(job: Job, result: dict[str, Any]) -> None:
    """What to do next depends on the verdicts, so it is part of the result."""


def _judge(job: Job, measured: list[Measured], source: RewardSource | None) -> dict[str, Any]:
    rows = [
        {"name": each.name} | {key: value for key in REPORTED if (value := getattr(each, key)) is not None}
        for each in measured
    ]
    posterior = source.posterior if source else None
    if source is None or posterior is None:
        return {"policies": rows}
    from rlx.inference.bounds import judge

    for row, each in zip(rows, measured, strict=True):
        assert each.features is not None
        row |= vars(judge(posterior, each.features, each.length_mean, job.options.delta, each.like_for_like))
    advice = None
    if not posterior.converged:
        advice = "The posterior has NOT CONVERGED, so it gives no bound. `rlx mcmc` says what to do."
    elif any(row["suspect"] for row in rows):
        advice = "Watch a suspect policy play before you trust it, or demonstrate the states that it visits."
        if source.run.algo == "brex":
            again = job.as_command("mcmc", ("policies", "policy_features", "posterior", "preferences", "video"))
            again = f"rlx mcmc {for_shell([f'run={source.run.path}'])}" if job.options.reward else again
            advice = (
                "Watch a suspect policy play, rank it by name in a CSV with columns better,worse, "
                f"and run: {again} preferences=FILE"
            )
    return {"policies": rows, "delta": job.options.delta, "converged": posterior.converged, "advice": advice}
