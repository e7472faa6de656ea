"""sbx's SAC on Pendulum, with rlx's sizes and rates. It prints its steps per second and its return.

usage: python scripts/peers/sbx_sac.py SETTINGS_AS_JSON STEPS SEED
"""

import json
import sys
import time

import numpy as np
from sbx import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def main(rl: dict, steps: int, seed: int) -> None:
    round_steps = rl["envs"] * rl["rollout"]
    sac = SAC(
        "MlpPolicy",
        make_vec_env("Pendulum-v1", rl["envs"], seed),
        learning_rate=rl["lr"],
        buffer_size=rl["capacity"],
        learning_starts=rl["warm_up"],
        batch_size=rl["batch"],
        tau=rl["tau"],
        gamma=rl["gamma"],
        train_freq=rl["rollout"],
        gradient_steps=round(rl["updates_per_step"] * round_steps),
        ent_coef=f"auto_{rl['entropy']}",
        policy_kwargs={"net_arch": rl["hidden"]},
        seed=seed,
    )
    sac.learn(rl["warm_up"] + 2 * round_steps)  # it compiles here, off the clock
    before, started = sac.num_timesteps, time.process_time()
    sac.learn(steps - before, reset_num_timesteps=False)
    rate = (sac.num_timesteps - before) / (time.process_time() - started)
    returns, _ = evaluate_policy(sac, make_vec_env("Pendulum-v1", 20, 1000), 20, return_episode_rewards=True)
    print(json.dumps([rate, np.mean(returns)]))


if __name__ == "__main__":
    main(*map(json.loads, sys.argv[1:]))
