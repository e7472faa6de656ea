"""A job: one command's config, composed by Hydra and checked against the schemas."""

import os
import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path_from_sources
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlx.config.files import CONF, options_of, tuning, write_added_files
from rlx.config.options import COMMANDS, Wandb
from rlx.config.overrides import CHOSEN, TEXT_KEYS, for_hydra, for_shell, items_of, key_of, value_of
from rlx.core import plugins
from rlx.core.errors import InputError, unknown
from rlx.core.settings import checked, group_of
from rlx.envs.settings import Env, env_settings
from rlx.inference.settings import Mcmc
from rlx.methods.base.method import make_method
from rlx.methods.ranking.settings import Pretrain
from rlx.nets.compute import Compute, usable_cores
from rlx.rl.settings import OPTIMIZERS
from rlx.store.folders import StageFolder

NESTED = ("algo", "env", "rl", "pretrain", "mcmc", "wandb")


@dataclass(frozen=True)
class Job:
    command: str
    overrides: tuple[str, ...]
    config_dir: Path | None
    values: dict[str, Any]
    """The resolved config, by dotted keys. A group's own key holds the name of the chosen file."""
    options: Any
    method: Any
    env: Env | None
    rl: Any
    pretrain: Pretrain
    mcmc: Mcmc
    wandb: Wandb
    started: float = field(default_factory=time.monotonic)

    @property
    def compute(self) -> Compute:
        return Compute(self.options.threads or usable_cores(), self.options.device)

    @property
    def typed(self) -> set[str]:
        """An environment's arguments count as one key."""
        return {".".join(key_of(each).split(".")[:2]) for each in self.overrides}

    @property
    def config(self) -> dict[str, Any]:
        groups = {group: group_of(self.values, group) for group in NESTED}
        return groups | {key: value for key, value in self.values.items() if key.split(".")[0] not in NESTED}

    def with_values(self, changes: dict[str, Any]) -> Job:
        changed = _checked(self.command, self.overrides, self.config_dir, self.values | changes)
        return replace(changed, started=self.started)

    def without(self, *keys: str) -> Job:
        """As if these had not been typed, for keys whose default is null."""
        kept = tuple(each for each in self.overrides if key_of(each) not in keys)
        return replace(self.with_values(dict.fromkeys(keys)), overrides=kept)

    def as_command(self, command: str, without: Sequence[str] = (), extra: Sequence[str] = ()) -> str:
        """Another command with this one's overrides, ready to paste."""
        kept = [each for each in self.overrides if key_of(each).split(".")[0] not in (*without, "json", "hydra")]
        flags = ["--config-dir", os.path.relpath(self.config_dir)] if self.config_dir else []
        return f"rlx {command} {for_shell([*flags, *kept, *extra])}".rstrip()


def make_job(command: str, overrides: Sequence[str], config_dir: Path | None = None) -> Job:
    implied = implied_overrides(overrides, config_dir)
    job = compose(command, [*implied, *overrides], config_dir)
    return replace(job, overrides=tuple(each for each in job.overrides if each not in implied or key_of(each) == "run"))


def implied_overrides(overrides: Sequence[str], config_dir: Path | None) -> list[str]:
    """What a named run folder or posterior makes needless to type, but Hydra needs to compose the rest."""
    plugins.import_plugins(items_of(overrides, "plugins"))
    implied, run = [], value_of(overrides, "run")
    if not run and not value_of(overrides, "reward") and (posterior := value_of(overrides, "posterior")):
        owner = next((each.parent for each in Path(posterior).parents if each.name == "mcmc"), None)
        if owner and (owner / "manifest.json").is_file():
            run = str(owner)
            implied.append(for_hydra(f"run={run}"))
    manifest = StageFolder(Path(run).expanduser()).manifest() if run else None
    saved = manifest["settings"] if manifest else {}
    for group in (group for group in CHOSEN if group in saved and not value_of(overrides, group)):
        choices = (each for each in (saved[group], saved.get(f"{group}.name")) if each)
        implied += [f"{group}={each}" for each in choices if each in options_of(group, config_dir, each)][:1]
    if value_of(overrides, "demos") and value_of(overrides, "algo") and not (saved or value_of(overrides, "env")):
        implied += [] if value_of(overrides, "features") else ["env=recorded"]
    return implied


