"""The demonstrations and policies that a job's words name."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError
from rlx.core.limits import check_file
from rlx.core.protocols import Policy
from rlx.core.settings import Ranking
from rlx.stages.job import Job
from rlx.stages.saved_run import SavedRun
from rlx.stages.schemas import FILE_KEYS
from rlx.store.files import digest_path, digest_values

if TYPE_CHECKING:
    from rlx.envs.task import Task
    from rlx.nets.actor import Actor

BUILT_IN_POLICIES = ("noop", "random")


def input_digests(settings: dict[str, Any]) -> dict[str, str]:
    """A reward and its posterior are left to `RewardSource`, which knows their files."""
    digests = {}
    for key in FILE_KEYS:
        if not settings.get(key) or key in ("reward", "posterior"):
            continue
        path = Path(settings[key])
        if key == "demos":
            from rlx.data.load import locate

            path = locate(settings[key])
        if key == "init":
            digests[key] = policy_digest(required_policy_file(settings[key]))
            continue
        if not (key == "demos" and path.is_dir()):
            check_file(path)
        digests[key] = digest_path(path)
    return digests


def demonstrations_path(job: Job, task: Task | None) -> Path | None:
    """None where the environment makes its own, or has none."""
    from rlx.data.load import bundled, locate

    if job.options.demos:
        return locate(job.options.demos)
    return bundled(task, isinstance(job.algo, Ranking)) if task and not getattr(job.env, "kwargs", None) else None


def demonstrations_for(job: Job, task: Task | None) -> Demonstrations:
    from rlx.data.load import load_demonstrations

    path = demonstrations_path(job, task)
    if path:
        demonstrations = load_demonstrations(path, task, job.threads, job.options.endings)
    elif task and task.mdp:
        from rlx.data.record import tabular_demonstrations

        ranked = job.algo is not None and job.algo.name in ("brex", "trex")
        demonstrations = tabular_demonstrations(task, job.env, ranked, job.options.seed)
    else:
        which = f"rlx bundles no demonstrations for {task.name} as configured" if task else "there is nothing to read"
        raise InputError(f"{which}. Give demos=PATH, or record some with `rlx demos policy=... out=...`.")
    wanted, present = job.options.demo_episodes, len(demonstrations.episodes)
    if wanted and wanted > present:
        raise InputError(f"demo_episodes={wanted}, but {path or 'the demonstrator'} has only {present}. Lower it.")
    return demonstrations.first(wanted) if wanted else demonstrations


def policy_file(typed: str) -> Path | None:
    """The file of a saved policy; None if `typed` is something else, such as recorded episodes."""
    path = Path(typed).expanduser()
    if (path / "manifest.json").is_file():
        return SavedRun(path).policy_file()
    zips = [path.with_name(f"{path.name}.zip")] if path.name and not path.exists() else sorted(path.glob("*.zip"))
    if len(zips) > 1:
        raise InputError(f"{path} holds several zips ({', '.join(each.name for each in zips[:4])}). Name one.")
    if zips and zips[0].is_file():
        return zips[0]
    return path if path.suffix.lower() in (".zip", ".safetensors") else None


def required_policy_file(typed: str) -> Path:
    path = policy_file(typed)
    if path is None:
        problem = "is not a policy" if Path(typed).exists() else "does not exist"
        raise InputError(f"{typed} {problem}. Give a run folder, a .safetensors checkpoint or an SB3 zip.")
    return path


def policy_digest(path: Path) -> str:
    check_file(path)
    if path.suffix.lower() != ".zip":
        return digest_path(path)
    from rlx.rl.sb3_import import find_normalizer

    return digest_values([digest_path(each) for each in (path, find_normalizer(path)) if each])


def load_actor(path: Path, task: Task) -> Actor:
    from rlx.nets.actor import Actor
    from rlx.rl.sb3_import import load_sb3

    if path.suffix.lower() == ".zip":
        return load_sb3(path, task)
    check_file(path)
    actor = Actor.load(path)
    actor.check_fits(task, path)
    return actor


def load_policy(source: str | Path, task: Task, job: Job) -> Policy:
    """`source` is the name of a built-in policy or a policy's file."""
    from rlx.envs.rollouts import NoopPolicy, RandomPolicy

    if isinstance(source, str):
        return NoopPolicy(task.action_space) if source == "noop" else RandomPolicy(task.action_space)
    from rlx.nets.networks import use_torch

    actor = load_actor(source, task)
    return actor.to(use_torch(job.options.device, job.threads, actor.inputs.pixels))
