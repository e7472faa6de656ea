"""Stable-Baselines3 zips (PPO, A2C, SAC, TD3, DDPG, DQN) as actors that do what SB3's `predict` does."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor

from rlx.core.errors import InputError
from rlx.envs.spaces import in_words, is_image, shape_of, working_action_space
from rlx.envs.task import Task
from rlx.nets.actor import Actor, Architecture
from rlx.rl.sb3_normalizer import Normalizer, find_normalizer
from rlx.rl.sb3_zip import Parts, Zip, by_key, counted_from_zero, input_order

__all__ = ["find_normalizer", "load_sb3"]

POLICY_MODULES = ("stable_baselines3.", "sb3_contrib.", "imitation.policies.base")
"""A policy class from elsewhere may compute anything with its weights."""
SDE_MEAN_LIMIT = 2.0
log = logging.getLogger(__name__)

type Layer = tuple[Tensor, Tensor]
type Weights = dict[str, Tensor]


@torch.no_grad()
def load_sb3(path: Path, task: Task) -> Actor:
    archive = Zip(path)
    with archive.reading():
        weights, parts = archive.weights(), archive.parts("observation_space")
        extractor, dense, design = _network(archive, weights)
        actions = _action_space(archive, task)
        order = _checked_order(path, task, parts)
        _check_starts(archive)
        found = find_normalizer(path)
        normalizer = Normalizer(found) if found else None
        if normalizer and not (normalizer.fits(archive) and isinstance(task.observation_space, spaces.Box)):
            raise InputError(f"{found} normalises other observations than those of {path}. Replace it with its own.")
        mean, scale, limit = _preprocessing(archive, parts, normalizer)
        convolutions = [_layers(weights, f"{extractor}extractors.{key}." if key else extractor) for key in parts]
        widths = [len(layers[-1][1]) if layers else 0 for layers in convolutions]
        as_ours = np.array_equal(order, np.arange(len(order))) and np.isinf(limit).all()
        if is_image(task.observation_space) and widths[0] and as_ours:
            design = replace(design, image_features=widths[0])
        elif any(widths) or is_image(task.observation_space):
            pairs = zip(widths, parts.values(), strict=True)
            layout = [[width, *shape_of(space)] if width else [0, spaces.flatdim(space)] for width, space in pairs]
            design = replace(design, parts=layout)
        else:
            dense[0] = dense[0][0][:, np.argsort(order)], dense[0][1]
        actor = Actor(task.observation_space, working_action_space(actions), design)
        _set_inputs(actor, order, mean, scale, limit)
        dense[-1] = _last_layer(actor, actions, *dense[-1])
        layers = [layer for part in convolutions for layer in part] + dense
        for layer, (weight, bias) in zip(actor.weighted_layers, layers, strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias})
        _set_noise(actor, archive, weights)
    log.info(f"{path} acts with {f'the normaliser {found}' if found else 'no normaliser'}.")
    return actor


def _layers(weights: Weights, *prefixes: str) -> list[Layer]:
    """Weights and biases under each prefix in turn, in the order that they were saved."""
    names = [name for prefix in prefixes for name in weights if name.startswith(prefix) and name.endswith("weight")]
    return [(weights[name], weights[name.removesuffix("weight") + "bias"]) for name in names]


def _network(archive: Zip, weights: Weights) -> tuple[str, list[Layer], Architecture]:
    """The prefix of the feature extractor's weights, the layers after it, and what they compute."""
    options, data, gsde = archive.options, archive.data, bool(archive.data.get("use_sde"))
    design: dict[str, Any]
    if "action_net.weight" in weights:
        extractor = "pi_features_extractor." if _layers(weights, "pi_features_extractor.") else "features_extractor."
        dense = _layers(weights, "mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net.")
        design = {"activation": "Tanh", "squash": options.get("squash_output", False)}
        design |= {"noise": "gsde" if gsde else "constant", "greedy": gsde and archive.exported}
    elif _layers(weights, "actor."):
        extractor, dense = "actor.features_extractor.", _layers(weights, "actor.latent_pi.", "actor.mu.")
        design = {"activation": "ReLU", "squash": True}
        if gsde:
            design |= {"noise": "gsde", "output_limit": options.get("clip_mean", SDE_MEAN_LIMIT)}
        else:
            design |= {"noise": "state"} if "actor.log_std.weight" in weights else {"greedy": True}
    else:
        extractor, dense = "q_net.features_extractor.", _layers(weights, "q_net.q_net.")
        design = {"activation": "ReLU", "greedy": True, "epsilon": data.get("exploration_rate", 0)}
    if "activation_fn" in options:
        design["activation"] = re.sub(r"<class 'torch\.nn\.modules\.\w+\.(\w+)'>", r"\1", options["activation_fn"])
    if (
        not dense
        or not data["policy_class"].get("__module__", "").startswith(POLICY_MODULES)
        or "'stable_baselines3." not in options.get("features_extractor_class", "'stable_baselines3.")
        or any("lstm" in name or "running_" in name for name in weights)
    ):
        raise InputError(
            f"{archive.path} has a custom or recurrent network, and rlx reads only SB3's own MLP, CNN and multi-input "
            "policies. Record its episodes with SB3, and give rlx those."
        )
    return extractor, dense, Architecture([len(bias) for _, bias in dense[:-1]], **design)


