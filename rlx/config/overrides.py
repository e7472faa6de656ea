"""`key=value` overrides: as typed, as given in Python, and as Hydra wants them."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from rlx.core import plugins
from rlx.core.errors import InputError

CHOSEN = ("algo", "env", "rl", "pretrain")
"""The groups whose file is picked by name."""
TEXT_KEYS = (
    *("run", "demos", "features", "preferences", "reward", "init", "policy_features", "posterior", "policy", "out"),
    *("env.file", "env.id", "wandb.project", "wandb.entity", "algo.network", "rl.network"),
)
"""Their values are taken as they stand, whatever Hydra's grammar would make of them."""
LIST_KEYS = ("policies", "runs", "plugins", "env.wrappers", "pretrain.losses")
"""And so are these lists' items."""
OPEN_KEYS = ("env.kwargs", "env.wrappers")
"""They need no plus sign, whether or not the environment's file has them."""
ITEM = re.compile(r"""\s*(?:'[^']*'|"[^"]*"|[\w.:]+\((?:[^()]|\([^()]*\))*\))\s*(?=,|$)|[^,]+""")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def value_of(overrides: Iterable[str], key: str) -> str | None:
    """The last value given for a key, without the quotes that `for_hydra` adds."""
    values = [each.partition("=")[2] for each in overrides if key_of(each) == key]
    return _unquote(values[-1]) if values else None


def items_of(overrides: Iterable[str], key: str) -> list[str]:
    return [_unquote(item) for item in _split((value_of(overrides, key) or "[]")[1:-1])]


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "'\""


def _unquote(text: str) -> str:
    return re.sub(r"\\(['\"])", r"\1", text[1:-1]) if _is_quoted(text) else text


def quote(text: str) -> str:
    return text if _is_quoted(text) or text == "null" else QuotedString(text, Quote.single).with_quotes()


def _split(text: str) -> list[str]:
    """Split at commas, but not within quotes, a call's arguments, or the name of a file that exists."""
    pieces, items = ITEM.findall(text), []
    while pieces:
        longer = (count for count in range(min(len(pieces), 4), 1, -1) if _exists(",".join(pieces[:count])))
        count = next(longer, 1)
        items.append(",".join(pieces[:count]).strip())
        pieces = pieces[count:]
    return items


def _exists(text: str) -> bool:
    return len(text.encode()) < 255 and Path(text.strip()).exists()


def for_hydra(override: str, sweep: bool = False) -> str:
    key, equals, value = override.partition("=")
    if not equals and not override.startswith("~"):
        raise InputError(f"'{override}' is not of the form key=value. A path with spaces needs the shell's quotes.")
    if key in TEXT_KEYS and value:
        override = f"{key}={','.join(map(quote, _split(value) if sweep else [value]))}"
    elif key in LIST_KEYS and value != "null":
        if value.startswith("[") and value.endswith("]"):
            lists = [_split(each) for each in (re.split(r"\],\s*\[", value[1:-1]) if sweep else [value[1:-1]])]
        else:
            lists = [[each] for each in _split(value)] if sweep else [_split(value)]
        override = f"{key}=" + ",".join(f"[{','.join(map(quote, items))}]" for items in lists)
    return f"++{override}" if key.startswith(OPEN_KEYS) else override


def for_shell(overrides: Iterable[str]) -> str:
    """As a person would type them."""
    plain = []
    for override in overrides:
        key, _, value = override.partition("=")
        if key in TEXT_KEYS:
            override = f"{key}={_unquote(value)}"
        elif key_of(key) in LIST_KEYS:
            override = f"{key}={re.sub(r"'([\w.:/-]+)'", r'\1', value)}"
        plain.append(override.removeprefix("++") if key_of(key).startswith(OPEN_KEYS) else override)
    return shlex.join(plain)


def from_python(keys: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Keyword arguments as overrides. A dictionary stands for the keys beneath its own."""
    for name, value in keys.items():
        key = prefix + name
        if isinstance(value, Mapping):
            yield from from_python(value, f"{key}.")
        elif key in (*CHOSEN, "tuned"):
            yield from [f"{key}={value}"] if value else ["~tuned"] * (key == "tuned")
        else:
            if key in LIST_KEYS and value is not None:
                items = value if isinstance(value, list | tuple) else [value]
                value = [_as_call(*plugins.parse(each)) if isinstance(each, dict) else each for each in items]
            yield f"{'++' * key.startswith(OPEN_KEYS)}{key}={_literal(value)}"


def _as_call(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def _literal(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else plugins.name_of(value) if callable(value) else value
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, str | os.PathLike):
        return QuotedString(os.fspath(value), Quote.single).with_quotes()
    if not isinstance(value, float | int | None):
        raise InputError(f"{value!r:.60} cannot be a setting. Give a number, text, a path or a list.")
    return "null" if value is None else str(value).lower()
