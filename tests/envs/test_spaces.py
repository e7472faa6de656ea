"""Actions on their way back to the environment's own space, and observations that are not numbers."""

import numpy as np
import pytest
from gymnasium import spaces

from rlx.core.errors import InputError
from rlx.envs.spaces import native_actions, working_action_space, working_observation_space


def test_integer_actions_are_rounded():
    actions = native_actions(spaces.Box(-3, 3, (4,), np.int64), np.float32([[0.9, -0.9, 2.6, 0.4]]))
    assert actions.tolist() == [[1, -1, 3, 0]]


@pytest.mark.parametrize(
    "native",
    [
        spaces.Box(-0.1, 0.3, (2, 2), np.float64),
        spaces.Box(-0.1, 0.3, (2,), np.float16),
        spaces.Box(0, 2**31 - 1, (1,), np.int32),
        spaces.Box(0, 255, (1,), np.uint8),
    ],
)
def test_actions_at_the_working_bounds_are_the_environments_own_bounds(native):
    working = working_action_space(native)
    actions = native_actions(native, np.stack([working.low, working.high]))
    assert actions.dtype == native.dtype and actions.tolist() == [native.low.tolist(), native.high.tolist()]


class Mission(spaces.Space):
    """Like MiniGrid's, it does not say whether it can be flattened."""


@pytest.mark.parametrize("part", [spaces.Text(9), Mission(), spaces.Sequence(spaces.Discrete(2))])
def test_an_observation_that_is_not_numbers_is_refused_by_name(part):
    with pytest.raises(InputError, match=rf"\['mission'\] is from a {type(part).__name__} space.*FilterObservation"):
        working_observation_space(spaces.Dict({"direction": spaces.Discrete(4), "mission": part}))
