"""A user's own environment that takes 1 ms a step: PPO's rate with `threads=1` and with all cores.

usage: python scripts/bench_workers.py [sleep]

The environment computes. With `sleep` it sleeps instead, which shows the gain on a busy machine too.
"""

import os
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
from harness import fresh_folder, print_table, read_jsonl, report_target, run_rlx, steps_per_second

from rlx.envs.settings import GymEnv, make_task
from rlx.envs.simulator import Simulator

CORES, ENVS, STEP_SECONDS, STEPS = len(os.sched_getaffinity(0)), 32, 1e-3, 20_480


class Slow(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (8,)), gym.spaces.Box(-1, 1, (2,))

    def __init__(self, sleep: bool) -> None:
        self.sleep = sleep

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.obs = self.np_random.standard_normal(8, np.float32)
        return self.obs, {}

    def step(self, action: np.ndarray) -> Any:
        until = time.thread_time() + STEP_SECONDS
        self.obs = np.concatenate([action, self.obs[:-2]])
        if self.sleep:
            time.sleep(STEP_SECONDS)
        while not self.sleep and time.thread_time() < until:
            pass
        return self.obs, float(action[0]), False, False, {}


gym.register("Slow-v0", Slow, max_episode_steps=50)


def main(sleep: bool) -> None:
    folder, rows, name = fresh_folder("workers"), [], "bench_workers:Slow-v0"
    for threads in (1, CORES):
        simulator = Simulator(make_task(GymEnv(id="Slow-v0", kwargs={"sleep": sleep}), threads), ENVS, 0)
        actions = np.zeros((100, ENVS, 2), np.float32)
        steps_per_second(simulator, actions[:20])  # the trial, and the start of the workers
        alone, run = steps_per_second(simulator, actions), folder / str(threads)
        env = ["env=gym", f"env.id={name}", f"env.kwargs.sleep={sleep}"]
        result = run_rlx("train", "algo=rl", *env, f"steps={STEPS}", f"threads={threads}", f"run={run}")
        first, *_, last = read_jsonl(run / "metrics.jsonl")
        rate = (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
        rows.append((threads, rate, alone, min(threads, ENVS) / STEP_SECONDS, result["wall_seconds"]))
    header = ["threads", "training, steps/s", "simulator alone", "its limit", "whole command, s"]
    print_table(header, [[*(f"{x:,.0f}" for x in row[:-1]), f"{row[-1]:.1f}"] for row in rows])
    policies = {(folder / str(threads) / "policy.safetensors").read_bytes() for threads in (1, CORES)}
    met = [report_target("different policies", len(policies), 1, at_most=True)]
    met.append(report_target("gain in training", rows[1][1] / rows[0][1], 1.6 if CORES > 1 else 0))
    met.append(report_target("gain of the simulator", rows[1][2] / rows[0][2], 0.8 * min(CORES, ENVS)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main(sys.argv[1:] == ["sleep"])
