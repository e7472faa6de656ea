"""The `key=value` words of a command line, as typed and as Hydra wants them."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from rlx.core.errors import InputError

TEXT_KEYS = (
    *("run", "demos", "features", "preferences", "reward", "init", "policy_features", "posterior", "policy", "out"),
    *("env.file", "env.id", "wandb.project", "wandb.entity"),
)
"""Their values are taken as they stand, whatever Hydra's grammar would make of them."""


def key_of(word: str) -> str:
    return word.partition("=")[0].lstrip("+~")


def value_of(words: Iterable[str], key: str) -> str | None:
    """The last value given for a key, without the quotes that `for_hydra` adds."""
    values = [word.partition("=")[2] for word in words if key_of(word) == key]
    return _unquote(values[-1]) if values else None


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "'\""


def _unquote(text: str) -> str:
    return re.sub(r"\\(['\"])", r"\1", text[1:-1]) if _is_quoted(text) else text


def quote(text: str) -> str:
    return text if _is_quoted(text) or text == "null" else QuotedString(text, Quote.single).with_quotes()


def _split(text: str) -> list[str]:
    """Split at commas, but not within quotes or within the name of a file that exists."""
    pieces, items = re.findall(r"""\s*(?:'[^']*'|"[^"]*")\s*(?=,|$)|[^,]+""", text), []
    while pieces:
        longer = (count for count in range(min(len(pieces), 4), 1, -1) if _exists(",".join(pieces[:count])))
        count = next(longer, 1)
        items.append(",".join(pieces[:count]).strip())
        pieces = pieces[count:]
    return items


def _exists(text: str) -> bool:
    return len(text.encode()) < 255 and Path(text.strip()).exists()


def for_hydra(word: str, sweep: bool) -> str:
    key, equals, value = word.partition("=")
    if not equals and not word.startswith("~"):
        raise InputError(f"'{word}' is not of the form key=value. A path with spaces needs the shell's quotes.")
    if key in TEXT_KEYS and value:
        return f"{key}={','.join(map(quote, _split(value) if sweep else [value]))}"
    if key in ("policies", "runs") and value != "null":
        if value.startswith("[") and value.endswith("]"):
            lists = [_split(each) for each in (re.split(r"\],\s*\[", value[1:-1]) if sweep else [value[1:-1]])]
        else:
            lists = [[each] for each in _split(value)] if sweep else [_split(value)]
        return f"{key}=" + ",".join(f"[{','.join(map(quote, items))}]" for items in lists)
    # An environment's arguments are open-ended, so a new one needs no plus sign.
    return f"++{word}" if key.startswith("env.kwargs") else word


def for_shell(words: Iterable[str]) -> str:
    """The words as a person would type them."""
    plain = []
    for word in words:
        key, _, value = word.partition("=")
        if key in TEXT_KEYS:
            word = f"{key}={_unquote(value)}"
        plain.append(word.removeprefix("++") if key.startswith("++env.kwargs") else word)
    return shlex.join(plain)
