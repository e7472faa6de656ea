"""What makes two jobs the same run: their training settings and the content of their inputs."""

import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from rlx.core import settings
from rlx.core.errors import InputError, unknown
from rlx.stages.job import CHOSEN, Job, compose, options_of
from rlx.stages.schemas import FILE_KEYS
from rlx.stages.words import key_of
from rlx.store.files import digest_values
from rlx.store.folders import StageFolder

OUTPUTS = Path("outputs")
LONGEST_NAME = 80


def learns_features(job: Job) -> bool:
    known = job.options.features or isinstance(job.env, settings.TabularEnv)
    return isinstance(job.algo, settings.Trex) or (isinstance(job.algo, settings.Brex) and not known)


def training_settings(job: Job) -> dict[str, Any]:
    """The dotted keys that decide what `train` makes. A group that the algorithm does not use is left out."""
    name, groups, keys = job.algo.name, ["algo", "env"], ["seed"]
    if name in ("gail", "airl", "rl"):
        groups.append("rl")
    if learns_features(job):
        groups.append("pretrain")
        keys.append("preferences")
    if name in ("gail", "airl", "rl", "bc"):
        keys.append("init")
    if name == "rl":
        keys += ["reward", *(["reward_estimate", "posterior", "preferences"] if job.options.reward else [])]
    if job.options.features:
        groups, keys = ["algo"], ["features"]
    elif name != "rl":
        keys += ["demos", "demo_episodes", "demo_stride"]
    later = {f"algo.{spec.name}" for spec in fields(job.algo) if spec.metadata.get("later")}
    return {
        key: value
        for key, value in job.values.items()
        if key in keys or (key.split(".")[0] in groups and key not in later)
    }


def label(differences: dict[str, Any]) -> str:
    """A folder name that says which settings differ, with a digest wherever that alone could be ambiguous."""
    differences = {
        key: os.path.relpath(Path(value).resolve()) if key in FILE_KEYS and value else value
        for key, value in sorted(differences.items())
    }
    whole = ",".join(f"{key}={value}" for key, value in differences.items())
    short = ",".join(f"{key}={_short(key, value)}" for key, value in differences.items())
    name = re.sub(r"[^A-Za-z0-9.=,+-]+", "_", short)[:LONGEST_NAME]
    return (name if name == whole else f"{name}-{digest_values(whole)[:6]}") or "default"


def _short(key: str, value: Any) -> Any:
    if key not in FILE_KEYS or not value:
        return value
    path = Path(value)
    return {"reward": "_".join(path.parts[-2:]), "posterior": path.parent.name}.get(key, path.name)


def require(job: Job, group: str) -> None:
    if job.values[group] is None:
        choices = str(unknown(group, "", options_of(group, job.config_dir))).split("Choose from: ")[1]
        raise InputError(f"rlx {job.command} needs {group}=. Choose from: {choices}")


def run_folder(job: Job) -> Path:
    if job.options.run:
        return Path(job.options.run)
    require(job, "algo")
    if not job.options.features:
        require(job, "env")
    own = training_settings(job)
    changed = {key: value for key, value in own.items() if key != "seed" and key not in ("algo", "env")}
    # Composing takes a tenth of a second, so the defaults are looked up only if a typed word could have changed one.
    if any(key == "tuned" or (key not in CHOSEN and ".".join(key.split(".")[:2]) in changed) for key in job.typed):
        defaults = compose(job.command, [word for word in job.words if key_of(word) in CHOSEN], job.config_dir).values
        changed = {key: value for key, value in changed.items() if value != defaults.get(key)}
    else:
        changed = {}
    if changed.get("reward"):  # so that seeds which each use their own reward still share a setting
        changed["reward"] = changed["reward"].rstrip("/").removesuffix(f"/seed_{job.options.seed}")
    changed |= {
        group: own[group] for group, usual in (("rl", "ppo"), ("pretrain", "all")) if own.get(group, usual) != usual
    }
    return OUTPUTS / own.get("env", "features") / own["algo"] / label(changed) / f"seed_{job.options.seed}"


def check_same(folder: StageFolder, own: dict[str, Any], inputs: dict[str, str]) -> None:
    """Refuse a folder that was made with other settings or inputs. Only the given keys are compared."""
    saved = folder.manifest()
    if saved is None:
        return
    cure = "Choose another run=, or remove that folder."
    if saved["stage"] != "train":
        raise InputError(
            f"{folder.path} is the folder of `rlx {saved['stage']}`, not a run folder. Choose another run=."
        )
    before = saved["settings"]
    differing = [
        f"{key}={before[key]} (now {value})"
        for key, value in own.items()
        if key in before and value != before[key] and not (key in FILE_KEYS and value and before[key])
    ]
    if differing:
        raise InputError(f"{folder.path} was made with other settings: {', '.join(differing[:3])}. {cure}")
    for key, digest in inputs.items():
        if saved["inputs"].get(key) != digest:
            source = own.get(key) or ("the bundled set" if key == "demos" else f"the {key}")
            raise InputError(f"{source} has changed since {folder.path} was made from it. {cure}")
