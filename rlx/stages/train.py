"""`rlx train`: learn a policy, a reward or features."""

import logging
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from rlx.config import identity
from rlx.config.job import Job
from rlx.core.episodes import UNASKED
from rlx.core.errors import InputError, NewerFormatError
from rlx.core.protocols import Metrics
from rlx.envs.graphics import choose_graphics
from rlx.envs.settings import RecordedEnv
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.stages import runs
from rlx.stages.loop import Session, open_session
from rlx.stages.posteriors import open_reward
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder
from rlx.store.runs import MDP, POLICY, SPACES, snapshot_path
from rlx.store.sources import source_digest
from rlx.store.tensors import load_state, save_state

log = logging.getLogger(__name__)


def run(job: Job) -> dict[str, Any]:
    folder = StageFolder(identity.run_folder(job))
    # A run from another release goes on with its own settings, whatever the defaults have become.
    continued = not {"algo", "env"} <= job.typed or (folder.manifest() or {}).get("outdated", False)
    job = runs.with_implied(runs.adopt(job, folder) if continued else job, folder)
    runs.check(job)
    if job.method.asks_person:
        choose_graphics()
    note = runs.budget_note(job, folder)
    return _train(job, folder, continued) | ({"note": note} if note else {})


def next_command(job: Job, result: dict[str, Any]) -> str:
    following = "mcmc" if job.method and job.method.has_posterior else "evaluate"
    return job.as_command(following, without=[*runs.later_keys(job), "steps"])


def open_trained(job: Job, folder: StageFolder, ranked_later: bool = False) -> Run:
    """A later stage's run, as its settings see it. What is missing is made here, unless the user has yet to train."""
    runs.check(job)
    result, sampling = folder.manifest() and folder.result(), job.command != "evaluate"
    # `rlx train` refuses recordings that nothing ranks, and the default model's features need no ranking.
    unranked = ranked_later and job.options.demos and not (folder.manifest() or "steps" in job.typed)
    makeable = (unranked and not job.values.get("algo.beta")) or not job.method.needs_training(job.env, job.options)
    if _lacks(job, folder, result) if result else makeable:
        saved = (folder.manifest() or {}).get("settings", {})
        own = {"wandb.mode": "disabled", "preferences": saved.get("preferences")}
        own |= {key: saved[key] for key in runs.OWN_IN_LATER_STAGES & {*saved}} if result else {}
        later = ranked_later or bool(job.options.preferences)
        if sampling or not result:
            _train(job.without("preferences").with_values(own), folder, True, later, on_demand=True)
    return job.method.view(runs.open_run(job, folder))


def _setup(job: Job, folder: StageFolder, **more: Any) -> Setup:
    method, options = job.method, job.options
    sources = options if method.reads_endings else replace(options, endings=options.endings or UNASKED)
    return Setup(
        folder.path,
        job.env,
        sources,
        method.skill,
        job.rl,
        job.pretrain,
        options.seed,
        job.compute,
        options.delta,
        options.steps,
        **more,
    )


def _lacks(job: Job, folder: StageFolder, result: dict[str, Any]) -> bool:
    return job.method.lacks(result, _setup(job, folder, on_demand=True, earlier=result))


def _train(
    job: Job, folder: StageFolder, continued: bool, ranked_later: bool = False, on_demand: bool = False
) -> dict[str, Any]:
    folder.check_usable()
    method, own, before = job.method, identity.training_settings(job), (folder.manifest() or {}).get("inputs", {})
    inputs, used = identity.input_digests(own), identity.plugins_used(job)
    learned = "reward" in own and job.options.reward and not job.options.constant_reward
    reward = open_reward(job, before.get("posterior")) if learned else None
    asked = {"ranked_later": ranked_later, "on_demand": on_demand, "budgeted": "steps" in job.typed}
    setup = _setup(job, folder, reward=reward, bundled_digest=before.get("demos") if continued else None, **asked)
    code = {"env": setup.task.source if "env" in own else None, "plugins": source_digest(used)}
    inputs |= {key: digest for key, digest in code.items() if digest} | (reward.digests if reward else {})
    if "demos" in own and not job.options.demos and setup.demonstrations_file:
        inputs["demos"] = digest_path(setup.demonstrations_file)
    identity.check_same(folder, own, inputs, job.typed)
    setup.earlier = _finished(job, folder)
    if setup.earlier and not method.lacks(setup.earlier, setup):
        return setup.earlier
    setup.derived = (folder.manifest() or {}).get("derived", {})
    method.check_inputs(setup)
    setup.start  # noqa: B018 (loading it checks it)
    job.compute.check()
    with folder.locked():
        identity.check_same(folder, own, inputs, job.typed)  # another process may have got here first
        if (result := _finished(job, folder)) and result != setup.earlier:
            return result
        steps = runs.budget(job, folder)
        manifest = {
            "settings": own | {"steps": steps},
            "derived": setup.derived,
            "inputs": inputs,
            "plugins": sorted({each.__module__ for each in used}),
        }
        with open_session(job, folder, "train", manifest, folder.path) as session:
            result = {"run": str(folder.path), "algo": method.settings.name}
            result |= _work(session, method, setup, steps, job.values.get("port", 0))
            return session.finish((setup.earlier or {}) | result | {"seconds": session.seconds})


