"""A digest of the user's own source code, so that a result is not taken for that of an edited environment."""

import ast
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlx.store.files import digest_values

LIBRARIES = ("rlx", "gymnasium")
"""Their versions are in the manifest instead."""
INSTALLED = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}
_parsed: dict[str, tuple[Any, ast.Module | None]] = {}


def source_digest(things: Iterable[Any]) -> str | None:
    """Of the modules that define these classes, functions or modules, and of the user's modules that they import."""
    sources: dict[str, str] = {}
    for thing in (base for each in things for base in getattr(each, "__mro__", [each])):
        name = thing.__name__ if inspect.ismodule(thing) else thing.__module__
        if name == "__main__":  # a script or a notebook holds much else, which changes all the time
            sources[repr(getattr(thing, "__qualname__", name))] = "".join(_definitions(thing))
        elif name.partition(".")[0] not in (*LIBRARIES, *sys.stdlib_module_names, "torch"):
            _add_module(name, name.partition(".")[0], sources)
    return digest_values(sources) if sources else None


def _add_module(name: str, package: str, sources: dict[str, str]) -> None:
    file, top = getattr(sys.modules.get(name), "__file__", None) or "", name.partition(".")[0]
    foreign = top != package and any(Path(file).is_relative_to(folder) for folder in INSTALLED)
    if name in sources or top in LIBRARIES or foreign or not file.endswith(".py") or not (tree := _tree(name, file)):
        return
    sources[name] = ast.unparse(tree)  # without comments or layout
    for node in tree.body:  # an import inside a function has run by now in some processes and not in others
        if isinstance(node, ast.Import):
            imported = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (sys.modules[name].__package__ or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), sys.modules[name].__package__)
            imported = [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        else:
            continue
        for each in imported:
            _add_module(each, package, sources)


def _tree(name: str, file: str) -> ast.Module | None:
    """As it was when first seen, until the module is loaded again: that is the code which runs."""
    spec = sys.modules[name].__spec__
    if name not in _parsed or _parsed[name][0] is not spec:
        _parsed[name] = spec, ast.parse(Path(file).read_bytes()) if Path(file).is_file() else None
    return _parsed[name][1]


def _definitions(thing: Any) -> Iterator[str]:
    """The text of a function or of a class's methods, and the plain values that they refer to."""
    for member in [v for k, v in vars(thing).items() if k != "__firstlineno__"] if inspect.isclass(thing) else [thing]:
        values = [member]
        if inspect.isfunction(member):
            values = list(inspect.getclosurevars(member).globals.values())
            with suppress(OSError):
                yield inspect.getsource(member)
        yield from (repr(value) for value in values if isinstance(value, float | int))
