"""A job: one command's composed config, checked against the schemas."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlx.core import settings
from rlx.core.errors import InputError, unknown
from rlx.stages import schemas
from rlx.stages.words import TEXT_KEYS, for_shell, key_of, value_of

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
CHOSEN = ("algo", "env", "rl", "pretrain")
"""The groups whose file is picked by name."""
NESTED = (*schemas.SELECTED, *schemas.GROUPS)


@dataclass(frozen=True)
class Job:
    command: str
    words: tuple[str, ...]
    config_dir: Path | None
    values: dict[str, Any]
    """The resolved config, by dotted keys. A group's own key holds the name of the chosen file."""
    options: Any
    algo: Any
    env: Any
    rl: Any
    pretrain: settings.Pretrain
    mcmc: settings.Mcmc
    wandb: settings.Wandb
    started: float = 0.0
    """On the monotonic clock."""

    @property
    def threads(self) -> int:
        return self.options.threads or available_cores()

    @property
    def typed(self) -> set[str]:
        return {key_of(word) for word in self.words}

    @property
    def config(self) -> dict[str, Any]:
        groups = {group: schemas.group_of(self.values, group) for group in NESTED}
        return groups | {key: value for key, value in self.values.items() if key.split(".")[0] not in NESTED}

    def with_values(self, changes: dict[str, Any]) -> Job:
        changed = _checked(self.command, self.words, self.config_dir, self.values | changes)
        return replace(changed, started=self.started)

    def as_command(self, command: str, without: Sequence[str] = (), extra: Sequence[str] = ()) -> str:
        """Another command with this one's words, ready to paste."""
        words = [word for word in self.words if key_of(word).split(".")[0] not in (*without, "json", "hydra")]
        flags = ["--config-dir", os.path.relpath(self.config_dir)] if self.config_dir else []
        return f"rlx {command} {for_shell([*flags, *words, *extra])}".rstrip()


def available_cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


def options_of(group: str, config_dir: Path | None) -> list[str]:
    folders = [CONF, *([config_dir] if config_dir else [])]
    return sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})


def check_config_dir(config_dir: Path) -> None:
    if not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder.")
    for path in sorted(config_dir.rglob("*.yaml")):
        if (CONF / path.relative_to(config_dir)).exists() and config_dir.resolve() != CONF:
            raise InputError(f"{path} would be hidden by rlx's own file of that name. Rename it.")


def tuning_words(words: Sequence[str], config_dir: Path | None) -> list[str]:
    """`tuned/<algo>_<env>` holds PPO's settings, so another optimiser gets `tuned/<rl>_<algo>` instead."""
    algo, env, optimizer = (value_of(words, group) for group in ("algo", "env", "rl"))
    name = f"{algo}_{env}" if optimizer in (None, "ppo") else f"{optimizer}_{algo}"
    chosen = any(key_of(word) == "tuned" for word in words)
    return [f"tuned={name}"] if not chosen and name in options_of("tuned", config_dir) else []


def _compose_with_hydra(command: str, words: Sequence[str], config_dir: Path | None) -> DictConfig:
    words = [*words, *tuning_words(words, config_dir)]
    if GlobalHydra.instance().is_initialized():  # as it is in a sweep's jobs
        return hydra.compose(command, list(words), return_hydra_config=True)
    with hydra.initialize_config_search_path([f"file://{each.resolve()}" for each in (CONF, config_dir) if each]):
        return hydra.compose(command, words, return_hydra_config=True)


def compose(command: str, words: Sequence[str], config_dir: Path | None = None) -> Job:
    words = tuple(word for word in words if not key_of(word).startswith("hydra"))
    for group in (*CHOSEN, "tuned"):
        choice = value_of(words, group)
        if choice and choice not in options_of(group, config_dir):
            raise unknown(group, choice, options_of(group, config_dir))
    try:
        config = _compose_with_hydra(command, words, config_dir)
        choices = {group: config.hydra.runtime.choices[group] for group in CHOSEN}
        own_keys = [str(key) for key in config if key != "hydra"]
        nested: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, own_keys), resolve=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise _explain(error, command, words, config_dir) from error
    values = choices | {key: value for key, value in nested.items() if key not in NESTED}
    for group in NESTED:
        if not isinstance(nested.get(group, {}), dict):
            raise InputError(f"{group} is a group of keys: set one of them, as in {group}.KEY=VALUE.")
        values |= {f"{group}.{key}": value for key, value in nested.get(group, {}).items()}
    return _checked(command, words, config_dir, values)


