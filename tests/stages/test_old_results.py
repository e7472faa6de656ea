"""A result is keyed by everything that made it."""

import sys
from pathlib import Path

import gymnasium as gym
import pytest
from conftest import refusal, result, run

ENVIRONMENT = """
import gymnasium as gym, numpy as np
from my_constants import REWARD

class Steady(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    def __init__(self, size=1):
        self.size = size
    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}
    def step(self, action):
        return np.zeros(1, np.float32), REWARD * self.size, False, False, {}

gym.register("Steady-v0", Steady, max_episode_steps=5)
"""
STEADY = ("env=gym", "env.id=my_env:Steady-v0")


@pytest.fixture
def write(monkeypatch):
    """Saves the user's code, for the next command to import afresh."""

    def forget():
        gym.registry.pop("Steady-v0", None)
        for name in ("my_env", "my_constants"):
            sys.modules.pop(name, None)

    def save(reward, comment=""):
        forget()
        Path("my_constants.py").write_text(f"REWARD = {reward}\n")
        Path("my_env.py").write_text(comment + ENVIRONMENT)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield save
    forget()


def returned(*keys):
    return result("evaluate", *keys, "policies=[noop]")["policies"][0]["return_mean"]


def test_an_edited_environment_gives_new_numbers_or_a_refusal(write):
    write(1)
    train = ("train", "algo=rl", *STEADY, "steps=0", "run=a")
    first = result(*train)
    assert first["return_mean"] == returned("run=a") == returned(*STEADY) == 5
    write(1, "# only a comment\n")
    assert result(*train) == first
    write(2)
    assert "the environment's code has changed" in refusal(*train)
    assert returned("run=a") == returned(*STEADY) == 10


def test_edited_arguments_in_the_users_file_are_noticed(write):
    write(1)
    Path("my/env").mkdir(parents=True)
    keys = ("--config-dir", "my", "algo=rl", "env=steady", "steps=0")
    Path("my/env/steady.yaml").write_text("id: my_env:Steady-v0\nkwargs: {size: 2}\n")
    assert result("train", *keys)["return_mean"] == returned(*keys) == 10
    Path("my/env/steady.yaml").write_text("id: my_env:Steady-v0\nkwargs: {size: 3}\n")
    assert all("env.kwargs={'size': 2}" in refusal(command, *keys) for command in ("train", "evaluate"))


def test_a_nan_return_is_an_error_and_nothing_is_kept(write):
    write("float('nan')")
    for command in (("evaluate", "policies=[noop]"), ("demos", "policy=noop", "out=a.npz")):
        ran = run(*command, *STEADY)
        assert ran.status == 1 and "NaN" in ran.err
    assert not Path("outputs").exists() and not Path("a.npz").exists()


def test_a_longer_run_is_not_passed_off_as_a_shorter_one():
    keys = ("algo=bc", "env=cartpole")
    assert "note" not in result("train", *keys, "steps=60") and "note" not in result("train", *keys, "steps=60")
    shorter = result("train", *keys, "steps=25")
    assert shorter["steps"] == 75 and "longer run of steps=60" in shorter["note"]
    assert "longer run of steps=60" in run("evaluate", *keys, "steps=25", "episodes=1").err
