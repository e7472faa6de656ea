"""Train `imitation` 1.0.1's GAIL or AIRL on a MuJoCo robot and print its learning curve as JSON lines.

Runs in the peer's own environment (gymnasium 0.29), so it imports nothing from rlx.
"""

import argparse
import json
import os
import tempfile
import time
from importlib import resources

import gymnasium as gym
import jsonpickle
import numpy as np
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.algorithms.adversarial.common import AdversarialTrainer
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.rewards.reward_nets import NormalizedRewardNet
from imitation.util import logger
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

SEALS_NAMES = {"HalfCheetah": "half_cheetah", "Hopper": "hopper"}
EVALUATE_EVERY = 16_384
EVALUATION_EPISODES = 5


def published_settings(algo: str, robot: str) -> dict:
    """The library's own tuned file, which is for 8 environments."""
    name = f"config/tuned_hps/{algo}_seals_{SEALS_NAMES[robot]}_best_hp_eval.json"
    return jsonpickle.decode(resources.files("imitation.scripts").joinpath(name).read_text()) | {"envs": 8}


def retune(settings: dict) -> dict:
    """Larger batches and fewer, smaller discriminator updates, which suit a CPU."""
    policy = settings["policy"]["policy_kwargs"] | {"net_arch": [64, 64], "log_std_init": -0.7}
    ppo = {"batch_size": 512, "n_epochs": 6, "ent_coef": 0.003, "gae_lambda": 0.9, "gamma": 0.97, "learning_rate": 7e-4}
    return settings | {
        "envs": 32,
        "policy": {"policy_cls": "MlpPolicy", "policy_kwargs": policy},
        "rl": {"batch_size": 2048, "rl_kwargs": ppo},
        "algorithm_kwargs": {"demo_batch_size": 256, "n_disc_updates_per_round": 4},
    }


def make_envs(robot: str, count: int, seed: int) -> VecMonitor:
    envs = DummyVecEnv([lambda: gym.make(f"{robot}-v4")] * count)
    envs.seed(seed)
    return VecMonitor(envs)


def make_trainer(algo: str, robot: str, settings: dict, demos_path: str, seed: int) -> AdversarialTrainer:
    envs, demos = make_envs(robot, settings["envs"], seed), np.load(demos_path)
    transitions = Transitions(
        obs=demos["observations"].astype(np.float64),
        acts=demos["actions"],
        next_obs=demos["next_observations"].astype(np.float64),
        dones=demos["terminals"],
        infos=np.array([{}] * len(demos["actions"])),
    )
    ppo = PPO(
        settings["policy"]["policy_cls"],
        envs,
        policy_kwargs=settings["policy"]["policy_kwargs"],
        n_steps=settings["rl"]["batch_size"] // settings["envs"],
        seed=seed,
        device="cpu",
        **settings["rl"]["rl_kwargs"],
    )
    reward, folder = settings["reward"], tempfile.mkdtemp(dir=".")
    network = reward["net_cls"](envs.observation_space, envs.action_space, **reward["net_kwargs"])
    return {"airl": AIRL, "gail": GAIL}[algo](
        demonstrations=transitions,
        venv=envs,
        gen_algo=ppo,
        reward_net=NormalizedRewardNet(network, reward["normalize_output_layer"]),
        log_dir=folder,
        custom_logger=logger.configure(folder, []),
        allow_variable_horizon=True,
        **settings["algorithm_kwargs"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algo", choices=["airl", "gail"])
    parser.add_argument("robot", choices=SEALS_NAMES)
    parser.add_argument("settings", choices=["published", "retuned"])
    parser.add_argument("demos")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--started", type=float, required=True, help="Unix time at which the process was launched")
    parser.add_argument("--target", type=float, required=True, help="stop at this return")
    parser.add_argument("--limit", type=float, required=True, help="stop after this many seconds")
    args = parser.parse_args()

    torch.set_num_threads(1)  # a second thread only spins: its networks are too small to share out
    settings = published_settings(args.algo, args.robot)
    settings = retune(settings) if args.settings == "retuned" else settings
    trainer = make_trainer(args.algo, args.robot, settings, args.demos, args.seed)
    evaluation_envs = make_envs(args.robot, EVALUATION_EPISODES, args.seed + 1000)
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
