"""T-REX (Brown, Goo, Nagarajan and Niekum, 2019): the reward is the mean of an ensemble's ranking heads."""

from copy import deepcopy

import numpy as np
import torch

from rlx.methods.ensemble import Ensemble, EnsembleLearner


@torch.no_grad()
def trex_rewards(learner: EnsembleLearner) -> Ensemble:
    """An ensemble with one feature for each member: its reward."""
    obs = learner.members[0].sample_observations()
    ensemble = Ensemble([deepcopy(member.average) for member in learner.members])
    for encoder, member in zip(ensemble.encoders, learner.members, strict=True):
        encoder.project(member.reward_head.weight)
    rewards = np.concatenate(
        [ensemble.features(part).mean(axis=1) for part in np.array_split(obs, -(-len(obs) // 256))]
    )
    level = learner.members[0].zero_level(rewards)
    for encoder in ensemble.encoders:
        encoder.mean.bias.sub_(level)
    return ensemble
