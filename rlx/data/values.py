"""Plain values, from memory, a pickle, an `.npy` or a torch file: named arrays, episodes, or a record for each step."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.arrays import shape_of
from rlx.core.errors import InputError, reading
from rlx.core.pickles import Inert, unwrapped
from rlx.data.fields import Request
from rlx.data.flat import read_arrays, read_flat
from rlx.data.names import field_of, spelled
from rlx.data.raw import Raw, from_episodes

NEEDED = (
    "It should hold a dictionary of arrays such as 'observations' and 'actions', or a list with one for each episode."
)


def read_values(path: Path, content: Any, request: Request) -> Raw:
    with reading(path, NEEDED):
        content = unwrapped(content)
        if isinstance(content, np.ndarray) and content.dtype.names:
            content = {name: content[name] for name in content.dtype.names}
        if isinstance(content, Mapping) and not any(map(field_of, content)):
            content = _unnested(content)
        if isinstance(content, Mapping):
            return read_arrays(path, content, request)
        if isinstance(content, np.ndarray | Inert) and getattr(content, "dtype", None) != "O":
            raise InputError(f"{path} holds one array, of shape {np.asarray(content).shape}, and no names. {NEEDED}")
        records = [unwrapped(record) for record in content]
        if records and _is_step(records[0], request):
            return read_flat(path, _columns(records), request)
        return from_episodes(path, [_columns(each) if _holds_records(each) else each for each in records], request)


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) and any(field_of(key) == "observations" for key in value)


def _holds_records(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and _is_record(value[0])


def _unnested(content: Mapping[Any, Any]) -> Any:
    """Episodes by name, or the one entry that holds the data beside notes on it."""
    values = {key: unwrapped(value) for key, value in content.items()}
    if values and all(map(_is_record, values.values())) and (len(values) > 1 or str(*values)[-1:].isdecimal()):
        return [{**episode, "episode": name} for name, episode in values.items()]
    holders = [value for value in values.values() if _is_record(value) or _holds_records(value)]
    return holders[0] if len(holders) == 1 else content


def _is_step(record: Any, request: Request) -> bool:
    """An episode has a row of actions and rewards, and more axes than one observation has."""
    if not isinstance(record, Mapping) or not (key := spelled(record, "observations")):
        return False
    shape, own = shape_of(record, key), request.task.native_spaces[0].shape if request.task else None
    lone = any(not shape_of(record, name) for name in record if field_of(name) in ("actions", "rewards"))
    return shape == own or (lone and len(shape) <= (own != ()))


def _columns(steps: list[Mapping[str, Any]]) -> dict[str, Any]:
    keys = [key for key in steps[0] if field_of(key) or all(key in step for step in steps)]
    return {key: [step[key] for step in steps] for key in keys}
