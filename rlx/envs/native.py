"""Observations and actions as a user's own code has them: in the environment's spaces, one or a batch at a time."""

from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from rlx.core.errors import InputError
from rlx.envs import spaces


def native_observation(native: gym_spaces.Space, obs: np.ndarray) -> Any:
    """The inverse of `convert_observations`, for one."""
    if isinstance(native, gym_spaces.Discrete):
        return int(obs + native.start)
    if spaces.is_image(native):
        return obs.copy() if obs.shape == native.shape else obs.transpose(1, 2, 0).reshape(spaces.shape_of(native))
    return gym_spaces.unflatten(native, obs.copy())


def working_action(native: gym_spaces.Space, action: Any, source: str) -> np.ndarray:
    """Like a network's, a continuous action is clipped to its bounds."""
    try:
        values = np.asarray(action, float).reshape(spaces.shape_of(native))
        if isinstance(native, gym_spaces.Box):
            values = values.clip(native.low, native.high)
        elif (values % 1).any() or values.astype(native.dtype) not in native:
            raise ValueError
        if not np.isfinite(values).all():
            raise ValueError
    except ValueError, TypeError:
        raise InputError(f"{source} returned {action!r:.60}, which is not an action of {native}.") from None
    return spaces.working_actions(native, values[None])[0].astype(spaces.working_action_space(native).dtype)


def as_batch(native: gym_spaces.Space, values: Any, name: str) -> tuple[Any, bool]:
    """One value or many as a batch in the form of gymnasium's vector environments, and whether it was one."""
    try:
        if isinstance(native, gym_spaces.Dict | gym_spaces.Tuple):
            if isinstance(native, gym_spaces.Dict) and isinstance(values, list):
                empty: Any = create_empty_array(native, len(values))
                return concatenate(native, values, empty), False
            keys = list(native.keys()) if isinstance(native, gym_spaces.Dict) else range(len(native))
            parts = {key: as_batch(native[key], values[key], name) for key in keys}  # type: ignore[index]
            return {key: batch for key, (batch, _) in parts.items()}, all(single for _, single in parts.values())
        array, shape = np.asarray(values), native.shape or ()
        single = array.shape == shape or (array.ndim == 0 and shape == (1,))
        if not single and array.shape[1:] != shape and (array.ndim, shape) != (1, (1,)):
            raise ValueError(f"its shape is {array.shape}")
        return array.reshape(-1, *shape).astype(np.uint8 if spaces.is_image(native) else array.dtype), single
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise InputError(f"the {name} is neither one from {native} nor a batch of them ({error}).") from error
