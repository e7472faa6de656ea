"""Run `imitation` 1.0.1's preference comparisons with an oracle, and print the last policy's return as JSON.

The settings are those of its own tutorial, with the larger PPO batches that suit a CPU. It runs in the peer's own
environment, so it imports nothing from rlx.

usage: imitation_prefs.py ENV_ID ANSWERS STEPS CLIP SEED
"""

import json
import os
import sys

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms import preference_comparisons as peer
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

ENVS, ROUNDS, EPISODES = 8, 12, 20


def main(env_id: str, answers: int, steps: int, clip: int, seed: int) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    envs, scored = (VecMonitor(DummyVecEnv([lambda: gym.make(env_id)] * ENVS)) for _ in range(2))
    rng, quiet = np.random.default_rng(seed), logger.configure(".", [])
    network = BasicRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm)
    reward = NormalizedRewardNet(network, RunningNorm)
    inputs = {"features_extractor_class": NormalizeFeaturesExtractor, "log_std_init": -0.7}
    ppo = {"n_steps": 2048 // ENVS, "batch_size": 256, "n_epochs": 10, "gamma": 0.97, "ent_coef": 0.01}
    agent = PPO("MlpPolicy", envs, 2e-3, policy_kwargs=inputs, clip_range=0.1, seed=seed, device="cpu", **ppo)
    peer.PreferenceComparisons(
        peer.AgentTrainer(agent, reward, envs, rng, exploration_frac=0.05, custom_logger=quiet),
        reward,
        ROUNDS,
        peer.RandomFragmenter(rng, warning_threshold=0),
        peer.SyntheticGatherer(temperature=0, sample=False),
        peer.BasicRewardTrainer(peer.PreferenceModel(reward), peer.CrossEntropyRewardLoss(), rng, epochs=3),
        fragment_length=clip,
        initial_epoch_multiplier=4,
        allow_variable_horizon=True,
        custom_logger=quiet,
    ).train(steps, answers)
    seconds = sum(os.times()[:2])
    print(json.dumps({"return_mean": float(evaluate_policy(agent, scored, EPISODES)[0]), "seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
