"""`rlx train`: learn a policy, a reward or features."""

import logging
from collections.abc import Callable
from typing import Any

from rlx.core import settings
from rlx.core.errors import InputError, NewerFormatError
from rlx.stages import identity
from rlx.stages.finding import adopt, later_keys
from rlx.stages.inputs import demonstrations_path, input_digests
from rlx.stages.job import Job
from rlx.stages.reward_source import open_reward
from rlx.stages.saved_run import BAYESIAN, MDP, RANKERS, SavedRun
from rlx.stages.session import Session, open_session
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder
from rlx.store.tensors import load_state, save_state

log = logging.getLogger(__name__)

type Work = Callable[[Session], dict[str, Any]]
"""Training itself, which starts only once every input has passed its checks."""


def run(job: Job) -> dict[str, Any]:
    folder = StageFolder(identity.run_folder(job))
    if not {"algo", "env"} <= job.typed:
        job = adopt(job, folder)
    return train(job, folder)


def next_command(job: Job, result: dict[str, Any]) -> str:
    following = "mcmc" if result["algo"] in BAYESIAN else "evaluate"
    return job.as_command(following, without=[*later_keys(job), "steps"])


def check(job: Job) -> None:
    """Refuse pairs that cannot work. This needs no input, so a sweep does it for every job before the first."""
    identity.require(job, "algo")
    name, options = job.algo.name, job.options
    if options.features and name != "brex":
        raise InputError(f"features= holds feature sums for algo=brex, and algo={name} cannot use them.")
    if not options.features:
        identity.require(job, "env")
    if name == "birl" and not isinstance(job.env, settings.TabularEnv):
        raise InputError(
            f"algo=birl plans in a model of the environment, and env={job.values['env']} has none. "
            "Use algo=brex, which needs none, or choose env from: gridworld, random_mdp, tabular."
        )
    if isinstance(job.algo, settings.Ranking) and options.demo_stride > 1:
        raise InputError(f"algo={name} sums over whole episodes, so it cannot use demo_stride. Leave it out.")
    if name == "drex" and options.preferences:
        raise InputError("algo=drex ranks by noise, so it cannot use preferences. Use algo=trex for those.")
    if options.reward and name != "rl":
        raise InputError(f"reward= gives algo=rl a learned reward to optimise, and algo={name} cannot use one.")
    if options.reward and options.demos:
        raise InputError("with reward=, the only demonstrations are those of that run. Leave out demos=.")
    if options.features and (options.demos or options.demo_episodes):
        raise InputError("features= takes the place of demonstrations. Leave out demos= and demo_episodes=.")


def check_device(job: Job) -> None:
    device = job.options.device
    if device not in ("auto", "cpu"):
        import torch

        kind, _, index = device.partition(":")
        if int(index or 0) >= getattr(torch, kind).device_count():
            raise InputError(f"device={device} is not available on this machine. Use device=cpu.")


def train(job: Job, folder: StageFolder) -> dict[str, Any]:
    check(job)
    folder.check_usable()
    own = identity.training_settings(job)
    inputs, task = input_digests(own), None
    if not job.options.features:
        from rlx.envs.catalog import make_task

        task = make_task(job.env, job.threads)
        if "demos" in own and not job.options.demos and (bundled := demonstrations_path(job, task)):
            inputs["demos"] = digest_path(bundled)
    source = None
    if task and job.options.reward:
        source = open_reward(job, (folder.manifest() or {"inputs": {}})["inputs"].get("posterior"))
        source.check_fits(task)
        inputs |= source.digests
    identity.check_same(folder, own, inputs)
    if result := _finished(job, folder):
        return result
    if job.algo.name in (*BAYESIAN, *RANKERS):
        from rlx.stages import train_features

        work = train_features.prepare(job, task)
    else:
        from rlx.stages import train_policy

        assert task is not None
        work = train_policy.prepare(job, task, source)
    with folder.locked():
        # Another process may have got here first.
        identity.check_same(folder, own, inputs)
        if result := _finished(job, folder):
            return result
        with open_session(job, folder, "train", own | {"steps": job.options.steps}, inputs, folder.path) as session:
            if task and task.mdp:
                save_state(folder.path / MDP, task.mdp.state())
            result = {"run": str(folder.path), "algo": job.algo.name, **work(session)}
            return session.finish(result | {"seconds": session.seconds})


def _finished(job: Job, folder: StageFolder) -> dict[str, Any] | None:
    """The result, if it has the steps asked for and sound files. Damaged ones are remade from the checkpoint."""
    result = folder.result()
    if result is None:
        return None
    try:
        saved = SavedRun(folder.path)
        if result.get("steps", job.options.steps) >= job.options.steps:
            saved.verify()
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
