"""Real processes, stopped at many points, must end as if nothing had happened."""

import json
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import refusal, result, rows_of, run, start

from rlx.store.tensors import load_state

OFTEN = "import rlx.stages.loop as session; session.CHECKPOINT_SECONDS = 0.03"
JOBS = {
    "airl": "train algo=airl env=halfcheetah steps=6000 rl.rollout=16 algo.clone_steps=0",
    "gail": "train algo=gail env=cartpole rl.decay_steps=12000 rl.rollout=16 algo.clone_steps=100 demo_episodes=3",
    "rl": "train algo=rl env=gridworld env.slip=0.3 steps=24000 rl.rollout=16",
    "sac": "train algo=gail env=pendulum rl=sac steps=1600 rl.warm_up=64 rl.capacity=1000 rl.updates_per_step=0.25 "
    "algo.clone_steps=0",
    "prefs": "train algo=prefs env=pendulum algo.teacher=oracle algo.labels=6 steps=3000 rl.rollout=16",
    "bc": "train algo=bc env=pendulum steps=2000",
    "brex": "train algo=brex env=pendulum steps=2500",
    "drex": "train algo=drex env=pendulum steps=1500 algo.clone_steps=400 algo.noise_levels=4 algo.ensemble=2",
    "worths": "mcmc algo=brex env=gridworld mcmc.ess=2500 mcmc.rhat=1.05",
    "birl": "mcmc algo=birl env=gridworld env.slip=0.1 mcmc.ess=30000",
    "walk": "mcmc algo=brex env=gridworld mcmc.sampler=walk mcmc.walk_length=25000",
}


def outcome(folder):
    """Everything in a run folder that does not depend on the clock."""
    files = {path.relative_to(folder): path.read_bytes() for path in Path(folder).glob("*.safetensors")}
    for path in Path(folder).rglob("posterior.npz"):
        with np.load(path) as posterior:
            files[path.relative_to(folder)] = posterior["weights"].tobytes() + posterior["map"].tobytes()
    stages = sorted(path.parent for path in Path(folder).rglob("result.json"))
    records = [json.loads((stage / "result.json").read_text()) for stage in stages]
    records += [row for stage in stages if (stage / "metrics.jsonl").exists() for row in rows_of(stage)]
    return files, [record | dict.fromkeys(("seconds", "run", "posterior")) for record in records]


def wait_for_a_new_checkpoint(process, folder):
    def stamps():
        return {path.stat().st_ino for path in Path(folder).rglob("latest.safetensors")}

    before, deadline = stamps(), time.monotonic() + 60
    while stamps() == before:
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.002)


STOPS = (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT)


@pytest.mark.parametrize(
    ("name", "stops"),
    [
        ("rl", [signal.SIGKILL]),
        ("worths", [signal.SIGTERM]),
        *(pytest.param(name, STOPS, marks=pytest.mark.slow) for name in JOBS),
    ],
)
def test_killed_runs_resume_to_the_identical_result(name, stops):
    overrides, rng = [*JOBS[name].split(), "threads=1"], np.random.default_rng(0)
    result(*overrides, "run=calm")
    for stop in stops:
        process = start(*overrides, "run=stormy", prelude=OFTEN)
        wait_for_a_new_checkpoint(process, "stormy")
        time.sleep(rng.uniform(0, 0.08))
        process.send_signal(stop)
        _, err = process.communicate()
        assert process.returncode == (-stop if stop == signal.SIGKILL else 1) and "Traceback" not in err
        assert stop == signal.SIGKILL or "saved" in err
    result(*overrides, "run=stormy")
    assert outcome("stormy") == outcome("calm")


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("train algo=bc env=cartpole steps=50", marks=pytest.mark.slow),
        "mcmc algo=birl env=gridworld env.size=3 mcmc.ess=200 mcmc.chains=8 mcmc.rhat=1.2",
    ],
)
def test_a_kill_at_each_write_is_survived(command):
    overrides = [*command.split(), "threads=1"]
    result(*overrides, "run=calm")
    for write in range(1, 11):
        prelude = (
            "import itertools, os\ncount = itertools.count(1)\n"
            f"os.fsync = lambda file: next(count) == {write} and os.kill(os.getpid(), 9)"
        )
        if start(*overrides, f"run=r{write}", prelude=prelude).wait() == 0:
            break
        result(*overrides, f"run=r{write}")
        assert outcome(f"r{write}") == outcome("calm")
        assert not list(Path(f"r{write}").rglob("*.partial"))
    assert write > 6


def test_a_full_disk_loses_nothing():
    overrides = ["train", "algo=gail", "env=cartpole", "threads=1", "algo.clone_steps=0"]
    result(*overrides, "steps=4096", "run=calm")
    result(*overrides, "steps=2048", "run=full")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    process = start(*overrides, "steps=4096", "run=full", prelude=limit)
    assert "What was saved is intact" in process.communicate()[1] and process.returncode == 1
    assert load_state(Path("full/checkpoints/latest.safetensors"))["learner"]["optimizer"]["step"] == 2048
    result(*overrides, "steps=4096", "run=full")
    assert outcome("full")[0] == outcome("calm")[0]


def test_a_second_process_is_refused():
    overrides = ["train", "algo=bc", "env=cartpole", "steps=100000000", "run=busy"]
    process = start(*overrides)
    try:
        wait_for_a_new_checkpoint(process, "busy")
        assert "another process is using busy" in refusal(*overrides)
        assert "has not finished training" in refusal("evaluate", "run=busy")
    finally:
        process.kill()


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint():
    ran = run("train", "algo=rl", "env=gym", "env.id=toy_envs:Noise-v0", "env.kwargs.nan_after=200", "run=nan")
    assert ran.status == 1 and "NaN" in ran.err and "last good checkpoint" in ran.err
    saved = load_state(Path("nan/checkpoints/latest.safetensors"))["learner"]["optimizer"]
    assert saved["step"] == 2048 and all(np.isfinite(array).all() for array in saved["weights"].values())


def test_changed_demonstrations_are_detected():
    overrides = ("algo=bc", "env=cartpole", "demos=mine.npz", "steps=25")
    result("demos", "env=cartpole", "policy=random", "out=mine.npz")
    result("train", *overrides)
    Path("mine.npz").unlink()
    result("demos", "env=cartpole", "policy=noop", "out=mine.npz")
    assert "mine.npz has changed" in refusal("train", *overrides)
    assert "mine.npz has changed" in refusal("evaluate", *overrides)


def test_damage_and_newer_formats_are_detected():
    overrides = ("train", "algo=bc", "env=cartpole", "run=a")
    result(*overrides, "steps=25")
    checkpoint = Path("a/checkpoints/latest.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-8] + b"12345678")
    assert "latest.safetensors cannot be read" in refusal(*overrides, "steps=50")
    assert Path("a/result.json").exists()
    manifest = Path("a/manifest.json")
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 3'))
    assert "format 3" in refusal("evaluate", "run=a") and "Upgrade rlx" in refusal(*overrides)


def test_a_run_folder_cannot_supply_code():
    result("train", "algo=bc", "env=cartpole", "steps=25", "run=gift")
    Path("gift/env.py").write_text("import os; os.mkdir('ran')")
    manifest = Path("gift/manifest.json")
    manifest.write_text(manifest.read_text().replace("CartPole-v1", "gift.env:CartPole-v1"))
    assert "runs no code" in refusal("evaluate", "run=gift")
    assert not Path("ran").exists()
