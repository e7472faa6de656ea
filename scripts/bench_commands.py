"""Every command and algorithm on a small input and one ten times as large, beside the work that it cannot avoid.

usage: python scripts/bench_commands.py [answers] [commands] [python] [sweep]
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    ENVIRONMENT,
    fresh_folder,
    print_table,
    read_jsonl,
    report_target,
    run_parts,
    run_rlx,
    steps_per_second,
)
from problems import ranking_problem

import rlx
from rlx.config.job import compose
from rlx.envs.settings import make_task
from rlx.envs.simulator import Simulator
from rlx.evaluation.scoring import CURVE_EPISODES, FINAL_EPISODES

SEED, CHEETAH, EPISODE = 3000, "env=halfcheetah", 1000
MOST_GROWTH = 11


@dataclass(frozen=True)
class Case:
    name: str
    size: str
    overrides: list[object]
    steps: int = 0
    """Of the simulator, apart from the evaluations of `train`."""
    updates: int = 0
    """Of a two-layer network on a batch of 256."""


def seconds_of(*overrides: object) -> float:
    started = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "rlx", *map(str, overrides)], env=ENVIRONMENT, capture_output=True, check=False
    )
    return time.monotonic() - started


def answers() -> list[bool]:
    mistakes = (["train", "algo=arl", CHEETAH], ["train", "algo=airl", CHEETAH, "rl.lrr=1"], ["mcmc", "delta=2"])
    asked = [["--help"], ["train", "--help"], *mistakes]
    return [
        report_target(f"seconds for rlx {' '.join(overrides)}", seconds_of(*overrides), 1, True) for overrides in asked
    ]


def step_seconds() -> float:
    task = make_task(compose("train", ["algo=rl", CHEETAH]).env, len(os.sched_getaffinity(0)))
    actions = np.random.default_rng(SEED).uniform(-1, 1, (1000, 32, 6))
    return 1 / steps_per_second(Simulator(task, 32, SEED), actions)


def update_seconds() -> float:
    import torch

    from rlx.nets.networks import mlp

    torch.set_num_threads(1)
    network, batch = mlp([17, 64, 64, 6], "SiLU"), torch.randn(256, 17)
    adam, started = torch.optim.Adam(network.parameters(), fused=True), time.monotonic()
    for _ in range(2000):
        adam.zero_grad()
        network(batch).square().mean().backward()
        adam.step()
    return (time.monotonic() - started) / 2000


def cases(folder: Path, scale: int) -> Iterator[Case]:
    """Later ones read what earlier ones have written."""
    episodes, steps, demos = 12 * scale, 20_480 * scale, folder / "demos.npz"
    recording = ["demos", CHEETAH, "policy=random", f"episodes={episodes}", f"seed={SEED}", f"out={demos}"]
    yield Case("demos, recording", f"{episodes} episodes", recording, episodes * EPISODE)
    yield Case("demos, checking", f"{episodes} episodes", ["demos", CHEETAH, f"demos={demos}"])

    def train(name: str, *overrides: object) -> list[object]:
        return ["train", CHEETAH, f"seed={SEED}", f"run={folder / name}", *overrides]

    for algo in ("brex", "trex", "drex"):
        yield Case(f"train {algo}", f"{episodes} episodes", train(algo, f"algo={algo}", f"demos={demos}"))
    yield Case("mcmc on a run", f"{episodes} episodes", ["mcmc", f"run={folder / 'brex'}"])
    learners = {
        "rl": ["algo=rl"],
        "rl on a posterior": ["algo=rl", f"reward={folder / 'brex'}", "algo.clone_steps=0"],
        "prefs": ["algo=prefs", "algo.teacher=oracle", f"algo.labels={4 * scale}"],
    } | {algo: [f"algo={algo}", f"demos={demos}", "algo.clone_steps=0"] for algo in ("gail", "airl")}
    for name, overrides in learners.items():
        yield Case(
            f"train {name}", f"{steps:,} steps", train(name, *overrides, f"steps={steps}"), steps, 5 * steps // 256
        )
    overrides, few = train("sac", "algo=gail", "rl=sac", f"demos={demos}", "algo.clone_steps=0"), steps // 10
    yield Case("train gail, SAC", f"{few:,} steps", [*overrides, f"steps={few}"], few)
    yield Case("train bc", f"{few:,} updates", train("bc", "algo=bc", f"demos={demos}", f"steps={few}"), 0, few)

    saved = sorted((folder / "bc/checkpoints").glob("policy_*"))[:scale]
    overrides = ["evaluate", f"run={folder / 'brex'}", f"policies=[{','.join(map(str, saved))}]"]
    yield Case("evaluate, playing", f"{len(saved)} policies", overrides, len(saved) * FINAL_EPISODES * EPISODE)

    features, pairs, _ = ranking_problem(np.random.default_rng(SEED), 100, 32, 300 * scale, 3)
    np.save(folder / "features.npy", features)
    np.save(folder / "policies.npy", np.random.default_rng(SEED).normal(size=(100 * scale, 32)))
    np.savetxt(folder / "pairs.csv", pairs, "%d", ",", header="better,worse", comments="")
    own, size = f"run={folder / 'own'}", f"{len(pairs):,} preferences"
    overrides = ["mcmc", "algo=brex", f"features={folder / 'features.npy'}", f"preferences={folder / 'pairs.csv'}", own]
    yield Case("mcmc on features", size, overrides)
    overrides = ["evaluate", own, f"policy_features={folder / 'policies.npy'}"]
    yield Case("evaluate, features", f"{100 * scale:,} policies", overrides)
    yield Case("rank, 5 answers", size, ["rank", own, "terminal=true", "questions=5"])
    overrides = ["mcmc", "algo=birl", "env=gridworld", f"env.demonstrations={20 * scale}", f"seed={SEED}"]
    yield Case("mcmc birl", f"{20 * scale} demonstrations", [*overrides, f"run={folder / 'birl'}"])

    for copy in range(5 * scale):
        shutil.copytree(folder / "airl", folder / f"many/{copy}", ignore=shutil.ignore_patterns("checkpoints"))
    yield Case("report", f"{5 * scale} runs", ["report", f"runs=[{folder / 'many'}]", f"out={folder}"])
    overrides = ["report", f"runs=[{folder / 'many'}]", f"out={folder / 'figure.pdf'}"]
    yield Case("report, a figure", f"{5 * scale} runs", overrides)
    yield Case("export", "1 policy", ["export", f"run={folder / 'airl'}"])


def evaluation_steps(result: dict[str, Any]) -> int:
    if not {"algo", "return_mean"} <= {*result}:
        return 0
    points = len(read_jsonl(Path(result["run"], "metrics.jsonl")))
    return EPISODE * (CURVE_EPISODES * points + FINAL_EPISODES * (1 + ("random_return" in result)))


def commands() -> list[bool]:
    small, large = (
        [
            (case, run_rlx(*case.overrides, typed=b"left\n" * 5))
            for case in cases(fresh_folder(f"commands_{scale}"), scale)
        ]
        for scale in (1, 10)
    )
    # Only now is torch imported, since a child's peak memory starts at its parent's.
    per_step, per_update, rows, growth = step_seconds(), update_seconds(), [], 0.0
    for (_, little), (case, big) in zip(small, large, strict=True):
        bare = (case.steps + evaluation_steps(big)) * per_step + case.updates * per_update
        times = (f"{each['wall_seconds']:.1f}" for each in (little, big))
        rows.append((case.name, case.size, *times, f"{bare:.1f}" if bare else "", f"{big['peak_mb']:,.0f}"))
        growth = max(growth, *(big[key] / little[key] for key in ("wall_seconds", "peak_mb")))
    print_table(["command", "large input", "a tenth, s", "all, s", "bare, s", "peak MB"], rows)
    return [report_target("largest growth in time or memory", growth, MOST_GROWTH, True)]


def python() -> list[bool]:
    """Data in memory, and batches through what was learned. The first round is spent on imports."""
    os.chdir(fresh_folder("python"))
    rng, seconds = np.random.default_rng(SEED), dict[str, list[float]]()

    def timed(name: str, work: Callable[..., Any], *args: Any, **keys: Any) -> Any:
        started = time.monotonic()
        result = work(*args, **keys)
        seconds.setdefault(name, []).append(time.monotonic() - started)
        return result

    for steps in (10_000, 100_000, 1_000_000):
        obs, actions = rng.uniform(-0.5, 0.5, (steps, 17)), rng.uniform(-1, 1, (steps, 6))
        demos = {"observations": obs, "actions": actions, "timeouts": np.arange(1, steps + 1) % EPISODE == 0}
        keys = {"env": "halfcheetah", "demos": demos, "steps": 2048, "algo.clone_steps": 0, "wandb.mode": "disabled"}
        run = timed("rlx.train, AIRL for one round", rlx.train, algo="airl", **keys)["run"]
        timed("a policy on a batch", rlx.load_policy(run), obs)
        timed("a reward on a batch", rlx.load_reward(run), obs, actions, obs)
    rows = [(name, *(f"{each:.2f}" for each in times[1:])) for name, times in seconds.items()]
    print_table(["from Python", "100,000 steps, s", "a million, s"], rows)
    growth = max(times[2] / times[1] for times in seconds.values())
    return [report_target("largest growth in time", growth, MOST_GROWTH, True)]


def sweep() -> list[bool]:
    seconds = []
    for jobs in (1, 2):
        os.chdir(fresh_folder("sweep"))
        overrides = ["train", "-m", "algo=gail", "env=pendulum", "seed=0,1,2,3", "threads=1", "hydra/launcher=joblib"]
        seconds.append(seconds_of(*overrides, f"hydra.launcher.n_jobs={jobs}"))
        assert len(list(Path("outputs").rglob("result.json"))) == 4
    print(f"four seeds: {seconds[0]:.1f} s with one job, {seconds[1]:.1f} s with two")
    return [report_target("speed-up", seconds[0] / seconds[1], 1.6)]


if __name__ == "__main__":
    run_parts([answers, commands, python, sweep], sys.argv[1:])
