"""The usual way to optimise a learned pixel reward: plain SB3 PPO, with a wrapper that gives it at every step.

usage: python scripts/peers/sb3_atari.py RUN STEPS THREADS DEVICE

It gets rlx's PPO sizes and the same reward network, on the same device, and prints its steps per second.
"""

import sys
import time
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecEnvWrapper, VecFrameStack

from rlx.config.job import compose
from rlx.core.episodes import Transitions
from rlx.core.protocols import Reward
from rlx.methods.base.method import method_of
from rlx.methods.base.run import Run
from rlx.nets.compute import Compute

gym.register_envs(ale_py)


class PerStepReward(VecEnvWrapper):
    def __init__(self, envs: VecEnv, reward: Reward) -> None:
        super().__init__(envs)
        self.reward = reward

    def reset(self) -> np.ndarray:
        return self.venv.reset()

    def step_wait(self) -> tuple:
        obs, _, dones, infos = self.venv.step_wait()
        stacks = obs.transpose(0, 3, 1, 2)
        return obs, self.reward(Transitions(stacks, np.zeros(len(obs)), stacks, dones)), dones, infos


def main(run: str, steps: str, threads: str, device: str) -> None:
    saved = Run(Path(run), Compute(int(threads), device))
    reward = method_of(saved).reward(saved, "mean", saved.only_posterior()).function(saved.task)
    sizes = compose("train", ["algo=rl", "env=breakout"]).rl
    torch.set_num_threads(int(threads))
    # A process for each game pays only where there are cores to run them.
    vector = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    envs = make_atari_env(
        "BreakoutNoFrameskip-v4", sizes.envs, 0, **(vector if int(threads) > 2 else {"vec_env_cls": DummyVecEnv})
    )
    rewarded = PerStepReward(VecFrameStack(envs, 4), reward)
    ppo = PPO(
        "CnnPolicy", rewarded, n_steps=sizes.rollout, batch_size=sizes.batch, n_epochs=sizes.epochs, device=device
    )
    ppo.learn(1)
    before, started = ppo.num_timesteps, time.monotonic()
    ppo.learn(int(steps), reset_num_timesteps=False)
    print((ppo.num_timesteps - before) / (time.monotonic() - started))
    envs.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