def compose(command: str, overrides: Sequence[str], config_dir: Path | None = None) -> Job:
    overrides = tuple(each for each in overrides if not key_of(each).startswith("hydra"))
    for group in (*CHOSEN, "tuned"):
        if (choice := value_of(overrides, group)) and choice not in (options := options_of(group, config_dir, choice)):
            raise unknown(group, choice, options)
    with tempfile.TemporaryDirectory() as added:
        write_added_files(Path(added), config_dir)
        # `hydra.compose` works through a global, which a sweep or the user's own Hydra program may be holding.
        setup_globals()
        loader = ConfigLoaderImpl(create_config_search_path_from_sources([str(CONF), added]))
        try:
            config = loader.load_configuration(
                command, [*overrides, *tuning(overrides, config_dir)], RunMode.RUN, False
            )
            choices = {group: config.hydra.runtime.choices[group] for group in CHOSEN}
            own_keys = [str(key) for key in config if key != "hydra"]
            nested: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, own_keys), resolve=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            message = (str(error) or str(error.__cause__)).replace(added, str(config_dir))
            raise _explain(message, getattr(error, "override", None), command, overrides, config_dir) from error
    values = choices | {key: value for key, value in nested.items() if key not in NESTED}
    for group in NESTED:
        if not isinstance(nested.get(group, {}), dict):
            raise InputError(f"{group} is a group of keys: set one of them, as in {group}.KEY=VALUE.")
        values |= {f"{group}.{key}": value for key, value in nested.get(group, {}).items()}
    job = _checked(command, overrides, config_dir, values)
    named = [*plugin_specs(job.values, "wrapper"), *filter(None, [job.values.get("algo.teacher")])]
    plugins.import_plugins([*job.options.plugins, *plugins.modules_in(named)])
    return job


def plugin_specs(values: dict[str, Any], kind: str) -> list[Any]:
    if kind == "network":
        return [spec for group in ("algo", "rl") if (spec := values.get(f"{group}.network"))]
    return values.get({"wrapper": "env.wrappers", "loss": "pretrain.losses"}[kind]) or []


def _explain(
    message: str, unread: str | None, command: str, overrides: Sequence[str], config_dir: Path | None
) -> InputError:
    if mistyped := re.match(r"Could not override '([^']+)'", message):
        key = mistyped[1]
        group = key.split(".")[0] if key.split(".")[0] in NESTED else ""
        known = compose(command, [each for each in overrides if key_of(each) in CHOSEN], config_dir).values
        valid = [each for each in known if each.rpartition(".")[0] == group]
        return unknown("key", key, valid) if valid else InputError(f"{key} needs {group}= to be chosen too.")
    if "Ambiguous value for argument" in message:
        return InputError(f"{message.splitlines()[0]}. To sweep over several values, add -m.")
    if unread:
        return InputError(f"cannot read '{unread}': {message.splitlines()[0]}.")
    return InputError(f"the config cannot be composed: {' '.join(message.split()[:60])}")


def _checked(command: str, overrides: tuple[str, ...], config_dir: Path | None, values: dict[str, Any]) -> Job:
    for key in TEXT_KEYS:
        if isinstance(values.get(key), str):
            if not values[key]:
                raise InputError(f"{key}= has no value.")
            values[key] = os.path.expanduser(values[key])  # noqa: PTH111 (a Path would rewrite ids and trailing slashes)
    if values.get("rl.name") not in OPTIMIZERS:
        raise unknown("rl.name", values.get("rl.name"), OPTIMIZERS)
    if values["rl.name"] == "sac" and "env.game" in values:
        raise InputError("rl=sac needs continuous actions, and Atari's are discrete. Use rl=ppo.")
    method = make_method(values) if group_of(values, "algo") else None
    schemas = {"rl": OPTIMIZERS[values["rl.name"]][0], "pretrain": Pretrain, "mcmc": Mcmc, "wandb": Wandb}
    groups: dict[str, Any] = {"env": env_settings(values)}
    groups |= {group: checked(schema, group_of(values, group), f"{group}.") for group, schema in schemas.items()}
    options = checked(COMMANDS[command], {k: v for k, v in values.items() if k.split(".")[0] not in NESTED}, "")
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", options.device):
        raise unknown("device", options.device, ["auto", "cpu", "cuda", "cuda:N", "mps"])
    for group, each in (groups | {"algo": method and method.settings}).items():
        values = values | {f"{group}.{key}": value for key, value in (vars(each) if each else {}).items()}
    return Job(command, overrides, config_dir, values | vars(options), options, method, **groups)
