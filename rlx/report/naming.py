"""Short names for tasks and methods, which say what sets each apart."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.core.errors import InputError
from rlx.methods.base.method import title_of
from rlx.store.folders import StageFolder

CLONING, CONSTANT, DEMONSTRATOR = "Cloning", "Constant reward", "Demonstrator"
EMPTY: tuple[Any, ...] = (None, "", [], {})
INPUTS = ("demos", "features", "preferences", "init", "reward", "posterior")
"""Each task has its own, so they name a method only where nothing else does."""
MOST_KEYS, LONGEST = 3, 64


@dataclass(frozen=True)
class Described:
    folder: str
    settings: dict[str, Any]
    identity: dict[str, Any]
    """The settings as they are compared, with digests for files."""


def control(settings: dict[str, Any]) -> str | None:
    return (
        CLONING
        if title_of(settings["algo.name"]) == CLONING
        else CONSTANT
        if settings.get("reward") == "constant"
        else None
    )


def env(settings: dict[str, Any]) -> str:
    return settings.get("env.id") or settings.get("env.game") or settings.get("env") or "features"


def shorten(text: str, most: int = LONGEST) -> str:
    return text if len(text) <= most else f"{text[: most // 3]}...{text[most // 3 + 3 - most :]}"


def distinct(names: Sequence[str]) -> list[str]:
    """Names that would be alike get numbers."""
    counts, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name} #{seen[name]}" if counts[name] > 1 else name)
    return numbered


def tasks(described: Sequence[Described]) -> list[str]:
    """One environment under other `env.*` keys is another task."""
    keys = [{key: value for key, value in each.identity.items() if key.startswith("env.")} for each in described]
    envs = [env(each.settings) for each in described]
    identities = [(name, json.dumps(own, sort_keys=True)) for name, own in zip(envs, keys, strict=True)]
    differing = {
        name: _differing([own for own, of in zip(keys, envs, strict=True) if of == name]) for name in set(envs)
    }
    names = {
        identity: _title(name, _details(each, [key for key in differing[name] if key in each.identity]))
        for identity, name, each in zip(identities, envs, described, strict=True)
    }
    names = dict(zip(names, distinct(list(names.values())), strict=True))
    return [names[identity] for identity in identities]


def methods(described: Sequence[Described], tasks: Sequence[str]) -> list[str]:
    """The algorithm with the keys that were typed for it, and then whatever tells rivals on one task apart."""
    rivals = defaultdict(list)
    names: dict[int, str] = {}
    for index, (each, task) in enumerate(zip(described, tasks, strict=True)):
        rivals[task, _algorithm(each), *_details(each, _typed(each))].append(index)
    for (_, algorithm, *typed), indices in rivals.items():
        keys = _differing([described[index].identity for index in indices])
        by_keys = 0 < len(keys) <= MOST_KEYS or len(indices) == 1
        titles = [
            _title(algorithm, [*typed, *(_details(described[i], keys) if by_keys else [described[i].folder])])
            for i in indices
        ]
        names |= zip(indices, titles, strict=True)
    for task in set(tasks):
        indices = [index for index, of in enumerate(tasks) if of == task]
        names |= zip(indices, distinct([names[index] for index in indices]), strict=True)
    return [names[index] for index in range(len(described))]


def _algorithm(described: Described) -> str:
    settings, reward = described.settings, described.settings.get("reward")
    if control(settings) == CONSTANT:
        return CONSTANT
    title = title_of(settings["algo"])
    if not reward:
        return f"{title} on the true reward" if settings["algo.name"] == "rl" else title
    with suppress(InputError, OSError):
        for folder in (Path(reward), Path(reward, f"seed_{settings.get('seed')}")):
            if manifest := StageFolder(folder).manifest():
                return f"{title} on {title_of(manifest['settings']['algo'])}"
    return f"{title} on a learned reward"


def _typed(described: Described) -> list[str]:
    """A folder that rlx chose is named by the keys that were not at their defaults."""
    named = {*re.findall(r"[/,]([\w.]+)=", described.folder), *["rl"] * (described.settings.get("rl", "ppo") != "ppo")}
    return sorted(key for key in named & {*described.settings} if key not in INPUTS and not key.startswith("env"))


def _differing(identities: Sequence[dict[str, Any]]) -> list[str]:
    keys = {key for each in identities for key in each}
    return sorted(key for key in keys if any(each.get(key) != identities[0].get(key) for each in identities))


def _details(described: Described, keys: Sequence[str]) -> list[str]:
    values = described.settings | {"reward": described.identity.get("reward", "").removeprefix("outputs/")}
    shown = {key: "default" if values.get(key) in EMPTY else values[key] for key in keys}
    return [f"{key.removeprefix('algo.').removeprefix('env.')}={value}" for key, value in shown.items()]


def _title(name: str, details: Sequence[str]) -> str:
    return f"{name} ({shorten(', '.join(details))})" if details else name