def _work(session: Session, method: Any, setup: Setup, steps: int | None, port: int) -> dict[str, Any]:
    if setup.env and setup.task.mdp:
        save_state(setup.folder / MDP, setup.task.mdp.state())
    if isinstance(setup.env, RecordedEnv):
        save_state(setup.folder / SPACES, setup.recorded_spaces)
    if method.has_policy and setup.task.simulated:
        return _train_policy(session, method, setup, steps, port)
    if learner := method.learner(setup):
        session.train(learner, method.most_steps(setup) if steps is None else steps)
    return ({"steps": learner.step} if learner else {}) | method.save(setup, learner)


def _train_policy(session: Session, method: Any, setup: Setup, steps: int | None, port: int) -> dict[str, Any]:
    from rlx.evaluation.scoring import Scorer, bounds_beside_best
    from rlx.evaluation.stopping import EarlyStopping

    most_steps = method.most_steps(setup) if steps is None else steps
    scorer, actor, result = Scorer(setup, method.imitates(setup), most_steps), method.solve(setup), {}
    if actor:
        actor.save(setup.folder / POLICY)
    else:
        learner = method.learner(setup)
        stopping = EarlyStopping(learner, most_steps) if steps is None and scorer.gap else None

        def evaluate() -> Metrics:
            learner.actor.save(snapshot_path(setup.folder, learner.step))
            point = scorer.curve_point(learner.actor, learner.step)
            if stopping:
                stopping.observe(point["imitation_gap"])
            return point

        with _page(learner.desk if method.asks_person else None, setup, port):
            stop = stopping.stalled if stopping else bool
            session.train(stopping or learner, most_steps, evaluate, stop, scorer.spacing(bool(stopping)))
        result = {"steps": learner.step}
        if stopping and stopping.gaps:

            def measure_again(step: int) -> float:
                return scorer.gap_again(_rewind(learner.actor, setup, step))

            result |= stopping.conclude(measure_again)
            _rewind(learner.actor, setup, result["kept_step"])
        actor, result = learner.actor, result | method.save(setup, learner)
    same_env = setup.reward is not None and setup.reward.run.env == setup.env
    result |= scorer.final(actor, method.yardstick(setup), same_env)
    return result | bounds_beside_best(setup, actor, result["episodes"] if setup.task.can_stall else None)


def _rewind(actor: Any, setup: Setup, step: int) -> Any:
    actor.load_state_dict(type(actor).load(snapshot_path(setup.folder, step)).state_dict())
    return actor


def _page(desk: Any, setup: Setup, port: int) -> AbstractContextManager[Any]:
    if desk is None or desk.progress().done:
        return nullcontext()
    from rlx.labeling.browser import serving

    return serving(desk, setup.task, port)


def _ran_its_course(job: Job, saved: Run) -> bool:
    """A run that had a budget can go on without one. One that stopped by itself can be given one."""
    asked, had = job.options.steps, saved.settings.get("steps")
    return asked is not None or had is None or "steps" not in saved.result


def _finished(job: Job, folder: StageFolder) -> dict[str, Any] | None:
    """The result, if it has the steps asked for and sound files. Damaged ones are remade from the checkpoint."""
    result = folder.result()
    if result is None:
        return None
    try:
        saved = Run(folder.path)
        if result.get("steps", math.inf) >= (job.options.steps or 0) and _ran_its_course(job, saved):
            for name in job.method.files(saved) + [MDP] * (saved.mdp is not None):
                saved.state(name)
            return result | {"run": str(folder.path)}
    except NewerFormatError:
        raise
    except InputError as error:
        log.info(f"Repairing the run: {str(error).split('. ')[0]}.")
    if "steps" in result:
        if not folder.checkpoint.exists():
            raise InputError(f"{folder.checkpoint} is missing, so the run cannot go on. Choose another run=.")
        load_state(folder.checkpoint)
    return None
