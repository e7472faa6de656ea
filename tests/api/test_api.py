import json
import logging
import random
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import hydra
import numpy as np
import pytest
import torch
from conftest import TESTS, refusal, result

import rlx

QUICK = {"algo": "bc", "env": "cartpole", "steps": 25}


def test_the_manuals_python_runs():
    exec("\n".join(re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs/api.md").read_text(), re.DOTALL)), {})
    assert Path("outputs/cartpole/airl/rl.gamma=0.95/seed_1/policy.safetensors").exists()


def test_python_and_the_command_carry_on_each_others_work():
    first = rlx.train(**QUICK, **{"algo.lr": 0.01, "algo.hidden": (8, 8)})
    assert first == json.loads(Path(first["run"], "result.json").read_text())
    typed = ("train", "algo=bc", "env=cartpole", "algo.lr=0.01", "algo.hidden=[8,8]")
    assert result(*typed, "steps=50")["run"] == first["run"]
    assert rlx.train(run=Path(first["run"]), steps=np.int64(75))["steps"] == 75
    result(*typed, "steps=75", "run=whole")
    assert Path("whole/policy.safetensors").read_bytes() == Path(first["run"], "policy.safetensors").read_bytes()
    assert rlx.evaluate(run="whole", episodes=2) == result("evaluate", "run=whole", "episodes=2")


def test_bad_input_raises_the_commands_message():
    with pytest.raises(rlx.core.errors.InputError) as raised:
        rlx.train(**QUICK, **{"algo.lrr": 3})
    assert f"error: {raised.value}\n" == refusal("train", "algo=bc", "env=cartpole", "algo.lrr=3")
    with pytest.raises(rlx.InputError, match="3 values per observation"):
        rlx.train(**QUICK, demos={"observations": np.zeros((5, 3)), "actions": np.zeros(5), "timeouts": np.ones(5)})
    assert not list(Path().iterdir())


def test_data_in_memory_are_keyed_by_content_and_the_command_can_go_on():
    obs = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    demos = {"observations": obs, "actions": -9 * obs[:, 2:], "terminals": np.arange(200) == 199}
    first, again, other = (
        rlx.train(algo="bc", env="pendulum", steps=25, demos=demos | {"actions": gain * obs[:, 2:]})
        for gain in (-2.5, -2.5, 2)
    )
    assert first == again and first["run"] != other["run"]
    result("train", f"run={other['run']}", "steps=200")
    np.testing.assert_allclose(rlx.load_policy(other["run"])(obs), 2 * obs[:, 2:], atol=0.3)
    sampled = rlx.mcmc(algo="brex", features=np.arange(12).reshape(6, 2) ** 2, ranking="order", mcmc={"ess": 200})
    low, high = rlx.evaluate(run=sampled["run"], policy_features=[[0, 1], [100, 121]])["policies"]
    assert low["mean"] < high["mean"]


def process_state():
    logger = logging.getLogger("rlx")
    return (
        [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        (torch.get_num_threads(), torch.get_rng_state().tolist(), torch.distributions.Distribution._validate_args),
        (np.random.get_state()[1].tolist(), random.getstate()),  # noqa: NPY002
        (logger.handlers[:], logger.level, logger.propagate, logging.root.handlers[:], sys.path[:], sys.stdout),
    )


def test_the_process_is_left_as_it_was_also_in_threads_and_inside_hydra(tmp_path):
    torch.set_num_threads(2)
    torch.distributions.Distribution.set_default_validate_args(True)
    (tmp_path / "mine.yaml").write_text("answer: 42\n")
    keys, before = {"algo": "airl", "env": "cartpole", "steps": 1}, process_state()
    with hydra.initialize_config_dir(str(tmp_path)):
        rlx.train(**keys, run="main")
        rlx.load_reward("main")
        assert hydra.compose("mine").answer == 42
    assert process_state() == before
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: rlx.train(**keys, run=name), "ab"))
    assert len({Path(name, "policy.safetensors").read_bytes() for name in ("main", "a", "b")}) == 1


@pytest.mark.parametrize(("observations", "actions"), [("dict", "box"), ("offset", "offset"), ("image", "multi")])
def test_a_batch_gives_what_its_steps_give_and_a_function_sees_the_environments_own(observations, actions):
    kwargs, seen = {"observations": observations, "actions": actions}, []
    env = gym.make("toy_envs:Noise-v0", **kwargs)
    keys = {"env": "gym", "env.id": "toy_envs:Noise-v0", "env.kwargs": kwargs}
    rlx.evaluate(**keys, episodes=1, policies=[lambda obs: seen.append(obs) or env.action_space.sample()])
    assert len(seen) == 12 and all(obs in env.observation_space for obs in seen)
    typed = ("env=gym", "env.id=toy_envs:Noise-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items()))
    result("demos", *typed, "policy=random", "episodes=1", "out=noise.npz")
    run = rlx.train(algo="airl", **keys, demos="noise.npz", steps=0)["run"]
    policy, reward = rlx.load_policy(run), rlx.load_reward(run)
    space = env.observation_space
    batch = gym.vector.utils.concatenate(space, seen, gym.vector.utils.create_empty_array(space, len(seen)))
    chosen = policy(batch)
    np.testing.assert_allclose(chosen, [policy(obs) for obs in seen], atol=1e-5)
    singly = [reward(obs, action, obs) for obs, action in zip(seen, chosen, strict=True)]
    np.testing.assert_allclose(reward(batch, chosen, batch), singly, atol=1e-5)
    assert np.ptp(singly) > 0
    with pytest.raises(rlx.InputError, match="12 observations, 2 actions"):
        reward(batch, chosen[:2], batch)
