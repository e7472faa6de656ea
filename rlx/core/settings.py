"""Typed, checked settings. Each layer has its own schemas; the values, and what each one means, are in `conf/`."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, dataclass_transform

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlx.core.errors import InputError, unknown


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True)
class Settings:
    """Every subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def check(self) -> None:
        """Refuse values that do not go together."""


def setting(default: Any = MISSING, **metadata: Any) -> Any:
    """`help` is shown for a plug-in's key. A `later` setting plays no part in training."""
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def within(low: float, high: float = math.inf, *, strict: bool = False, **options: Any) -> Any:
    """A number from `low` to `high`, both excluded if `strict`."""
    return setting(range=(low, high, strict), **options)


def derived(spec: Any, stand_in: Any) -> Any:
    """A setting that may be null in a config, for a rule to fill in before it is read."""
    return setting(**spec.metadata, stand_in=stand_in)


def positive(**options: Any) -> Any:
    return within(0, strict=True, **options)


def one_of(*choices: str, **options: Any) -> Any:
    return setting(choices=choices, **options)


def group_of(flat: Mapping[str, Any], group: str) -> dict[str, Any]:
    """One group's values out of dotted keys."""
    return {key.removeprefix(f"{group}."): value for key, value in flat.items() if key.startswith(f"{group}.")}


def checked(schema: Any, values: Mapping[str, Any], prefix: str) -> Any:
    """The values as a `schema`. They are checked after composition, since Hydra lets `+algo.lrr=3` through."""
    names = [spec.name for spec in fields(schema)]
    for key in values:
        if key not in names:
            raise unknown("key", prefix + key, [prefix + name for name in names])
    # People write 1e6 for a million steps.
    given: dict[Any, Any] = {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in values.items()}
    unset = {
        spec.name: spec.metadata["stand_in"]
        for spec in fields(schema)
        if "stand_in" in spec.metadata and given.get(spec.name) is None
    }
    try:
        typed: Any = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), given | unset))
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        key = getattr(error, "full_key", None) or "*"
        raise InputError(f"{prefix}{key} has a wrong value: {str(error).splitlines()[0]}.") from error
    for spec in fields(schema):
        if (value := getattr(typed, spec.name)) is not None:
            _check_value(prefix + spec.name, value, spec.metadata)
    if isinstance(typed, Settings):
        typed.check()
    return replace(typed, **dict.fromkeys(unset))


def _check_value(key: str, value: Any, allowed: Mapping[str, Any]) -> None:
    if "choices" in allowed and value not in allowed["choices"]:
        raise unknown(f"value of {key}", value, allowed["choices"])
    if "range" in allowed:
        low, high, strict = allowed["range"]
        for number in value if isinstance(value, list) else [value]:
            if not (math.isfinite(number) and (low < number < high if strict else low <= number <= high)):
                sides = ("above", "below") if strict else ("at least", "at most")
                upper = f" and {sides[1]} {high:,}" if math.isfinite(high) else ""
                raise InputError(f"{key}={value} is out of range: it must be {sides[0]} {low:,}{upper}.")
