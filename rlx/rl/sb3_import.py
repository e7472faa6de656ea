"""Stable-Baselines3 zips (PPO, A2C, SAC, TD3, DDPG, DQN) as actors, read without unpickling anything in them."""

import io
import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file, check_size
from rlx.core.pickles import load_pickle
from rlx.envs.spaces import in_words, shape_in_words
from rlx.envs.task import Task
from rlx.nets.actor import Actor, Architecture

NORMALIZER_MODULES = ("stable_baselines3.", "gym.", "gymnasium.", "numpy.random")
SDE_MEAN_LIMIT = 2.0

type Layer = tuple[Tensor, Tensor]


def load_sb3(path: Path, task: Task) -> Actor:
    check_file(path)
    with reading(path, "Is it a zip that Stable-Baselines3 saved?"):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(entry.file_size for entry in archive.infolist()))
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
        actor = _build(path, task, data, weights)
    normalizer = find_normalizer(path)
    if normalizer:
        _normalize(actor, normalizer, task)
    return actor


def find_normalizer(path: Path) -> Path | None:
    """The VecNormalize file beside a zip: where the Zoo or SB3's checkpoint callback puts it, else the only one."""
    numbered = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", path.stem)
    named = [path.parent / path.stem / "vecnormalize.pkl", path.with_name(f"{numbered}.pkl")]
    found = [each for each in named if each.is_file() and "normalize" in each.name]
    pickles = [each for each in sorted(path.parent.glob("*.pkl")) if re.search("norm|vec", each.name.lower())]
    found = found or [each for each in pickles if each.stem.startswith(path.stem)] or pickles
    found = found or [each for each in path.parent.glob("*/vecnormalize.pkl") if path.stem == "best_model"]
    if len(found) > 1:
        names = ", ".join(each.name for each in found[:4])
        raise InputError(f"{path} lies beside several normalisers ({names}). Put it in a folder with its own.")
    return found[0] if found else None


def _layers(weights: dict[str, Tensor], *prefixes: str) -> list[Layer]:
    """Weights and biases under each prefix in turn, in the order that they were saved."""
    names = [name for prefix in prefixes for name in weights if name.startswith(prefix) and name.endswith("weight")]
    return [(weights[name], weights[name.removesuffix("weight") + "bias"]) for name in names]


def _build(path: Path, task: Task, data: dict[str, Any], weights: dict[str, Tensor]) -> Actor:
    options = data.get("policy_kwargs", {})
    on_policy = "action_net.weight" in weights
    if on_policy:
        extractor = "pi_features_extractor." if _layers(weights, "pi_features_extractor.") else "features_extractor."
        dense = _layers(weights, "mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net.")
    elif _layers(weights, "actor."):
        extractor, dense = "actor.features_extractor.", _layers(weights, "actor.latent_pi.", "actor.mu.")
    else:
        extractor, dense = "q_net.features_extractor.", _layers(weights, "q_net.q_net.")
    trunk = _layers(weights, extractor)
    custom = "stable_baselines3." not in options.get("features_extractor_class", "stable_baselines3.")
    if not dense or custom or any("lstm" in name or "running_" in name for name in weights):
        raise InputError(f"{path} has a custom or recurrent network. rlx reads SB3's own MLP and CNN policies.")
    default_activation = "Tanh" if on_policy else "ReLU"
    design = Architecture(
        hidden=[len(bias) for _, bias in dense[:-1]],
        activation=re.findall(r"\w+", options.get("activation_fn", default_activation))[-1],
        squash=options.get("squash_output", False) if on_policy else extractor.startswith("actor"),
        greedy=not on_policy or bool(data.get("use_sde")),
        output_limit=options.get("clip_mean", SDE_MEAN_LIMIT) if data.get("use_sde") and not on_policy else None,
    )
    actor = Actor(task.observation_space, task.action_space, replace(design, image_features=dense[0][0].shape[1]))
    own = actor.weighted_layers
    _check_ends(path, task, data, own, trunk + dense)
    with torch.no_grad():
        for layer, (weight, bias) in zip(own, trunk + dense, strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias})
        if not actor.choices and not design.squash:
            # SB3's Gaussian is in the environment's units, and ours is in units of the bounds.
            weight, bias = own[-1].parameters()
            weight.div_(actor.radius[:, None])
            bias.sub_(actor.centre).div_(actor.radius)
            if not design.greedy:
                actor.log_std.copy_(weights["log_std"] - actor.radius.log())
    return actor


def _check_ends(path: Path, task: Task, data: dict[str, Any], own: list[Any], theirs: list[Layer]) -> None:
    discrete = "Box" not in data["action_space"][":type:"]
    inputs, outputs = theirs[0][0].shape[1], len(theirs[-1][1])
    if len(own) != len(theirs) or own[0].weight.shape != theirs[0][0].shape:
        found = "images" if theirs[0][0].ndim == 4 else shape_in_words((inputs,))
        problem = f"observes {found}, but {task.name} has {in_words(task.observation_space)} per observation"
    elif len(own[-1].bias) != outputs or discrete == isinstance(task.action_space, spaces.Box):
        found = f"one of {outputs} choices" if discrete else shape_in_words((outputs,))
        problem = f"acts with {found}, but {task.name} takes {in_words(task.action_space)}"
    else:
        return
    raise InputError(f"{path} {problem}. Choose the env that it was trained on.")


def _normalize(actor: Actor, path: Path, task: Task) -> None:
    pickled = load_pickle(path, NORMALIZER_MODULES)
    with reading(path, "Is it a file that VecNormalize saved?"):
        saved = pickled.state
        if not saved["norm_obs"]:
            return
        parts, moments = [(saved["obs_rms"], task.observation_space)], []
        if isinstance(saved["obs_rms"], dict):
            assert isinstance(task.native_spaces[0], spaces.Dict)
            parts = [(saved["obs_rms"].get(key), part) for key, part in task.native_spaces[0].items()]
        for rms, part in parts:
            unchanged = np.zeros(spaces.flatdim(part)), np.ones(spaces.flatdim(part))
            moments.append([np.ravel(rms.state[name]) for name in ("mean", "var")] if rms else unchanged)
        mean, variance = np.hstack(moments)
        if not actor.inputs.is_vector or mean.shape != actor.inputs.shape:
            raise InputError(f"{path} normalises {len(mean)} values, which do not fit {task.name}. Move it away.")
        actor.inputs.standardize(mean, np.sqrt(variance + saved["epsilon"]))
        actor.redesign(input_limit=float(saved["clip_obs"]))
