"""How a command finds the run that it continues or builds on, and takes over that run's settings."""

import logging
from itertools import combinations
from pathlib import Path

from rlx.config import identity
from rlx.config.files import names_in
from rlx.config.job import Job
from rlx.config.options import FILE_KEYS
from rlx.config.overrides import CHOSEN
from rlx.core.errors import InputError
from rlx.data.sources import Sources
from rlx.envs.settings import RecordedEnv
from rlx.methods.base.method import HINTS
from rlx.methods.base.run import Run, check_code
from rlx.store.files import digest_path
from rlx.store.folders import StageFolder
from rlx.store.tensors import load_state

TRAINING_KEYS = ("env", "rl", "pretrain", *Sources.__dataclass_fields__)
JUDGING_KEYS = (
    "policies",
    "policy_features",
    "posterior",
    "delta",
    "episodes",
    "video",
    "terminal",
    "port",
    "questions",
)
LATER_KEYS = (*JUDGING_KEYS, "mcmc", "out", "policy", "checkpoints", "sample")
OWN_IN_LATER_STAGES = {"seed", "preferences", "posterior", "endings", "delta"}
"""A later stage has its own randomness, evidence that adds to the run's, and recordings of its own."""
log = logging.getLogger(__name__)


def check(job: Job) -> None:
    """Refuse what cannot work or would have no effect. This needs no input, so a sweep does it for every job first."""
    identity.require(job, "algo")
    if not job.options.features:
        identity.require(job, "env")
    method, given = job.method, (job.env, job.options)
    used = [*method.keys(*given), *["endings"] * (job.command != "train")]
    refuse_idle(job, used, [*method.idle_keys(*given), *job.mcmc.idle_keys()], f"algo={method.settings.name}")
    if isinstance(job.env, RecordedEnv) and method.acts:
        raise InputError(f"algo={method.settings.name} needs a simulator to act in. Give env=.")
    method.check_config(*given)


def refuse_idle(job: Job, used: list[str], idle: list[str], who: str) -> None:
    for key in sorted(job.typed):
        group = key.split(".")[0]
        if job.values.get(key) and (key in idle or (group in TRAINING_KEYS and group not in used)):
            raise InputError(f"{key}= would have no effect on {who} as configured. Leave it out.{HINTS.get(key, '')}")


def later_keys(job: Job) -> list[str]:
    """The keys to leave out of the command that trains the job's run."""
    return [key for key in LATER_KEYS if key not in ("posterior", "delta") or not job.options.reward]


def adopt(job: Job, folder: StageFolder) -> Job:
    """The job with the folder's training settings. What was typed, or stands in the user's files, must agree."""
    manifest = folder.manifest()
    if manifest is None:
        return job
    own, groups = identity.training_settings(job) if job.method else {}, _groups_from_user(job)
    apart = job.typed & OWN_IN_LATER_STAGES if job.command != "train" else set()
    stated = {key: own[key] for key in own if (key in job.typed or key.split(".")[0] in groups) and key not in apart}
    saved = {key: value for key, value in manifest["settings"].items() if key not in apart | (job.typed & {"steps"})}
    identity.check_same(folder, stated, identity.input_digests(stated), job.typed)
    check_code(folder.path, saved, manifest["plugins"])
    return job.with_values(saved | {key: value for key, value in stated.items() if key in FILE_KEYS})


def _groups_from_user(job: Job) -> set[str]:
    pair = f"{job.values['algo']}_{job.values['env']}"
    if not job.options.run and ({pair} & names_in(job.config_dir, "tuned") or "tuned" in job.typed):
        return set(CHOSEN)
    return {group for group in job.typed & {*CHOSEN} if job.values[group] in names_in(job.config_dir, group)}


def budget(job: Job, folder: StageFolder) -> int | None:
    """The job's steps, or the more that the run has had: it cannot be made shorter."""
    if job.options.steps is None or not folder.checkpoint.exists():
        return job.options.steps
    asked, result = (folder.manifest() or {"settings": {}})["settings"].get("steps", 0), folder.result()
    if result:
        return max(job.options.steps, result.get("steps", 0) if asked is None else asked)
    if asked is not None and job.options.steps >= asked:
        return job.options.steps
    return max(job.options.steps, load_state(folder.checkpoint).get("step", 0))


def budget_note(job: Job, folder: StageFolder) -> str | None:
    had, asked = budget(job, folder), job.options.steps
    longer = f"This is the longer run of steps={had}, not one of steps={asked}. For a shorter one, choose another run=."
    return longer if had != asked else None


def find_run(job: Job) -> tuple[Job, StageFolder]:
    """The folder that `rlx train` makes from the same overrides, whether or not it is there yet."""
    folder = StageFolder(identity.run_folder(job))
    if not job.options.run and folder.manifest() is None:
        # Some keys may be meant for this stage, and not for the training. If no run is there, they are the former.
        typed = sorted(key for key in OWN_IN_LATER_STAGES - {"seed"} if key in job.typed)
        subsets = (keys for size in range(1, len(typed) + 1) for keys in combinations(typed, size))
        plainer = (StageFolder(identity.run_folder(job, keys)) for keys in subsets)
        folder = next((each for each in plainer if each.manifest()), None) or StageFolder(
            identity.run_folder(job, ("preferences", "posterior"))
        )
    if job.method is None and folder.manifest() is None:
        raise InputError(f"{folder.path} is not a run folder: it has no manifest.json. Check run=.")
    return with_implied(adopt(job, folder), folder), folder


def with_implied(job: Job, folder: StageFolder) -> Job:
    implied = job.method.implied(job.typed, job.values, folder) if job.method else {}
    return job.with_values(implied) if implied else job


def open_run(job: Job, folder: StageFolder) -> Run:
    manifest = folder.manifest()
    trained_on_them = manifest is not None and "preferences" in manifest["inputs"]
    retrain = job.as_command("train", without=later_keys(job) + ([] if trained_on_them else ["preferences"]))
    if manifest is None:
        raise InputError(f"there is no run in {folder.path} yet. Make it with: {retrain}")
    if note := budget_note(job, folder):
        log.warning(note)
    return Run(folder.path, job.compute, retrain)


def added_preferences(job: Job, run: Run) -> Path | None:
    """The file that adds to the run's own ranking. The one that it was trained on does not count twice."""
    trained_on = run.inputs.get("preferences")
    if not job.options.preferences or (trained_on and "preferences" not in job.typed):
        return None
    path = Path(job.options.preferences)
    if path.is_file() and digest_path(path) == trained_on:
        return None
    if trained_on and path.resolve() == Path(run.settings["preferences"]).resolve():
        cure = "Train on it again with another run=, or put the new rows alone in another file."
        raise InputError(f"{path} has changed since {run.path} was made from it. {cure}")
    return path
