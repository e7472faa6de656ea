"""How a command finds the run that it continues or builds on, and takes over that run's settings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlx.core.errors import InputError
from rlx.stages import identity
from rlx.stages.job import CHOSEN, Job, compose, options_of
from rlx.stages.saved_run import SavedRun, check_env_module
from rlx.stages.schemas import FILE_KEYS
from rlx.stages.words import for_hydra, key_of, value_of
from rlx.store.folders import StageFolder

LATER_KEYS = (
    *("mcmc", "policies", "policy_features", "posterior", "delta", "episodes", "video"),
    *("out", "policy", "checkpoints", "sample", "terminal", "port", "questions"),
)


def implied_words(words: Sequence[str], config_dir: Path | None) -> list[str]:
    """Words that a named run folder or posterior makes needless to type, but that Hydra needs to compose the rest."""
    implied, run = [], value_of(words, "run")
    if not run and not value_of(words, "reward") and (posterior := value_of(words, "posterior")):
        owner = next((each.parent for each in Path(posterior).parents if each.name == "mcmc"), None)
        if owner and (owner / "manifest.json").is_file():
            run = str(owner)
            implied.append(for_hydra(f"run={run}", sweep=False))
    manifest = StageFolder(Path(run).expanduser()).manifest() if run else None
    saved = manifest["settings"] if manifest else {}
    for group in CHOSEN:
        fallback = saved.get("algo.name") if group == "algo" else None
        choice = saved.get(group) if saved.get(group) in options_of(group, config_dir) else fallback
        if choice and not value_of(words, group):
            implied.append(f"{group}={choice}")
    return implied


def make_job(command: str, words: Sequence[str], config_dir: Path | None) -> Job:
    implied = implied_words(words, config_dir)
    job = compose(command, [*implied, *words], config_dir)
    return replace(job, words=tuple(word for word in job.words if word not in implied or key_of(word) == "run"))


def later_keys(job: Job) -> list[str]:
    """The keys to leave out of the command that trains the job's run."""
    return [key for key in LATER_KEYS if key != "posterior" or not job.options.reward]


def adopt(job: Job, folder: StageFolder) -> Job:
    """The job with the folder's training settings. What was typed must agree with them."""
    from rlx.stages.inputs import input_digests

    manifest = folder.manifest()
    if manifest is None:
        return job
    own = identity.training_settings(job) if job.algo else {}
    typed = {key: own[key] for each in job.typed if (key := ".".join(each.split(".")[:2])) in own}
    saved = {key: value for key, value in manifest["settings"].items() if key != "steps" or key not in job.typed}
    if job.command != "train":
        # In a later stage these are the stage's own: its randomness, and evidence that adds to the run's.
        for key in ("seed", "preferences", "posterior"):
            if key in job.typed:
                typed.pop(key, None)
                saved.pop(key, None)
    identity.check_same(folder, typed, input_digests(typed))
    check_env_module(folder.path, saved)
    moved = {key: value for key, value in typed.items() if key in FILE_KEYS}
    return job.with_values(saved | moved)


def find_run(job: Job) -> tuple[Job, StageFolder]:
    """The folder that `rlx train` makes from the same words, whether or not it is there yet."""
    folder = StageFolder(identity.run_folder(job))
    if (job.options.preferences or job.options.posterior) and not job.options.run and folder.manifest() is None:
        folder = StageFolder(identity.run_folder(job.with_values({"preferences": None, "posterior": None})))
    if job.algo is None and folder.manifest() is None:
        raise InputError(f"{folder.path} is not a run folder: it has no manifest.json. Check run=.")
    return adopt(job, folder), folder


def open_run(job: Job, folder: StageFolder) -> SavedRun:
    manifest = folder.manifest()
    trained_on_them = manifest is not None and "preferences" in manifest["inputs"]
    retrain = job.as_command("train", without=later_keys(job) + ([] if trained_on_them else ["preferences"]))
    if manifest is None:
        raise InputError(f"there is no run in {folder.path} yet. Make it with: {retrain}")
    return SavedRun(folder.path, job.threads, job.options.device, retrain)
