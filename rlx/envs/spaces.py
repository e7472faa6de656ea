"""The few kinds of space that rlx works with, and how other spaces become one of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.core.errors import InputError

SMALLEST_IMAGE = 36
"""Below this side the convolutions do not fit, and an image is treated as a vector."""


def shape_of(space: spaces.Space) -> tuple[int, ...]:
    assert space.shape is not None
    return space.shape


def is_image(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) not in (2, 3):
        return False
    return sorted(space.shape)[-2] >= SMALLEST_IMAGE


def visible_pixels(shape: Sequence[int], mask: Sequence[Sequence[int]] | None) -> np.ndarray:
    """[row, column]: what a mask leaves of an image of this shape."""
    visible = np.ones(shape[-2:], bool)
    for top, bottom, *sides in mask or ():
        visible[top : bottom + 1, slice(sides[0], sides[1] + 1) if sides else slice(None)] = False
    return visible


def _channels_last(space: spaces.Space) -> bool:
    shape = shape_of(space)
    return len(shape) == 3 and shape[2] < shape[0]


def working_observation_space(native: spaces.Space) -> spaces.Space:
    if isinstance(native, spaces.Discrete):
        return spaces.Discrete(int(native.n))
    if is_image(native):
        return spaces.Box(0, 255, convert_observations(native, native.sample()[None]).shape[1:], np.uint8)
    _check_numbers(native, "observation")
    flat = spaces.flatten_space(native)
    assert isinstance(flat, spaces.Box)
    with np.errstate(over="ignore"):
        return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))


def _check_numbers(space: spaces.Space, name: str) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            _check_numbers(part, f"{name}[{key!r}]")
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(
            f"the environment's {name} is from a {type(space).__name__} space, not a fixed number of numbers. "
            "Wrap the environment so that it is encoded or left out, as by gymnasium's FilterObservation."
        )


def convert_observations(native: spaces.Space, batch: Any) -> np.ndarray:
    """Turn a batch of the environment's own observations into the working form."""
    if isinstance(native, spaces.Discrete):
        return np.asarray(batch, np.int64) - int(native.start)
    if is_image(native):
        if _channels_last(native):
            return np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        return batch[:, None] if batch.ndim == 3 else batch
    return _flatten(native, batch)


def _flatten(space: spaces.Space, batch: Any) -> np.ndarray:
    """Gymnasium's `flatten`, for a whole batch at once."""
    if isinstance(space, spaces.Dict):
        return np.hstack([_flatten(part, batch[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.hstack([_flatten(part, batch[index]) for index, part in enumerate(space)])
    rows = np.asarray(batch).reshape(len(batch), -1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        columns = zip((rows - np.ravel(space.start)).T, sizes, strict=True)
        rows = np.hstack([column[:, None] == np.arange(size) for column, size in columns])
    return rows.astype(np.float32, copy=False)


def working_action_space(native: spaces.Space) -> spaces.Space:
    if isinstance(native, spaces.Discrete):
        return spaces.Discrete(int(native.n))
    if isinstance(native, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(native.nvec.ravel())
    if isinstance(native, spaces.MultiBinary):
        return spaces.MultiDiscrete(np.full(native.shape, 2).ravel())
    if isinstance(native, spaces.Box):
        with np.errstate(over="ignore"):
            return spaces.Box(native.low.ravel().astype(np.float32), native.high.ravel().astype(np.float32))
    raise InputError(f"actions from {native} are not supported. Use Box, Discrete, MultiDiscrete or MultiBinary.")


def native_actions(native: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """Turn a batch of working actions into the environment's own."""
    shaped = actions.reshape(len(actions), *shape_of(native)) + getattr(native, "start", 0)
    if isinstance(native, spaces.Box) and native.dtype != np.float32:
        # The working bounds are the nearest float32 values, which may lie just outside.
        exact = shaped.astype(np.float64)
        shaped = (exact if np.issubdtype(native.dtype, np.floating) else exact.round()).clip(native.low, native.high)
    return shaped.astype(native.dtype, copy=False)


def working_actions(native: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """The inverse of `native_actions`."""
    shifted = actions - native.start if hasattr(native, "start") else actions
    return shifted if isinstance(native, spaces.Discrete) else shifted.reshape(len(actions), -1)


def choice_counts(space: spaces.Space) -> list[int]:
    """The number of options in each part of a discrete space."""
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return [int(space.n)] if isinstance(space, spaces.Discrete) else space.nvec.tolist()


def describe(space: spaces.Space) -> dict[str, Any]:
    """A working space as JSON values."""
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"nvec": space.nvec.tolist()}
    if is_image(space):
        return {"image": list(shape_of(space))}
    assert isinstance(space, spaces.Box)
    return {"low": space.low.tolist(), "high": space.high.tolist()}


def rebuild(description: dict[str, Any]) -> spaces.Space:
    """The inverse of `describe`."""
    if "n" in description:
        return spaces.Discrete(description["n"])
    if "nvec" in description:
        return spaces.MultiDiscrete(description["nvec"])
    if "image" in description:
        return spaces.Box(0, 255, tuple(description["image"]), np.uint8)
    return spaces.Box(np.array(description["low"], np.float32), np.array(description["high"], np.float32))


def in_words(space: spaces.Space) -> str:
    """A space's size for a message. Two spaces with the same words fit the same networks."""
    if isinstance(space, spaces.Box):
        return shape_in_words(space.shape)
    return f"one of {' x '.join(map(str, choice_counts(space)))} choices"


def shape_in_words(shape: tuple[int, ...]) -> str:
    return "1 value" if np.prod(shape) == 1 else f"{' x '.join(map(str, shape))} values"
