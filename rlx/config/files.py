"""The config files that a job can choose from: rlx's own, the user's, and those made for plug-in methods."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from pathlib import Path

import yaml

from rlx.config.overrides import key_of, value_of
from rlx.core import plugins
from rlx.core.errors import InputError
from rlx.core.text import read_text
from rlx.store.files import write_text

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SUFFIXES = (".yaml", ".yml")


def names_in(folder: Path | None, group: str) -> set[str]:
    return {path.stem for path in (folder / group).glob("*") if path.suffix.lower() in SUFFIXES} if folder else set()


def options_of(group: str, config_dir: Path | None, wanted: str | None = None) -> list[str]:
    """Installed plug-ins are looked for only if the `wanted` option is not among the files."""
    found = names_in(CONF, group) | names_in(config_dir, group)
    if group == "algo" and wanted not in found:
        plugins.import_installed()
        found |= set(plugins.REGISTERED["method"])
    return sorted(found)


def lineage(algo: str | None) -> list[str]:
    """A method's name, and for a plug-in those of the methods that it derives from."""
    methods = plugins.REGISTERED["method"]
    if algo not in methods or algo in names_in(CONF, "algo"):
        return [str(algo)]
    return [name for base in methods[algo].__mro__ for name, method in methods.items() if method is base]


def tuning(overrides: Sequence[str], config_dir: Path | None) -> list[str]:
    """The overrides that load a job's tuned settings.

    rlx's own files are for PPO, so another optimiser gets only their `algo` keys. The user's are for every optimiser.
    """
    algo, env, optimizer = (value_of(overrides, group) for group in ("algo", "env", "rl"))
    typed, every = {*map(key_of, overrides)}, options_of("tuned", config_dir)
    name = next(
        (name for each in (*lineage(algo), *["rl"] * (algo == "prefs")) if (name := f"{each}_{env}") in every), None
    )
    if name is None or "tuned" in typed:
        return []
    if optimizer in (None, "ppo") or name in names_in(config_dir, "tuned"):
        return [f"tuned={name}"]
    own = yaml.safe_load((CONF / f"tuned/{name}.yaml").read_text()).get("algo", {})
    return [f"algo.{key}={value}" for key, value in own.items() if f"algo.{key}" not in typed]


def write_added_files(folder: Path, config_dir: Path | None) -> None:
    """Write the user's files, as Hydra can read them, and a file for each plug-in method that has none."""
    if config_dir and not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder.")
    written: dict[Path, Path] = {}
    for parent, folders, files in config_dir.walk() if config_dir and config_dir.resolve() != CONF else []:
        folders[:] = [name for name in folders if name[0] != "." and name != "outputs"]
        for path in (parent / name for name in files if name[0] != "." and Path(name).suffix.lower() in SUFFIXES):
            relative = path.relative_to(config_dir or "").with_suffix(".yaml")
            if (CONF / relative).exists() or written.setdefault(relative, path) != path:
                raise InputError(f"{path} would be hidden by {written.get(relative, "rlx's own file")}. Rename it.")
            write_text(folder / relative, read_text(path) if path.stat().st_size else "")
    for name in set(plugins.REGISTERED["method"]) - names_in(CONF, "algo") - names_in(config_dir, "algo"):
        write_text(folder / f"algo/{name}.yaml", f"# @package _global_\n{yaml.safe_dump(_defaults(name))}")


def _defaults(name: str) -> dict[str, object]:
    """Those of the method that it derives from, and then its own."""
    method, parents = plugins.REGISTERED["method"][name], lineage(name)[1:2]
    values = {
        spec.name: spec.default_factory() if spec.default_factory is not MISSING else spec.default
        for spec in fields(method.Settings)
    }
    own = {key: value for key, value in values.items() if value is not MISSING}
    budget = {"steps": method.steps} if hasattr(method, "steps") else {}
    return {"defaults": [*parents, "_self_"], "algo": own | {"name": name}} | budget
