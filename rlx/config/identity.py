"""What makes two jobs the same run: their training settings and the content of their inputs."""

import os
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from rlx.config.files import options_of
from rlx.config.job import Job, compose, plugin_specs
from rlx.config.options import FILE_KEYS
from rlx.config.overrides import CHOSEN, key_of
from rlx.core import plugins
from rlx.core.errors import InputError
from rlx.core.limits import check_file
from rlx.rl.policies import policy_digest, required_policy_file
from rlx.store.files import digest_path, digest_values
from rlx.store.folders import StageFolder

OUTPUTS = Path("outputs")
LONGEST_NAME = 80
CODE = {"env": "the environment's code", "plugins": "a plug-in's code"}


def training_settings(job: Job) -> dict[str, Any]:
    """The dotted keys that decide what `train` makes."""
    used = {"algo", *job.method.keys(job.env, job.options)}
    later = {f"algo.{spec.name}" for spec in fields(job.method.settings) if spec.metadata.get("later")}
    return {key: value for key, value in job.values.items() if key.split(".")[0] in used and key not in later}


def input_digests(settings: dict[str, Any]) -> dict[str, Any]:
    """A reward and its posterior are left to `SavedReward`, which knows their files."""
    digests = {}
    for key in (key for key in FILE_KEYS if settings.get(key) and key not in ("reward", "posterior")):
        path = Path(settings[key])
        if key == "demos":
            from rlx.data.load import locate

            path = locate(settings[key])
        if key != "init" and not (key == "demos" and path.is_dir()):
            check_file(path)
        digests[key] = policy_digest(required_policy_file(settings[key])) if key == "init" else digest_path(path)
    return digests


def plugins_used(job: Job) -> list[Any]:
    """The classes and functions that training takes from plug-ins. Looking them up checks their keys."""
    own = training_settings(job)
    used = [
        plugins.bind(kind, spec).func for kind in ("network", "loss", "wrapper") for spec in plugin_specs(own, kind)
    ]
    return [each for each in (type(job.method), *used) if each.__module__.split(".")[0] not in ("rlx", "gymnasium")]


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
        raise InputError(
            f"rlx {job.command} needs {group}=. Choose from: {', '.join(options_of(group, job.config_dir))}."
        )


def run_folder(job: Job, ignoring: Sequence[str] = ()) -> Path:
    if job.options.run:
        return Path(job.options.run)
    require(job, "algo")
    if not job.options.features:
        require(job, "env")
    own = training_settings(job)
    changed = {key: value for key, value in own.items() if key not in ("seed", "algo", "env", *ignoring)}
    # Composing takes a tenth of a second, so the defaults are looked up only if a typed key could have changed one.
    if any(key == "tuned" or (key not in CHOSEN and key in changed) for key in job.typed):
        defaults = compose(
            job.command, [each for each in job.overrides if key_of(each) in CHOSEN], job.config_dir
        ).values
        changed = {key: value for key, value in changed.items() if value != defaults.get(key)}
    else:
        changed = {}
    if changed.get("reward"):  # so that seeds which each use their own reward still share a setting
        changed["reward"] = changed["reward"].rstrip("/").removesuffix(f"/seed_{job.options.seed}")
    changed |= {
        group: own[group] for group, usual in (("rl", "ppo"), ("pretrain", "all")) if own.get(group, usual) != usual
    }
    return OUTPUTS / own.get("env", "features") / own["algo"] / label(changed) / f"seed_{job.options.seed}"


def check_same(folder: StageFolder, own: dict[str, Any], inputs: dict[str, Any], typed: set[str]) -> None:
    """Refuse a folder that was made with other settings or inputs. Only the given keys are compared."""
    saved = folder.manifest()
    if saved is None:
        return
    cure = "Choose another run=, or remove that folder."
    if saved["stage"] != "train":
        raise InputError(
            f"{folder.path} is the folder of `rlx {saved['stage']}`, not a run folder. Choose another run=."
        )
    # A key that the run lacks did not exist then, so it was empty, or else what it is by default.
    before = {key: value and None if key in typed - {"ranking"} else value for key, value in own.items()} | saved[
        "settings"
    ]
    differing = [
        f"{key}={before[key]} (now {value})"
        for key, value in own.items()
        if value != before[key] and not (key in FILE_KEYS and value and before[key])
    ]
    if differing:
        raise InputError(f"{folder.path} was made with other settings: {', '.join(differing[:3])}. {cure}")
    for key, digest in inputs.items():
        if saved["inputs"].get(key, digest) != digest:
            source = CODE.get(key) or own.get(key) or ("the bundled set" if key == "demos" else f"the {key}")
            raise InputError(f"{source} has changed since {folder.path} was made from it. {cure}")
