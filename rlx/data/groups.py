"""Files that name each episode's arrays: HDF5 with a group for each, as robomimic and robosuite write, and d3rlpy 2."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import InputError, unknown
from rlx.data.fields import Request
from rlx.data.names import field_of, label, listed, natural

GROUPED = re.compile(r"(?P<group>\D*(?P<number>\d+))/(?P<name>.+)")
D3RLPY = re.compile(r"(?P<name>\D+)_(?P<group>(?P<number>\d+))(_(?P<part>\d+))?")
log = logging.getLogger(__name__)


def grouped_episodes(path: Path, source: Mapping[str, Any], request: Request) -> list[dict[str, Any]]:
    """A record for each episode, in the order of their numbers. There are none if the file has another layout."""
    pattern, groups = D3RLPY if "num_episodes" in source else GROUPED, defaultdict[str, dict[str, Any]](dict)
    flat = any(field_of(key) in ("observations", "actions") for key in source if not pattern.fullmatch(str(key)))
    for match in filter(None, () if flat else (pattern.fullmatch(str(name)) for name in source)):
        name = "/".join(filter(None, (match["name"], match.groupdict().get("part"))))
        groups[match["group"]] |= {name: source[match[0]], "episode": int(match["number"])}
    if groups and pattern is D3RLPY and len(groups) != (stated := int(np.asarray(source["num_episodes"]))):
        raise InputError(f"{path} states {stated:,} episodes, but holds {len(groups):,}. Write it again.")
    names = sorted(groups, key=natural)
    if request.demo_mask:
        names = _masked(path, source, request.demo_mask, names)
    episodes = [groups[name] for name in names]
    if names and names[0].startswith("data/demo_"):
        _note_robomimic(path, source, episodes, request)
    return episodes


def _masks(source: Mapping[str, Any]) -> list[str]:
    return [name.removeprefix("mask/") for name in map(str, source) if name.startswith("mask/")]


def _masked(path: Path, source: Mapping[str, Any], mask: str, names: list[str]) -> list[str]:
    if not _masks(source):
        raise InputError(f"{path} has no masks, so demo_mask={mask} chooses nothing. Leave it out.")
    if mask not in _masks(source):
        raise unknown("demo_mask", mask, _masks(source))
    chosen = {f"data/{label(name)}" for name in np.ravel(source[f"mask/{mask}"])}
    if missing := sorted(chosen.difference(names), key=natural):
        raise InputError(f"{path}: the mask '{mask}' lists {listed(missing)}, which the file does not hold.")
    if not chosen:
        raise InputError(f"{path}: the mask '{mask}' lists no episodes. Choose another demo_mask.")
    return [name for name in names if name in chosen]


def _note_robomimic(path: Path, source: Mapping[str, Any], episodes: list[dict[str, Any]], request: Request) -> None:
    for episode in episodes:
        if "dones" in episode:  # set on every step of success, on the last step, or on both
            episode["next.done"] = episode.pop("dones")
    if _masks(source) and not request.demo_mask:
        log.info(f"{path}: all episodes are read. demo_mask= chooses among {listed(_masks(source))}.")
    if not request.obs_keys and [name for name in episodes[0] if field_of(name) == "observations"] == ["states"]:
        log.warning(
            f"{path} has only 'states', which are read as the observations. In robosuite they are the simulator's, "
            "with its clock first; robomimic's dataset_states_to_obs.py makes observations from them."
        )