def _action_space(archive: Zip, task: Task) -> spaces.Space:
    """The zip's own, since its bounds are those that `predict` scales and clips to."""
    path, saved, native = archive.path, archive.parts("action_space")[""], task.native_spaces[1]
    if archive.exported and np.any(getattr(native, "start", 0)) and saved == counted_from_zero(native)[0]:
        return native
    own, needed = working_action_space(saved), task.action_space
    if in_words(own) != in_words(needed):
        raise InputError(
            f"{path} acts with {in_words(own)}, but {task.name} takes {in_words(needed)}. "
            "Choose the env that it was trained on."
        )
    if isinstance(needed, spaces.Box) and needed.is_bounded() and own != needed:
        log.warning(f"{path} acts in {own}, but {task.name} takes {needed}. Did it train with rescaled actions?")
    return saved if isinstance(saved, spaces.MultiBinary) else own


def _check_starts(archive: Zip) -> None:
    for space in (*archive.parts("observation_space").values(), *archive.parts("action_space").values()):
        if np.any(getattr(space, "start", 0)) and not archive.exported:
            raise InputError(
                f"{archive.path} was made for {space}, but Stable-Baselines3 counts from 0 whatever the start, so its "
                "choices are the wrong ones. Train it on a wrapper whose choices start at 0."
            )


def _checked_order(path: Path, task: Task, parts: Parts) -> np.ndarray:
    order = input_order(task, parts)
    if order is None:
        seen, given = (
            " and ".join(f"{key} {_in_words(space)}".strip() for key, space in each.items())
            for each in (parts, by_key(task.native_spaces[0]))
        )
        raise InputError(
            f"{path} observes {seen}, but {task.name} gives {given}. If it trained there through wrappers, such as a "
            "frame stack, register an environment that has them and name it in env.id. If not, change env."
        )
    return order


def _in_words(space: spaces.Space) -> str:
    return in_words(space) if isinstance(space, spaces.Box) else str(space)


def _preprocessing(archive: Zip, parts: Parts, normalizer: Normalizer | None) -> np.ndarray:
    """The mean, scale and limit that SB3 applies to each input: first VecNormalize's, then an image's 1 / 255."""
    columns = []
    for key, space in parts.items():
        mean, scale, limit = np.zeros(1), np.ones(1), np.inf
        if normalizer and key in normalizer.means:
            mean, scale, limit = normalizer.means[key].ravel(), 1 / normalizer.spreads[key].ravel(), normalizer.limit
        unit = np.ones(spaces.flatdim(space))
        shrink = unit / (255 if archive.options.get("normalize_images", True) and is_image_space(space) else 1)
        columns.append([mean * unit, scale * shrink, limit * shrink])
    return np.hstack(columns)


def _set_inputs(actor: Actor, order: np.ndarray, mean: np.ndarray, scale: np.ndarray, limit: np.ndarray) -> None:
    back = np.argsort(order)
    if actor.design.parts:
        actor.trunk.get_buffer("order").copy_(torch.as_tensor(order))
    if actor.inputs.pixels:
        actor.inputs.pixel_scale.fill_(scale[0])
    elif actor.inputs.is_vector:
        actor.inputs.standardize(mean[back], 1 / scale[back])
        if np.isfinite(limit).any():
            actor.redesign(input_limit=limit[back].tolist())


def _last_layer(actor: Actor, actions: spaces.Space, weight: Tensor, bias: Tensor) -> Layer:
    if isinstance(actions, spaces.MultiBinary):
        # SB3 has one logit for each bit, and rlx one for each of its two values.
        weight, bias = (torch.stack([0 * part, part], dim=1).flatten(0, 1) for part in (weight, bias))
    elif np.any(getattr(actions, "start", 0)):
        _, real = counted_from_zero(actions)
        weight, bias = weight[real], bias[real]
    elif not actor.choices and not actor.design.squash:
        # SB3's Gaussian is in the environment's units, and ours is in units of the bounds.
        weight, bias = weight / actor.radius[:, None], (bias - actor.centre) / actor.radius
    return weight, bias


def _set_noise(actor: Actor, archive: Zip, weights: Weights) -> None:
    design = actor.design
    if actor.choices or design.greedy:
        return
    unit = torch.ones(()) if design.squash else actor.radius
    if actor.noise is None:
        actor.log_std.copy_(weights["log_std"] - unit.log())
    elif design.noise == "state":
        actor.noise.load_state_dict({name: weights[f"actor.log_std.{name}"] for name in ("weight", "bias")})
    else:
        gsde = StateDependentNoiseDistribution(len(actor.log_std), use_expln=archive.options.get("use_expln", False))
        spreads = gsde.get_std(weights["log_std" if "log_std" in weights else "actor.log_std"]) / unit
        actor.noise.weight.copy_(spreads.square().T)
        actor.noise.bias.zero_()
