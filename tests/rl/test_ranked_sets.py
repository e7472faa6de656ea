"""The bundled ranked sets, which early checkpoints of `algo=rl` rolled out."""

from pathlib import Path

import numpy as np
import pytest
from conftest import result, task_of

import rlx

PRESETS = ["cartpole", "acrobot", "pendulum", "swimmer", "walker2d", "ant", "pointmaze_left", "transfer_ant"]


@pytest.mark.parametrize("env", PRESETS)
def test_a_presets_ranked_set_runs_from_poor_to_mediocre(env):
    path = Path(rlx.__file__).parent / "data/bundled" / f"{task_of(f'env={env}').name}.ranked.npz"
    with np.load(path) as arrays:
        ends = np.flatnonzero(arrays["terminals"] | arrays["timeouts"])
        returns = np.sort(np.add.reduceat(arrays["rewards"], [0, *ends[:-1] + 1]))
    assert len(returns) >= 12 and np.diff(returns).min() > 0.03 * np.ptp(returns)
    best = result("demos", f"env={env}", f"demos={path}")["return_max"]
    assert best == pytest.approx(returns[-1], rel=1e-4) and best < result("demos", f"env={env}")["return_mean"]
