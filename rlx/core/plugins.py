"""The user's own code: registered methods, networks, losses and wrappers, and callables named `module:name`.

Only the user's overrides and files, and installed entry points, cause an import here. A run folder never does.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import make_dataclass
from functools import cache, partial, reduce
from importlib import import_module, metadata
from typing import Any

from rlx.core.errors import InputError, RlxError, unknown
from rlx.core.settings import checked

REGISTERED: dict[str, dict[str, Any]] = {kind: {} for kind in ("method", "network", "loss", "wrapper")}
_imported: set[str] = set()
_given: dict[str, Any] = {}


def register[T](kind: str, name: str | None = None) -> Callable[[T], T]:
    """A decorator that makes a class or function available under `name`, by default its own in lower case."""
    if kind not in REGISTERED:
        raise unknown("kind of plug-in", kind, REGISTERED)

    def decorate(plugin: Any) -> Any:
        key = name or plugin.__name__.lower()
        owner = REGISTERED[kind].get(key, plugin).__module__
        if owner != plugin.__module__ or not key.isidentifier():
            raise InputError(f"{plugin.__module__} cannot name a {kind} '{key}': it is taken, or is not one word.")
        REGISTERED[kind][key] = plugin
        return plugin

    return decorate


def import_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        try:
            import_module(module)
        except RlxError:
            raise
        except Exception as error:
            cure = "Name a module that is installed, or is in the working directory."
            raise InputError(f"{module} cannot be imported ({type(error).__name__}: {error}). {cure}") from error
        _imported.add(module)


@cache
def import_installed() -> None:
    import_plugins(entry.module for entry in metadata.entry_points(group="rlx.plugins"))


def require(modules: Iterable[str], needed_by: object) -> None:
    """Refuse to go on without the plug-ins that a run was made with."""
    for module in modules:
        import_installed()
        if module not in sys.modules:
            raise InputError(f"{needed_by} needs the plug-in {module}. If you trust it, add plugins={module}.")


def name_of(plugin: Any) -> str:
    """A name that `lookup` knows, for a callable that is handed over in Python."""
    name = f"{plugin.__module__}:{getattr(plugin, '__name__', type(plugin).__name__).strip('<>')}"
    while _given.setdefault(name, plugin) is not plugin:
        name += "_"
    return name


def lookup(kind: str, name: str) -> Any:
    module, colon, attribute = name.partition(":")
    if not colon:
        if name not in REGISTERED[kind]:
            import_installed()
        if name not in REGISTERED[kind]:
            raise InputError(f"{unknown(kind, name, REGISTERED[kind] or ['none'])} A plug-in needs plugins=MODULE.")
        return REGISTERED[kind][name]
    if name in _given:
        return _given[name]
    try:
        found: Any = reduce(getattr, attribute.split("."), sys.modules[module]) if module in sys.modules else None
    except AttributeError:
        raise InputError(f"{module} has no '{attribute}'. Check the name of the {kind}.") from None
    # A run folder may hold this name, so from a module that the user has not named only a wrapper class will do.
    wraps = kind == "wrapper" and any(base.__module__ == "gymnasium.core" for base in getattr(found, "__mro__", ()))
    if module not in _imported and not wraps:
        raise InputError(f"the {kind} {name} needs the module {module}. If you trust it, add plugins={module}.")
    return found


def parse(spec: Any) -> tuple[str, dict[str, Any]]:
    """The name and the arguments of `name`, `name(key=value)` or, as the RL Zoo writes it, `{name: {key: value}}`."""
    try:
        if isinstance(spec, dict):
            ((name, arguments),) = spec.items()
            return name, dict(arguments or {})
        name, bracket, rest = spec.partition("(")
        call = ast.parse(f"f({rest if bracket else ')'}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError
        return name.strip(), {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except ValueError, SyntaxError, AttributeError, TypeError:
        raise InputError(f"cannot read '{spec}'. Write name or name(key=value), with Python's literals.") from None


def schema_of(plugin: Any) -> Any:
    """A method's keys are its `Settings`, and another plug-in's are its keyword-only parameters."""
    if hasattr(plugin, "Settings"):
        return plugin.Settings
    specs: list[Any] = []
    for each in inspect.signature(plugin, eval_str=True).parameters.values():
        if each.kind is each.KEYWORD_ONLY:
            default = [] if each.default is each.empty else [each.default]
            specs.append((each.name, Any if each.annotation is each.empty else each.annotation, *default))
    return make_dataclass("Keys", specs, frozen=True, kw_only=True)


def bind(kind: str, spec: Any) -> partial[Any]:
    """The plug-in with its arguments, which are checked if it is a registered one."""
    name, arguments = parse(spec)
    plugin = lookup(kind, name)
    return partial(plugin, **(arguments if ":" in name else vars(checked(schema_of(plugin), arguments, f"{name}."))))


def modules_in(specs: Sequence[Any]) -> list[str]:
    """The modules that must be imported for those of `specs` that are of the form `module:name`."""
    names = (parse(spec)[0] for spec in specs)
    return [name.partition(":")[0] for name in names if ":" in name and name not in _given]
