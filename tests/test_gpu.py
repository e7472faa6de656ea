"""What only a GPU can show."""

import numpy as np
import pytest
import torch
from conftest import result, rows_of

import rlx

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

SMALL = ["rl.envs=4", "rl.rollout=32", "rl.batch=64", "env.horizon=60"]


@pytest.mark.parametrize("beta", ["null", 1])
def test_a_pixel_reward_is_optimised_in_pieces_on_either_device(beta):
    result("train", "algo=brex", "env=breakout", f"algo.beta={beta}", "steps=64", "device=cuda", "run=rex")
    result("mcmc", "run=rex", "mcmc.ess=500", "mcmc.rhat=1.1")
    for piece, device in enumerate(["cuda", "cpu", "cuda"], 1):
        overrides = ["algo=rl", "env=breakout", "reward=rex", *SMALL, "run=policy", f"device={device}"]
        assert result("train", *overrides, f"steps={128 * piece}")["steps"] == 128 * piece
    assert [row["step"] for row in rows_of("policy")] == [128, 256, 384]
    means = [result("evaluate", "run=rex", "policies=[policy]", "episodes=1", "device=cuda")["policies"][0]["mean"]]
    assert np.isfinite(means).all()
    assert rlx.load_policy("policy")(np.zeros((4, 84, 84), np.uint8)) in range(4)


@pytest.mark.parametrize("algo", ["gail", "airl", "bc", "trex"])
def test_pixel_learners_run(algo):
    sizes = SMALL if algo in ("gail", "airl") else ["env.horizon=60"]
    assert result("train", f"algo={algo}", "env=breakout", *sizes, "steps=128", "device=cuda")["steps"] >= 128


def test_preferences_are_asked_about_images():
    keys = ["algo=prefs", "algo.teacher=oracle", "algo.labels=4", "env=breakout", *SMALL, "steps=256", "device=cuda"]
    assert result("train", *keys)["labels"] == 4


@pytest.mark.parametrize("overrides", [["algo=airl"], ["algo=gail", "rl=sac"], ["algo=drex", "algo.clone_steps=50"]])
def test_vector_learners_run(overrides):
    assert result("train", *overrides, "env=pendulum", "steps=1200", "device=cuda")["steps"] >= 1200
