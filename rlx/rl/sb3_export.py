"""An actor as a zip that plain Stable-Baselines3 loads with `PPO.load`, and that needs no normaliser."""

from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from rlx.core.errors import InputError
from rlx.envs.spaces import is_image
from rlx.envs.task import Task
from rlx.nets.actor import Actor
from rlx.store.files import atomic_write


class _Spaces(gym.Env):
    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space


def _sb3_observation_space(task: Task) -> spaces.Space:
    """The environment's own space wherever SB3 flattens it as rlx does."""
    native = task.native_spaces[0]
    parts = list(native.values()) if isinstance(native, spaces.Dict) else [native]
    nested = any(isinstance(part, spaces.Dict | spaces.Tuple) or np.any(getattr(part, "start", 0)) for part in parts)
    if nested or (not is_image(native) and any(is_image_space(part) for part in parts)):
        raise InputError(f"Stable-Baselines3 has no policy that reads {task.name}'s observations as rlx does.")
    return native


@torch.no_grad()
def export_sb3(actor: Actor, task: Task, path: Path) -> None:
    actor, design = deepcopy(actor), actor.design
    observation_space = _sb3_observation_space(task)
    options = {
        "net_arch": {"pi": list(design.hidden), "vf": list(design.hidden)},
        "activation_fn": getattr(nn, design.activation),
        # SB3's PPO squashes its actions only under state-dependent exploration.
        "squash_output": design.squash,
    }
    if actor.inputs.pixels:
        kind = "CnnPolicy"
        options["features_extractor_kwargs"] = {"features_dim": design.image_features}
        if len(observation_space.shape or ()) == 2:
            observation_space = task.observation_space
    else:
        kind = "MultiInputPolicy" if isinstance(observation_space, spaces.Dict) else "MlpPolicy"
    action_space = task.native_spaces[1]
    if isinstance(action_space, spaces.MultiBinary):
        action_space = task.action_space
    env = _Spaces(observation_space, action_space)
    model = PPO(kind, env, policy_kwargs=options, use_sde=design.squash, n_steps=64, device="cpu")
    _fold_scales(actor)
    policy = model.policy
    targets = [policy.features_extractor, policy.mlp_extractor.policy_net, policy.action_net]
    sources = [*actor.trunk.parameters(), *actor.head.parameters()]
    for target, source in zip(nn.ModuleList(targets).parameters(), sources, strict=True):
        target.copy_(source)
    if not actor.choices and not design.squash:
        policy.log_std.copy_(actor.log_std + actor.radius.log())
    with atomic_write(path) as file:
        model.save(file)  # type: ignore[arg-type]


def _fold_scales(actor: Actor) -> None:
    """Move the input normaliser into the first layer, and the action bounds into the last."""
    if actor.inputs.is_vector:
        weight, bias = actor.weighted_layers[0].parameters()
        weight.mul_(actor.inputs.scale)
        bias.sub_(weight @ actor.inputs.mean)
    if not actor.choices and not actor.design.squash:
        weight, bias = actor.weighted_layers[-1].parameters()
        weight.mul_(actor.radius[:, None])
        bias.mul_(actor.radius).add_(actor.centre)
