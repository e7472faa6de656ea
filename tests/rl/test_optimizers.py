"""The updates beside SB3's own, SAC's noise, and how training episodes grow."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import task_of
from stable_baselines3 import PPO, SAC

from rlx.core.errors import InputError
from rlx.nets.actor import Actor
from rlx.nets.adam import FlatAdam
from rlx.nets.networks import to_tensor
from rlx.rl.caution import CautiousReward
from rlx.rl.optimizer import PolicyOptimizer, Rollout
from rlx.rl.ppo import DensePPO, PpoOptimizer
from rlx.rl.sac import DenseSAC, SacOptimizer
from rlx.rl.settings import Ppo, Sac
from rlx.store.tensors import load_state, save_state

SETTINGS = Sac(
    **{"name": "sac", "envs": 4, "rollout": 16, "restart_every": 20, "decay_steps": 100_000, "warm_up": 0},
    **{"updates_per_step": 0.2, "capacity": 1000, "batch": 16, "lr": 0.01, "final_lr": 0.01, "gamma": 0.9},
    **{"tau": 0.02, "entropy": 0.05, "hidden": [8], "activation": "ReLU", "log_std": -0.5},
)


def optimizer_for(task, kind=SacOptimizer, **changes):
    torch.manual_seed(0)
    settings = replace(SETTINGS, **changes)
    actor = Actor.untrained(task, settings.hidden, settings.activation, settings.log_std)
    return kind(task, actor, settings, 0, torch.device("cpu"))


@pytest.mark.parametrize(
    ("env", "activation"), [("hopper", "SiLU"), ("pendulum", "ReLU"), ("acrobot", "Tanh"), ("gridworld", "SiLU")]
)
def test_the_dense_update_is_sb3s_ppo(env, activation):
    settings = Ppo(
        **{"name": "ppo", "envs": 4, "rollout": 24, "restart_every": 20, "decay_steps": 1000, "batch": 32, "epochs": 4},
        **{"lr": 0.02, "final_lr": 0.001, "gamma": 0.9, "gae_lambda": 0.9, "clip": 0.1, "entropy": 0.05},
        **{"value_weight": 0.5, "max_grad_norm": 0.5, "hidden": [8, 8], "activation": activation, "log_std": -0.5},
    )
    task, results = task_of(f"env={env}"), []
    for kind in (DensePPO, PPO):
        torch.manual_seed(0)
        actor = Actor.untrained(task, settings.hidden, activation, settings.log_std)
        optimizer, rng = PpoOptimizer(task, actor, settings, 0, torch.device("cpu")), np.random.default_rng(0)
        assert type(optimizer.sb3) is DensePPO
        optimizer.sb3.__class__ = kind
        metrics = optimizer.update(optimizer.collect(rng)[0], rng.normal(size=96))
        results.append((optimizer.policy.state_dict(), metrics))
    assert metrics["ppo/clip_fraction"] > 0.05
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("activation", "log_std"), [("ReLU", -0.5), ("SiLU", -0.5), ("Tanh", -4.99)])
def test_the_dense_update_is_sb3s_sac(activation, log_std):
    task, results = task_of("env=hopper"), []
    for kind in (DenseSAC, SAC):
        sizes = {"hidden": [8, 8], "rollout": 40, "batch": 32, "updates_per_step": 0.05, "restart_every": None}
        optimizer = optimizer_for(task, activation=activation, log_std=log_std, **sizes)
        assert type(optimizer.sb3) is DenseSAC
        optimizer.sb3.__class__ = kind
        metrics = optimizer.update(*optimizer.collect(np.random.default_rng(0)))
        results.append((optimizer.policy.state_dict(), metrics))
    assert optimizer.experience().terminated.any() or log_std < -1
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_a_rollout_of_images_keeps_the_features_that_the_actor_acted_on():
    optimizer = optimizer_for(task_of("env=breakout"), PolicyOptimizer, envs=2, rollout=3)
    rollout, _ = optimizer.collect(np.random.default_rng(0))
    torch.testing.assert_close(rollout.features, optimizer.actor.features(rollout.transitions.obs))


@pytest.mark.parametrize("activation", ["Tanh", "ReLU", "SiLU", "ELU"])
def test_acting_follows_the_weights_wherever_they_move(activation):
    actor, rng = Actor.untrained(task_of("env=pendulum"), [8], activation, 0), np.random.default_rng(0)
    obs = rng.normal(size=(5, 3)).astype(np.float32)
    for _ in range(2):
        with torch.no_grad():
            expected = actor.head(actor.features(torch.as_tensor(obs)))
        np.testing.assert_allclose(actor.raw_actions(obs, rng, False), expected, atol=1e-5)
        FlatAdam(list(actor.parameters()), 0.1).minimize(actor.head(torch.ones(3)).sum())
        actor.inputs.standardize(obs.mean(axis=0), obs.std(axis=0))
    assert not np.allclose(actor.raw_actions(obs, rng, False), expected)
    np.testing.assert_array_equal(deepcopy(actor).act(obs, rng, False), actor.act(obs, rng, False))


@pytest.fixture
def trained():
    optimizer = optimizer_for(task_of("env=pendulum"))
    optimizer.update(*optimizer.collect(np.random.default_rng(0)))
    return optimizer, optimizer.experience().obs


def test_a_saved_sac_policy_draws_with_the_noise_that_it_explored_with(trained):
    optimizer, obs = trained
    optimizer.actor.save(Path("policy.safetensors"))
    drawn = Actor.load(Path("policy.safetensors")).raw_actions(obs, np.random.default_rng(1), sample=True)
    mean, log_std = (each.detach().numpy() for each in optimizer.policy.explorer(torch.as_tensor(obs)))
    noise = np.random.default_rng(1).standard_normal(mean.shape, np.float32)
    np.testing.assert_allclose(drawn, mean + np.exp(log_std) * noise, atol=1e-5)
    assert log_std.std() > 0.01


def test_a_sac_policy_from_0_1_0_keeps_its_actions_and_invents_no_noise(trained):
    (optimizer, obs), path, rng = trained, Path("policy.safetensors"), np.random.default_rng(0)
    optimizer.actor.save(path)
    state = load_state(path)
    keys = "hidden", "activation", "image_features", "squash", "greedy", "input_limit", "output_limit"
    state["architecture"] = {key: state["architecture"][key] for key in keys}
    state["weights"] = {name: array for name, array in state["weights"].items() if not name.startswith("noise")}
    save_state(path, state)
    np.testing.assert_array_equal(Actor.load(path).act(obs, rng, False), optimizer.actor.act(obs, rng, False))
    with pytest.raises(InputError, match="without its noise"):
        Actor.load(path).act(obs, rng, True)


def test_a_sac_checkpoint_from_0_1_0_restores_its_noise(trained):
    optimizer, _ = trained
    state = optimizer.state()
    state["weights"] = {name.replace("actor.noise", "log_std"): each for name, each in state["weights"].items()}
    save_state(Path("checkpoint"), state)
    resumed = optimizer_for(optimizer.task)
    resumed.restore(load_state(Path("checkpoint")))
    assert torch.equal(resumed.actor.noise.weight, optimizer.actor.noise.weight)


@pytest.mark.parametrize(("kind", "terminates"), [(SacOptimizer, False), (PolicyOptimizer, True)])
def test_training_reaches_the_end_of_an_episode_within_the_schedule(kind, terminates):
    task = replace(task_of("env=pendulum"), horizon=60, terminates=terminates)
    optimizer, rng, left = optimizer_for(task, kind, decay_steps=1000), np.random.default_rng(0), []
    while optimizer.step < 1000:
        left.append(optimizer.collect(rng)[0].steps_left.min())
    assert min(left[:2]) >= 40 and min(left) == 0


@pytest.mark.parametrize(
    ("env", "envs", "restart_every", "decay_steps"),
    [("halfcheetah", 32, 100, 800_000), ("pendulum", 64, 50, 300_000), ("walker2d", 32, 300, 2_800_000)],
)
def test_the_presets_that_ppo_was_tuned_on_grow_by_a_step_in_fifty(env, envs, restart_every, decay_steps):
    task = task_of(f"env={env}")
    optimizer = optimizer_for(task, PolicyOptimizer, envs=envs, restart_every=restart_every, decay_steps=decay_steps)
    for optimizer.step in range(0, 3_000_000, 1024):
        assert optimizer._episode_limit() == min(task.horizon, max(restart_every, optimizer.step // (50 * envs)))


def test_nothing_in_double_precision_is_sent_to_a_device(trained):
    optimizer, _ = trained
    assert optimizer.tensor(np.zeros(2)).dtype == torch.float32
    assert to_tensor(np.zeros(2, np.uint8)).dtype == torch.uint8


def test_caution_takes_an_unfinished_game_to_be_of_the_usual_length():
    seen = []
    reward = CautiousReward(None, lambda sums: seen.append(sums[0]) or sums, 27_000, 1, usual_length=600)
    going, over = np.zeros(100, bool), np.arange(100) == 99
    for ended in (going, over):
        reward.follow(Rollout(None, None, going, np.full(100, 27_000 - 150), ended), np.ones((100, 1)))
    assert seen == pytest.approx([600, 150])
