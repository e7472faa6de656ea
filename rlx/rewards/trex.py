"""T-REX (Brown, Goo, Nagarajan and Niekum, 2019): the reward is the mean of an ensemble's ranking heads."""

from copy import deepcopy

import numpy as np
import torch

from rlx.rewards.ensemble import Ensemble, EnsembleLearner

LEVEL_SAMPLE = 4096
LEVEL_QUANTILE = 0.01


@torch.no_grad()
def trex_rewards(learner: EnsembleLearner) -> Ensemble:
    """An ensemble with one feature for each member: its reward.

    Snippets of equal length say nothing about a constant in the reward, yet it decides whether ending an episode
    pays. So nearly every demonstrated step is made to earn more than the nothing that follows a termination, or
    less where the better episodes are the shorter ones.
    """
    episodes, pairs = learner.members[0].episodes, learner.members[0].preferences
    ending_is_good = np.sign(np.diff(episodes.lengths[pairs])).sum() > 0
    obs = episodes.observations[np.unique(np.linspace(0, episodes.steps - 1, LEVEL_SAMPLE).astype(int))]
    ensemble = Ensemble([deepcopy(member.average) for member in learner.members])
    for encoder, member in zip(ensemble.encoders, learner.members, strict=True):
        encoder.project(member.reward_head.weight)
    rewards = np.concatenate(
        [ensemble.features(part).mean(axis=1) for part in np.array_split(obs, -(-len(obs) // 256))]
    )
    level = float(np.quantile(rewards, 1 - LEVEL_QUANTILE if ending_is_good else LEVEL_QUANTILE))
    for encoder in ensemble.encoders:
        encoder.mean.bias.sub_(level)
    return ensemble
