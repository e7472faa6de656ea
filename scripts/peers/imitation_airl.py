"""Train `imitation` 1.0.1's AIRL on HalfCheetah and print its learning curve as JSON lines.

Runs in the peer's own environment (gymnasium 0.29), so it imports nothing from rlx.
"""

import argparse
import json
import os
import tempfile
import time

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.data.types import Transitions
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicShapedRewardNet, NormalizedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

# "published" is imitation's scripts/config/tuned_hps/airl_seals_half_cheetah_best_hp_eval.json.
SETTINGS = {
    "published": {
        "envs": 8,
        "policy": {"net_arch": [32, 32]},
        "ppo": {
            "n_steps": 1024,
            "batch_size": 64,
            "n_epochs": 5,
            "clip_range": 0.1,
            "ent_coef": 0.0005544771755195421,
            "gae_lambda": 0.95,
            "gamma": 0.95,
            "learning_rate": 0.00047248619386801587,
            "max_grad_norm": 0.8,
            "vf_coef": 0.11483689492120866,
        },
        "airl": {"demo_batch_size": 2048, "gen_replay_buffer_capacity": 512, "n_disc_updates_per_round": 16},
    },
    "retuned": {
        "envs": 32,
        "policy": {"net_arch": [64, 64], "log_std_init": -0.7},
        "ppo": {
            "n_steps": 64,
            "batch_size": 512,
            "n_epochs": 6,
            "ent_coef": 0.003,
            "gae_lambda": 0.9,
            "gamma": 0.97,
            "learning_rate": 7e-4,
        },
        "airl": {"demo_batch_size": 256, "n_disc_updates_per_round": 4},
    },
}
EVALUATE_EVERY = 16_384
EVALUATION_EPISODES = 5


def make_envs(count: int, seed: int) -> VecMonitor:
    envs = DummyVecEnv([lambda: gym.make("HalfCheetah-v4")] * count)
    envs.seed(seed)
    return VecMonitor(envs)


def make_trainer(settings: dict, demos_path: str, seed: int) -> AIRL:
    envs = make_envs(settings["envs"], seed)
    demos = np.load(demos_path)
    transitions = Transitions(
        obs=demos["observations"].astype(np.float64),
        acts=demos["actions"],
        next_obs=demos["next_observations"].astype(np.float64),
        dones=demos["terminals"],
        infos=np.array([{}] * len(demos["actions"])),
    )
    policy = {
        **settings["policy"],
        "features_extractor_class": NormalizeFeaturesExtractor,
        "features_extractor_kwargs": {"normalize_class": RunningNorm},
    }
    ppo = PPO("MlpPolicy", envs, policy_kwargs=policy, seed=seed, device="cpu", **settings["ppo"])
    shaped = BasicShapedRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm)
    folder = tempfile.mkdtemp()
    return AIRL(
        demonstrations=transitions,
        venv=envs,
        gen_algo=ppo,
        reward_net=NormalizedRewardNet(shaped, RunningNorm),
        log_dir=folder,
        custom_logger=logger.configure(folder, []),
        **settings["airl"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", choices=SETTINGS)
    parser.add_argument("demos")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--started", type=float, required=True, help="Unix time at which the process was launched")
    parser.add_argument("--target", type=float, required=True, help="stop at this return")
    parser.add_argument("--limit", type=float, required=True, help="stop after this many seconds")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    trainer = make_trainer(SETTINGS[args.settings], args.demos, args.seed)
    evaluation_envs = make_envs(EVALUATION_EPISODES, args.seed + 1000)
    evaluating = 0.0
    while True:
        trainer.train(EVALUATE_EVERY)
        before = time.time()
        score, _ = evaluate_policy(trainer.policy, evaluation_envs, EVALUATION_EPISODES, deterministic=True)
        evaluating += time.time() - before
        row = {
            "step": trainer.gen_algo.num_timesteps,
            "seconds": round(time.time() - args.started, 2),
            "evaluation_seconds": round(evaluating, 2),
            "cpu_seconds": round(sum(os.times()[:2]), 2),
            "eval_return": round(float(score), 1),
        }
        print(json.dumps(row), flush=True)
        if score >= args.target or row["seconds"] > args.limit:
            return


if __name__ == "__main__":
    main()
