"""Zips act as Stable-Baselines3's own `predict` does, and exported ones as rlx does, on every kind of space."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.envs import IdentityEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, VecTransposeImage

from rlx.core.errors import InputError
from rlx.envs.spaces import convert_observations, native_actions, working_action_space, working_observation_space
from rlx.envs.task import Task
from rlx.nets.actor import Actor
from rlx.rl.sb3_export import export_sb3
from rlx.rl.sb3_import import load_sb3

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def image(*shape, high=255):
    return spaces.Box(0, high, shape, np.uint8)


OBSERVATIONS = {
    "vector": spaces.Box(-3, 7, (3,)),
    "matrix": spaces.Box(-3, 7, (2, 3), np.float64),
    "bytes": image(5),
    "discrete": spaces.Discrete(5),
    "multi": spaces.MultiDiscrete([2, 3]),
    "binary": spaces.MultiBinary([2, 2]),
    "small image": image(5, 4, 3),
    "small image, channels first": image(2, 4, 5),
    "grid of codes": image(5, 4, 3, high=10),
    "grey image": image(36, 37),
    "image": image(36, 38, 3),
    "image, channels first": image(2, 36, 38),
    "float image": spaces.Box(0, 1, (1, 36, 38)),
    "dict": spaces.Dict([("z", spaces.Box(-50, 50, (2,))), ("gear", spaces.Discrete(3)), ("a", image(3))]),
    "dict with image": spaces.Dict([("z", spaces.Box(-1, 1, (2,))), ("view", image(36, 38, 3))]),
}
ACTIONS = {
    "box": spaces.Box(np.float32([-1, 0]), np.float32([3, 0.5])),
    "matrix": spaces.Box(-0.1, 0.7, (2, 2), np.float64),
    "discrete": spaces.Discrete(4),
    "multi": spaces.MultiDiscrete([2, 3]),
    "binary": spaces.MultiBinary(3),
}
CONTINUOUS = ("box", "matrix")
ALGORITHMS = {
    "ppo": (partial(sb3.PPO, n_steps=2, batch_size=2), tuple(ACTIONS)),
    "a2c": (sb3.A2C, tuple(ACTIONS)),
    "ppo gsde": (partial(sb3.PPO, n_steps=2, batch_size=2, use_sde=True), CONTINUOUS),
    "sac": (partial(sb3.SAC, buffer_size=4), CONTINUOUS),
    "sac gsde": (partial(sb3.SAC, buffer_size=4, use_sde=True), CONTINUOUS),
    "td3": (partial(sb3.TD3, buffer_size=4), CONTINUOUS),
    "ddpg": (partial(sb3.DDPG, buffer_size=4), CONTINUOUS),
    "dqn": (partial(sb3.DQN, buffer_size=4), ("discrete",)),
}
PAIRS = [(name, action) for name, (_, actions) in ALGORITHMS.items() for action in actions]


class Blank(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions


def task_with(observations, actions):
    working = working_observation_space(observations), working_action_space(actions)
    return Task("Mine-v0", *working, horizon=10, make_engine=None, converted_from=(observations, actions))


def batch_from(space, count=24):
    space.seed(0)
    return concatenate(space, [space.sample() for _ in range(count)], create_empty_array(space, count))


def act(actor, task, batch, sample=False):
    observed, acted = task.native_spaces
    return native_actions(acted, actor.act(convert_observations(observed, batch), np.random.default_rng(0), sample))


def predict(model, batch):
    return model.predict(batch, deterministic=True)[0]


@torch.no_grad()
def shake(network):
    """Untrained policies all act alike, near the middle of their range."""
    for parameter in network.parameters():
        parameter.normal_(0, 1.4 / parameter[0].numel() ** 0.5 if parameter.ndim > 1 else 0.05)


def saved_model(algorithm, observations, actions, kind="MlpPolicy", envs=None, **options):
    envs = envs or DummyVecEnv([lambda: Blank(observations, actions)])
    model = ALGORITHMS[algorithm][0](kind, envs, seed=0, device="cpu", policy_kwargs={"net_arch": [8]} | options)
    shake(model.policy)
    model.save("model.zip")
    return model


def cases():
    """Each kind of observation with each way of reading it, and each algorithm with each kind of action."""
    readings = []
    for name, space in OBSERVATIONS.items():
        kinds = ["MultiInputPolicy" if "dict" in name else "MlpPolicy"]
        kinds += ["CnnPolicy"] if name in ("image", "image, channels first", "float image") else []
        for kind in kinds:
            divides = [False] if (name, kind) == ("float image", "CnnPolicy") else [True]
            readings += [(name, kind, divides[0], False)]
            readings += [(name, kind, False, False)] if "image" in name and divides[0] else []
            if isinstance(space, spaces.Box | spaces.Dict):
                readings += [(name, kind, kind != "CnnPolicy", True)]
    order = np.random.default_rng(0).permutation(len(readings))
    return [(*readings[index], *PAIRS[turn % len(PAIRS)]) for turn, index in enumerate(order)]


@pytest.mark.parametrize(("observed", "kind", "divides", "normalized", "algorithm", "acted"), cases())
def test_a_zip_acts_as_predict_does(observed, kind, divides, normalized, algorithm, acted):
    observations, actions = OBSERVATIONS[observed], ACTIONS[acted]
    task, batch = task_with(observations, actions), batch_from(observations)
    envs, seen = None, batch
    if normalized:
        copy = spaces.Dict(list(observations.items())) if "dict" in observed else observations
        envs = DummyVecEnv([lambda: Blank(copy, actions)])
        if observed == "image":
            envs, seen = VecTransposeImage(envs), batch.transpose(0, 3, 1, 2)
        keys = {"dict": ["a"], "dict with image": ["z"]}.get(observed)
        envs = VecNormalize(envs, clip_obs=1.2, norm_obs_keys=keys)
        (envs.obs_rms[keys[0]] if keys else envs.obs_rms).update(seen[keys[0]] if keys else seen)
        envs.old_obs, seen = seen, envs.normalize_obs(seen)
        envs.save("vec_normalize.pkl")
    activation = [torch.nn.Tanh, torch.nn.ReLU, torch.nn.Mish][len(observed + acted) % 3]
    options = {"activation_fn": activation, "normalize_images": divides}
    if kind == "CnnPolicy" or observed == "dict with image":
        options["features_extractor_kwargs"] = {"features_dim" if kind == "CnnPolicy" else "cnn_output_dim": 6}
    model = saved_model(algorithm, observations, actions, kind, envs, **options)
    actor = load_sb3(Path("model.zip"), task)
    np.testing.assert_allclose(act(actor, task, batch), predict(model, seen), atol=1e-3)
    actor.save(Path("kept.safetensors"))
    np.testing.assert_array_equal(act(Actor.load(Path("kept.safetensors")), task, batch), act(actor, task, batch))


def test_the_cases_cover_every_algorithm_and_action():
    assert {case[-2:] for case in cases()} == set(PAIRS)


def test_a_dict_is_read_in_the_zips_order_and_a_flattened_one_in_the_environments():
    observations, actions = OBSERVATIONS["dict"], spaces.Box(-900, 900, (2,))
    task, batch = task_with(observations, actions), batch_from(observations)
    model = saved_model("ppo", spaces.Dict(list(observations.items())[::-1]), actions, "MultiInputPolicy")
    np.testing.assert_allclose(act(load_sb3(Path("model.zip"), task), task, batch), predict(model, batch), atol=1e-3)
    model = saved_model("ppo", spaces.flatten_space(observations), actions)
    expected = predict(model, convert_observations(observations, batch))
    np.testing.assert_allclose(act(load_sb3(Path("model.zip"), task), task, batch), expected, atol=1e-3)


def test_a_zip_keeps_its_own_action_bounds(caplog):
    observations = OBSERVATIONS["vector"]
    model, batch = saved_model("sac", observations, spaces.Box(-1, 1, (2,))), batch_from(observations)
    task = task_with(observations, spaces.Box(-2, 2, (2,)))
    np.testing.assert_allclose(act(load_sb3(Path("model.zip"), task), task, batch), predict(model, batch), atol=1e-5)
    assert "rescaled actions" in caplog.text


@pytest.mark.parametrize(
    ("algorithm", "acted"),
    [
        *((name, "box") for name in ("ppo", "ppo gsde", "sac", "sac gsde", "td3")),
        ("ppo", "binary"),
        ("dqn", "discrete"),
    ],
)
def test_drawn_actions_have_the_zips_own_distribution(algorithm, acted):
    observations, count = spaces.Box(-1, 1, (3,)), 4000
    task, model = task_with(observations, ACTIONS[acted]), saved_model(algorithm, observations, ACTIONS[acted])
    model.exploration_rate = 0.4
    model.save("model.zip")
    batch = np.repeat(batch_from(observations, 1), count, axis=0)
    if "gsde" in algorithm:
        getattr(model.policy, "actor", model.policy).reset_noise(count)
    batches = batch[:, None] if algorithm == "dqn" else [batch]  # DQN tosses one coin for a whole batch
    expected = np.concatenate([model.predict(each)[0] for each in batches])
    drawn = act(load_sb3(Path("model.zip"), task), task, batch, sample=True)
    tolerance = 0.08 * expected.std(axis=0).max() + 1e-4
    np.testing.assert_allclose(drawn.mean(axis=0), expected.mean(axis=0), atol=tolerance)
    np.testing.assert_allclose(drawn.std(axis=0), expected.std(axis=0), atol=tolerance)


EXPORTED_ACTIONS = ACTIONS | {
    "start": spaces.Discrete(3, start=2),
    "starts": spaces.MultiDiscrete([2, 3], start=[0, 4]),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "binary matrix": spaces.MultiBinary([2, 2]),
    "squashed": ACTIONS["box"],
}


@pytest.mark.parametrize(("observed", "acted"), list(zip(OBSERVATIONS, [*EXPORTED_ACTIONS] * 2, strict=False)))
def test_an_exported_zip_acts_as_its_policy_in_sb3_and_back_in_rlx(observed, acted):
    task, batch = task_with(OBSERVATIONS[observed], EXPORTED_ACTIONS[acted]), batch_from(OBSERVATIONS[observed])
    torch.manual_seed(0)
    actor = Actor.untrained(task, [8], "Tanh", -1)
    actor.redesign(squash=acted == "squashed")
    shake(actor)
    if actor.inputs.is_vector:
        flat = convert_observations(task.native_spaces[0], batch)
        actor.inputs.standardize(flat.mean(axis=0), flat.std(axis=0) + 0.05)
    export_sb3(actor, task, Path("out.zip"))
    expected, model = act(actor, task, batch), sb3.PPO.load("out.zip", device="cpu")
    given = batch[:, None] if observed == "grey image" else batch
    np.testing.assert_allclose(predict(model, given).reshape(expected.shape), expected, atol=1e-3)
    np.testing.assert_allclose(act(load_sb3(Path("out.zip"), task), task, batch), expected, atol=1e-3)
    if acted == "squashed":
        np.testing.assert_allclose(model.predict(given)[0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Tuple([spaces.Discrete(2)]), ACTIONS["box"]),
        (spaces.Dict({"arm": spaces.Dict({"angle": spaces.Discrete(2)})}), ACTIONS["box"]),
        (spaces.Dict({"arm.angle": spaces.Discrete(2)}), ACTIONS["box"]),
        (spaces.Dict({"keys": spaces.Discrete(2)}), ACTIONS["box"]),
        (spaces.MultiDiscrete([[2, 3], [2, 2]]), ACTIONS["box"]),
        (spaces.Box(0, 1, ()), ACTIONS["box"]),
        (image(40, 3, 50), ACTIONS["box"]),
        (OBSERVATIONS["vector"], spaces.Discrete(3, start=-1)),
    ],
)
def test_export_refuses_what_sb3_cannot_do(observations, actions):
    task = task_with(observations, actions)
    with pytest.raises(InputError, match=r"Stable-Baselines3 has no policy.*load_policy"):
        export_sb3(Actor.untrained(task, [4], "Tanh", 0), task, Path("out.zip"))
    assert not Path("out.zip").exists()


def test_a_zip_for_choices_that_do_not_start_at_zero_is_refused():
    observations, actions = OBSERVATIONS["vector"], spaces.Discrete(3, start=1)
    saved_model("a2c", observations, actions)
    with pytest.raises(InputError, match="counts from 0"):
        load_sb3(Path("model.zip"), task_with(observations, actions))


def test_a_zip_that_saw_stacked_frames_is_not_blamed_on_the_env():
    saved_model("a2c", spaces.Box(-3, 7, (12,)), ACTIONS["box"])
    with pytest.raises(InputError, match=r"observes 12 values, but Mine-v0 gives 3 values.*frame stack") as refused:
        load_sb3(Path("model.zip"), task_with(OBSERVATIONS["vector"], ACTIONS["box"]))
    assert "Choose the env" not in str(refused.value)


class Doubling(ActorCriticPolicy):
    def extract_features(self, obs, features_extractor=None):
        return super().extract_features(2 * obs, features_extractor)


@pytest.mark.parametrize(
    ("policy", "options", "why"),
    [(Doubling, {}, "custom"), ("MlpPolicy", {"activation_fn": partial(torch.nn.LeakyReLU, 0.3)}, "activation")],
)
def test_a_network_that_the_weights_do_not_describe_is_refused(policy, options, why):
    env = IdentityEnv(3)
    sb3.A2C(policy, env, policy_kwargs=options).save("model.zip")
    with pytest.raises(InputError, match=why):
        load_sb3(Path("model.zip"), task_with(env.observation_space, env.action_space))
