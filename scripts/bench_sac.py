"""SAC beside sbx's on Pendulum, with the same sizes and rates: steps per CPU second, and returns at equal steps.

usage: python scripts/bench_sac.py [SEED ...]

Both run on one core. Neither's start-up, warm-up, compilation or evaluation is timed.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from typing import Any

import numpy as np
from harness import ROOT, peer_python, print_table, report_target

from rlx.config.job import compose
from rlx.envs.rollouts import roll_out
from rlx.envs.settings import make_task
from rlx.envs.task import Task
from rlx.nets.actor import Actor
from rlx.nets.compute import Compute
from rlx.nets.networks import seed_torch
from rlx.rl.reinforcement import ReinforcementLearner
from rlx.rl.rules import by_rule
from rlx.rl.sac import SacOptimizer

STEPS, EPISODES = 12_800, 20
NOISE = 50
"""About two standard errors of the difference between the returns, whose episodes start in different states."""


def own(task: Task, rl: Any, seed: int) -> tuple[float, float]:
    device = Compute().start(task)
    seed_torch(np.random.default_rng(seed))
    actor = Actor.untrained(task, rl.hidden, rl.activation, rl.log_std)
    learner = ReinforcementLearner(SacOptimizer(task, actor, rl, seed, device), seed, True, None, 0)
    while learner.step < rl.warm_up:
        learner.advance()
    before, started = learner.step, time.process_time()
    while learner.step < STEPS:
        learner.advance()
    rate = (learner.step - before) / (time.process_time() - started)
    return rate, roll_out(actor, task, EPISODES, 1000).returns.mean()


def peer(rl: Any, seed: int) -> list[float]:
    command = [peer_python("sbx"), ROOT / "scripts/peers/sbx_sac.py", json.dumps(asdict(rl)), str(STEPS), str(seed)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    job = compose("train", ["algo=rl", "env=pendulum", "rl=sac"])
    task = make_task(job.env, 1)
    rl, seeds = by_rule(job.rl, task), [int(each) for each in sys.argv[1:]] or [0, 1, 2]
    results = np.array([[own(task, rl, seed), peer(rl, seed)] for seed in seeds])
    print_table(
        ["program", "steps per second", f"return after {STEPS:,} steps"],
        [
            (name, *(", ".join(f"{value:,.0f}" for value in column) for column in results[:, index].T))
            for index, name in enumerate(["rlx", "sbx"])
        ],
    )
    (rate, returned), (peer_rate, peer_returned) = np.median(results, axis=0)
    met = report_target("times sbx's rate", rate / peer_rate, 1)
    sys.exit(not (report_target("return", returned, peer_returned - NOISE) and met))


if __name__ == "__main__":
    main()
