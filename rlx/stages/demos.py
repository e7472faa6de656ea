"""`rlx demos`: record demonstrations from a policy or a person, or check, summarise and convert a file of them."""

import logging
import os
from pathlib import Path
from typing import Any

from rlx.config import identity
from rlx.config.job import Job
from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError, RlxError
from rlx.core.protocols import Policy
from rlx.data.checks import count_endings
from rlx.data.load import load_demonstrations
from rlx.data.write import FLAT_SUFFIXES, check_destination, write_demonstrations, write_flat
from rlx.envs.settings import make_task
from rlx.envs.spaces import shape_in_words
from rlx.envs.task import Task
from rlx.methods.base.run import Run
from rlx.rl.policies import load_policy
from rlx.stages.runs import find_run, open_run
from rlx.store.runs import spread_snapshots

EPISODES = 10
log = logging.getLogger(__name__)


def run(job: Job) -> dict[str, Any]:
    options = job.options
    out, source = Path(options.out) if options.out else None, options.policy
    if not source and not options.demos and (options.run or options.checkpoints or (job.method and out)):
        source = str(open_run(*find_run(job)).path)
    if source and options.demos:
        raise InputError("demos= reads a file and policy= records one. Give only one of them.")
    task = _task(job, source)
    if out:
        check_destination(out, replays=bool(source and task and task.keeps_replays))
    if source is None:
        skill = job.method.skill if job.method else "skilled"
        demonstrations = options.load(
            options.demonstrations_file(task, skill), task, skill, options.seed, job.compute.threads
        )
    else:
        assert task is not None
        if out is None:
            raise InputError("recording needs out=PATH: an .npz or .h5 file, a .jsonl for Atari, or a Minari folder.")
        demonstrations = (
            _play(job, task, out) if source == "keyboard" else _record(job, task, _policies(job, task, source), out)
        )
    if out and not out.exists():
        write_demonstrations(out, demonstrations, task)
    return _summary(demonstrations, task) | ({"out": str(out)} if out else {})


def _task(job: Job, source: str | None) -> Task | None:
    if source and "env" not in job.typed and (Path(source) / "manifest.json").is_file():
        return Run(Path(source), job.compute).task
    if source:
        identity.require(job, "env")
    return make_task(job.env, job.compute.threads) if job.env else None


def _policies(job: Job, task: Task, source: str) -> list[Policy]:
    count = job.options.checkpoints
    if not count:
        return [load_policy(source, task, job.compute)]
    snapshots = spread_snapshots(Path(source), count)
    if len(snapshots) < count:
        raise InputError(
            f"checkpoints={count}, but {source} has {len(snapshots)} saved policies. Name a run, or lower it."
        )
    return [load_policy(path, task, job.compute) for path in snapshots]


def _record(job: Job, task: Task, policies: list[Policy], out: Path) -> Demonstrations:
    from rlx.data.record import record, record_replays
    from rlx.data.replays import write_replays

    options = job.options
    episodes = options.episodes or (1 if options.checkpoints else EPISODES)
    if out.suffix.lower() != ".jsonl":
        return record(policies, task, episodes, options.seed, options.sample)
    write_replays(out, record_replays(policies, task, episodes, options.seed))
    return load_demonstrations(out, task, job.compute.threads)


def _play(job: Job, task: Task, out: Path) -> Demonstrations:
    """The file is written after every episode, since a person cannot play the same one again."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    from rlx.data import keyboard
    from rlx.data.record import Recorder, recorded, recording_seed
    from rlx.data.replays import write_replays

    suffixes = (".jsonl",) if task.keeps_replays else FLAT_SUFFIXES
    keyboard.key_map(task)
    if out.suffix.lower() not in suffixes:
        raise InputError(f"play on {task.name} is saved as {' or '.join(suffixes)}. Convert it afterwards if need be.")
    keyboard.check_display()
    seed = recording_seed(job.options.seed)

    def save(recorder: Recorder) -> None:
        if task.keeps_replays:
            write_replays(out, recorder.replays(task.name, seed))
        else:
            write_flat(out, recorded([recorder], task))
        log.info(f"Saved episode {len(recorder.steps)} to {out}.")

    fire = ", space fires, Return rests the joystick" if task.keeps_replays else ""
    log.info(f"The arrow keys move{fire}. Each episode starts with its first key, and Escape stops.")
    keyboard.record_from_keyboard(task, job.options.episodes or EPISODES, seed, save)
    if not out.exists():
        raise RlxError("no key was pressed, so nothing was recorded.")
    return load_demonstrations(out, task, job.compute.threads)


def _summary(demonstrations: Demonstrations, task: Task | None) -> dict[str, Any]:
    episodes, returns = demonstrations.episodes, demonstrations.returns
    statistics = {name: None if returns is None else float(getattr(returns, name)()) for name in ("mean", "min", "max")}
    return {
        "episodes": len(episodes),
        "steps": episodes.steps,
        **{f"return_{name}": value for name, value in statistics.items()},
        "length_min": int(episodes.lengths.min()),
        "length_max": int(episodes.lengths.max()),
        **count_endings(demonstrations),
        "observations": shape_in_words(episodes.observations.shape[1:]),
        "actions": None if episodes.actions is None else shape_in_words(episodes.actions.shape[1:]),
        "clipped_actions": demonstrations.clipped_actions,
        "env": task.name if task else demonstrations.env_id,
    }