def _explain(error: Exception, command: str, words: Sequence[str], config_dir: Path | None) -> InputError:
    message = str(error) or str(error.__cause__)
    if mistyped := re.match(r"Could not override '([^']+)'", message):
        key = mistyped[1]
        group = key.split(".")[0] if key.split(".")[0] in NESTED else ""
        known = compose(command, [word for word in words if key_of(word) in CHOSEN], config_dir).values
        valid = (
            [each for each in known if each.startswith(f"{group}.")] if group else [k for k in known if "." not in k]
        )
        return unknown("key", key, valid) if valid else InputError(f"{key} needs {group}= to be chosen too.")
    if "Ambiguous value for argument" in message:
        return InputError(f"{message.splitlines()[0]}. To sweep over several values, add -m.")
    if hasattr(error, "override"):
        return InputError(f"cannot read '{error.override}': {message.splitlines()[0]}.")
    return InputError(f"the config cannot be composed: {' '.join(message.split()[:60])}")


def _checked(command: str, words: tuple[str, ...], config_dir: Path | None, values: dict[str, Any]) -> Job:
    for key in TEXT_KEYS:
        if isinstance(values.get(key), str):
            if not values[key]:
                raise InputError(f"{key}= has no value.")
            values[key] = os.path.expanduser(values[key])  # noqa: PTH111 (a Path would rewrite ids and trailing slashes)
    if values.get("rl.name") == "sac" and values.get("env.kind") == "atari":
        raise InputError("rl=sac needs continuous actions, and Atari's are discrete. Use rl=ppo.")
    groups: dict[str, Any] = dict.fromkeys(schemas.SELECTED)
    for group, (selector, default, table) in schemas.SELECTED.items():
        own = schemas.group_of(values, group)
        if own:
            kind = str(own.get(selector, default))
            if kind not in table:
                raise unknown(f"{group}.{selector}", kind, table)
            groups[group] = _typed(table[kind], own, f"{group}.")
    groups |= {
        group: _typed(schema, schemas.group_of(values, group), f"{group}.") for group, schema in schemas.GROUPS.items()
    }
    plain = {key: value for key, value in values.items() if key.split(".")[0] not in NESTED}
    options = _typed(schemas.COMMANDS[command], plain, "")
    job = Job(command, words, config_dir, values, options, **groups)
    _check_together(job)
    typed = {f"{group}.{key}": value for group, each in groups.items() if each for key, value in vars(each).items()}
    return replace(job, values=values | typed | vars(options))


def _typed(schema: type, values: dict[str, Any], prefix: str) -> Any:
    """Checked after composition, since Hydra lets `+algo.lrr=3` through."""
    names = [spec.name for spec in fields(schema)]
    for key in values:
        if key not in names:
            raise unknown("key", prefix + key, [prefix + name for name in names])
    # People write 1e6 for a million steps.
    given: dict[Any, Any] = {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in values.items()}
    try:
        typed = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), given))
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        key = getattr(error, "full_key", None) or "*"
        raise InputError(f"{prefix}{key} has a wrong value: {str(error).splitlines()[0]}.") from error
    settings.check_values(typed, prefix)
    return typed


def _check_together(job: Job) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", job.options.device):
        raise unknown("device", job.options.device, ["auto", "cpu", "cuda", "cuda:N", "mps"])
    if job.pretrain.snippet_min > job.pretrain.snippet_max:
        raise InputError("pretrain.snippet_min is above pretrain.snippet_max. Lower it.")
    if job.mcmc.sampler != "hmc" and job.mcmc.walk_length - job.mcmc.walk_burn_in < 8 * job.mcmc.walk_thin:
        raise InputError("mcmc.walk_length leaves almost no draws after mcmc.walk_burn_in. Raise it, or lower that.")
