"""Steps per second of PPO on a learned pixel reward, beside plain SB3 and the bare emulator.

usage: python scripts/bench_atari_speed.py [KEY=VALUE ...]
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from harness import ENVIRONMENT, ROOT, fresh_folder, print_table, report_target, run_rlx, steps_per_second

from rlx.config.job import compose
from rlx.envs.settings import make_task
from rlx.methods.base.method import method_of
from rlx.methods.base.run import Run
from rlx.nets.actor import Actor
from rlx.nets.compute import Compute
from rlx.rl.ppo import PpoOptimizer
from rlx.rl.reinforcement import ReinforcementLearner
from rlx.rl.rules import by_rule

THREADS = len(os.sched_getaffinity(0))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
STEPS = 80_000 if DEVICE == "cuda" else 16_000


def own_rates(run: Path, overrides: list[str]) -> tuple[float, float]:
    """Of training and of the emulator alone. Like the peer's, they leave out the first rollout and evaluations."""
    job, saved = compose("train", ["algo=rl", "env=breakout", *overrides]), Run(run, Compute(THREADS, DEVICE))
    task = make_task(job.env, THREADS).for_training(by_life=True, replayable=DEVICE == "cpu")
    device = Compute(THREADS, DEVICE).start(task)
    optimizer = PpoOptimizer(task, Actor.untrained(task, [], "ReLU", 0), by_rule(job.rl, task), 0, device)
    reward = method_of(saved).reward(saved, "mean", saved.only_posterior()).function(task)
    learner = ReinforcementLearner(optimizer, 0, False, reward, 0)
    learner.advance()
    before, started = learner.step, time.monotonic()
    while learner.step - before < STEPS:
        learner.advance()
    rate = (learner.step - before) / (time.monotonic() - started)
    return rate, steps_per_second(optimizer.simulator, np.random.default_rng(0).integers(4, size=(200, job.rl.envs)))


def main() -> None:
    run = fresh_folder("atari_speed") / "brex"
    run_rlx("train", "algo=brex", "env=breakout", "steps=64", "algo.beta=1", f"run={run}")
    run_rlx("mcmc", f"run={run}")
    own, emulator = own_rates(run, sys.argv[1:])
    command = [sys.executable, ROOT / "scripts/peers/sb3_atari.py", run, STEPS // 2, THREADS, DEVICE]
    peer = float(subprocess.check_output(list(map(str, command)), env=ENVIRONMENT))
    rates = [f"{rate:,.0f}" for rate in (own, peer, emulator)]
    print_table(["device", "cores", "rlx", "plain SB3", "emulator alone"], [[DEVICE, THREADS, *rates]])
    met = [report_target("times plain SB3", own / peer, 3 if DEVICE == "cuda" else 1.5)]
    if DEVICE == "cuda" and THREADS >= 16:
        met.append(report_target("steps per second", own, 10_000))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
