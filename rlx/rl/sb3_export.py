"""An actor as a zip that plain Stable-Baselines3 loads with `PPO.load`, and that needs no normaliser."""

import logging
from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor, nn

from rlx.core.errors import InputError
from rlx.envs.spaces import shape_of
from rlx.envs.task import Task
from rlx.nets.actor import Actor
from rlx.rl.sb3_zip import EXPORT_STEPS, by_key, counted_from_zero, input_order
from rlx.store.files import atomic_write

NEVER = -1e9
"""The logit of a choice that only pads a space."""
NO_NOISE = -20.0
log = logging.getLogger(__name__)


class _Spaces(gym.Env):
    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space


@torch.no_grad()
def export_sb3(actor: Actor, task: Task, path: Path) -> None:
    actor, design = deepcopy(actor).cpu(), actor.design
    if design.parts or design.input_limit or design.output_limit:
        raise InputError(
            "this policy keeps the network of the zip that it started from, which reads or clips its inputs in a way "
            "that rlx cannot write back. Use rlx.load_policy, or train without init=."
        )
    observations, actions = _observation_space(actor, task), _action_space(actor, task)
    options: dict[str, Any] = {
        "net_arch": {"pi": list(design.hidden), "vf": list(design.hidden)},
        "activation_fn": getattr(nn, design.activation),
        "squash_output": design.squash,
    }
    kind = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    if actor.inputs.pixels:
        kind, options["features_extractor_kwargs"] = "CnnPolicy", {"features_dim": design.image_features}
    if is_image_space(observations):
        options["normalize_images"] = actor.inputs.pixels and bool(actor.inputs.pixel_scale.max() < 1)
    # SB3's PPO squashes its actions only under state-dependent exploration.
    env = _Spaces(observations, actions)
    model = PPO(kind, env, policy_kwargs=options, use_sde=design.squash, n_steps=EXPORT_STEPS, device="cpu")
    policy, layers = model.policy, actor.weighted_layers
    if actor.inputs.is_vector:
        order = input_order(task, by_key(policy.observation_space))
        weight, bias = layers[0].parameters()
        bias.sub_(weight.double() @ (actor.inputs.scale.double() * actor.inputs.mean))
        weight.copy_((weight * actor.inputs.scale)[:, order])
    sources = [*nn.ModuleList(layers[:-1]).parameters(), *_last_layer(actor, task, actions)]
    targets = nn.ModuleList([policy.features_extractor, policy.mlp_extractor.policy_net, policy.action_net])
    for target, source in zip(targets.parameters(), sources, strict=True):
        target.copy_(source)
    if not actor.choices:
        # Where PPO cannot hold the policy's own noise it gets none, rather than one that was never trained.
        constant = design.noise == "constant" and not (design.squash or design.greedy)
        policy.log_std.copy_(actor.log_std + actor.radius.log() if constant else torch.tensor(NO_NOISE))
    with atomic_write(path) as file:
        model.save(file)  # type: ignore[arg-type]


def _no_policy(that: str) -> InputError:
    return InputError(f"Stable-Baselines3 has no policy that {that}. Use rlx.load_policy instead.")


def _observation_space(actor: Actor, task: Task) -> spaces.Space:
    """The environment's own space, or the nearest under which SB3 builds the actor's kind of network."""
    native = task.native_spaces[0]
    for part in by_key(native).values():
        grid = isinstance(part, spaces.MultiDiscrete) and part.nvec.ndim > 1
        scalar = isinstance(part, spaces.Box) and not part.shape
        if grid or scalar or isinstance(part, spaces.Dict | spaces.Tuple) or np.any(getattr(part, "start", 0)):
            raise _no_policy(f"reads {task.name}'s observations from a {type(part).__name__} such as this one")
    if actor.inputs.pixels:
        shape = shape_of(native)
        if len(shape) == 3 and np.argmin(shape) == 1:
            raise _no_policy(f"reads {task.name}'s images, whose channels are neither first nor last")
        if len(shape) == 2:
            log.info("SB3's images have channels, so give the zip obs[None].")
        return spaces.Box(0, 255, shape if len(shape) == 3 else (1, *shape), np.uint8)
    if isinstance(native, spaces.Dict):
        if any(not isinstance(key, str) or "." in key or not key or hasattr(nn.ModuleDict(), key) for key in native):
            raise _no_policy(f"takes the keys of {task.name}'s observations {list(native)} as names of layers")
        # SB3 would put convolutions on a part that is declared as an image.
        floats = {key: spaces.Box(0, 255, part.shape) for key, part in native.items() if is_image_space(part)}
        return spaces.Dict([(key, floats.get(key, part)) for key, part in native.items()])
    return native


def _action_space(actor: Actor, task: Task) -> spaces.Space:
    native = task.native_spaces[1]
    if isinstance(box := actor.action_space, spaces.Box):
        if box == task.action_space and box.is_bounded():
            return native
        # SB3 insists on finite bounds.
        low, high = (np.nan_to_num(bound).reshape(shape_of(native)) for bound in (box.low, box.high))
        return spaces.Box(low, high)
    if np.min(getattr(native, "start", 0)) < 0:
        raise _no_policy(f"takes the negative actions of {task.name}'s {native}, since it counts choices from 0")
    if len(shape_of(native)) > 1:
        log.info(f"SB3's choices are flat, so reshape the zip's actions to {native.shape}.")
    if isinstance(native, spaces.MultiBinary):
        return spaces.MultiBinary(len(actor.choices))
    return counted_from_zero(native)[0] if np.any(getattr(native, "start", 0)) else task.action_space


def _last_layer(actor: Actor, task: Task, actions: spaces.Space) -> tuple[Tensor, Tensor]:
    weight, bias = actor.weighted_layers[-1].parameters()
    if isinstance(actions, spaces.MultiBinary):
        return weight[1::2] - weight[::2], bias[1::2] - bias[::2]
    if actor.choices:
        real = torch.tensor(counted_from_zero(task.native_spaces[1])[1])
        rows = (real.cumsum(0) - 1).clamp(min=0)
        return weight[rows] * real[:, None], bias[rows].where(real, NEVER)
    if actor.design.squash:
        return weight, bias
    return weight * actor.radius[:, None], bias * actor.radius + actor.centre
