"""Slow simulators in worker processes."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import slow_envs  # noqa: F401 (a wrapper is taken only from a module that is imported)
from conftest import TESTS, result, run, start

from rlx.core.errors import RlxError
from rlx.envs import parallel
from rlx.envs.pool import stopping_workers
from rlx.envs.rollouts import RandomPolicy, roll_out
from rlx.envs.settings import GymEnv, WrappedEnv, make_task
from rlx.envs.simulator import Simulator

TRAIN = ("train", "algo=rl", "env=gym", "env.id=slow_envs:Slow-v0", "rl.envs=4", "rl.rollout=40", "rl.epochs=1")


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    with stopping_workers():
        yield
    assert not any(map(alive, workers()))


def workers():
    return sorted(int(path.stem) for path in Path().glob("*.pid"))


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline and (process is None or process.poll() is None)
        time.sleep(0.02)


def slow_task(threads, **kwargs):
    return make_task(GymEnv(id="slow_envs:Slow-v0", kwargs=kwargs), threads)


def advance(simulator, task, steps=30):
    policy, rng = RandomPolicy(task.action_space), np.random.default_rng(0)
    return [(*simulator.step(policy.act(simulator.obs, rng, True)), simulator.obs) for _ in range(steps)]


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        for a, b in zip(one, other, strict=True):
            np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize(
    ("threads", "observations", "actions"), [(2, "image", "box"), (3, "dict", "multi"), (2, "offset", "offset")]
)
def test_workers_change_nothing_and_are_shared(threads, observations, actions):
    here, there = (slow_task(each, observations=observations, actions=actions) for each in (1, threads))
    plain, moved = Simulator(here, 5, 0), Simulator(there, 5, 0)
    assert_same(advance(plain, here), advance(moved, there))
    assert len(workers()) == threads
    scores = [roll_out(RandomPolicy(task.action_space), task, 2, seed=1).returns for task in (here, there)]
    np.testing.assert_array_equal(*scores)
    restored = Simulator(there, 5, 99)
    restored.restore(plain.state())
    expected = advance(plain, here, 15)
    assert_same(expected, advance(moved, there, 15))
    assert_same(expected, advance(restored, there, 15))
    assert len(workers()) == threads


def test_a_robot_with_wrappers_moves():
    settings = WrappedEnv(
        kind="mujoco", id="HalfCheetah-v5", kwargs={"ctrl_cost_weight": 1}, wrappers=["slow_envs:Sleep"]
    )
    here, there = make_task(settings, 1), make_task(settings, 2)
    assert_same(*(advance(Simulator(task, 4, 0), task, 40) for task in (here, there)))
    assert there.make_engine.pool.size == 2 and not Path("MUJOCO_LOG.TXT").exists()


def test_the_number_of_workers_follows_the_timing():
    assert parallel.best_size(2e-5, 16, 16, 8) == 1
    assert parallel.best_size(1e-3, 16, 16, 2) == 2
    assert parallel.best_size(1e-3, 1e6, 16, 2) == 1  # its observations take longer to send than to make
    assert parallel.best_size(0.1, 16, 16, 12) == 8  # more would still leave some with two environments
    assert parallel.best_size(0.1, 16, 4, 64) == 4


@pytest.mark.parametrize(
    ("trouble", "expected"),
    [
        ("raise", r"(?s)failed in a worker process: slow_envs.Trouble: a loose wire.*slow_envs.py.*in misbehave"),
        ("exit", r"crashed in a worker process \(exit status 7\)"),
        ("kill", r"crashed in a worker process \(Killed\)"),
        ("hang", "hung in a worker process: no answer in 1 s"),
    ],
)
def test_a_failure_in_a_worker_is_explained(trouble, expected):
    task = slow_task(2)
    simulator = Simulator(task, 5, 0)
    advance(simulator, task)
    task.make_engine.pool.patience = 1 if trouble == "hang" else 100
    Path("trouble").write_text(trouble)
    with pytest.raises(RlxError, match=expected):
        advance(simulator, task)
    simulator.close()


def test_an_environment_that_its_seed_does_not_determine_stays(caplog, monkeypatch):
    monkeypatch.setattr(parallel.log, "handlers", [caplog.handler])
    task = slow_task(2, sloppy=True)
    for _ in range(2):
        advance(Simulator(task, 5, 0), task)
    assert "gives other results in a worker process" in caplog.text
    assert len(workers()) == 2 and not any(map(alive, workers()))


def test_an_environment_that_cannot_be_pickled_stays(caplog, monkeypatch):
    monkeypatch.setattr(parallel.log, "handlers", [caplog.handler])
    spec = gym.envs.registration.EnvSpec("Locked-v0", lambda lock=threading.Lock(): gym.make("slow_envs:Slow-v0"))  # noqa: B008
    monkeypatch.setitem(gym.registry, spec.id, spec)
    task = make_task(GymEnv(id=spec.id), 2)
    advance(Simulator(task, 5, 0), task)
    assert "cannot pickle" in caplog.text and not workers()


def test_a_daemon_starts_no_workers(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert len(slow_task(2).make_engine(5).envs) == 5


@pytest.fixture
def process():
    """A process that has workers and a checkpoint, and is far from its end."""
    process = start(*TRAIN, "steps=1000000", "threads=2", "run=stormy", start_new_session=True)
    try:
        wait_until(Path("stormy/checkpoints/latest.safetensors").exists, process)
        assert len(workers()) == 2
        yield process
    finally:
        process.kill()


def test_a_run_survives_ctrl_c_and_a_crash(process):
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    out, err = process.communicate(timeout=120)
    assert (process.returncode, out) == (1, "") and "and saved" in err and "Traceback" not in err, err
    assert "native code prints too" in err and not any(map(alive, workers()))
    checkpoint = Path("stormy/checkpoints/latest.safetensors")
    saved, step = checkpoint.read_bytes(), int(err.split("stopped at step ")[1].split()[0].replace(",", ""))

    overrides = (*TRAIN, f"steps={step + 320}", "json=true")
    with mock.patch.object(parallel.log, "info") as moved:
        moved.side_effect = lambda _: Path("trouble").write_text("raise")
        crashed = run(*overrides, "threads=2", "run=stormy")
    assert crashed.status == 1 and "a loose wire" in crashed.err and checkpoint.read_bytes() == saved

    Path("trouble").unlink()
    resumed = json.loads(run(*overrides, "threads=3", "run=stormy").out)
    assert resumed["return_mean"] == result(*overrides[:-1], "run=calm")["return_mean"]
    assert Path("calm/policy.safetensors").read_bytes() == Path("stormy/policy.safetensors").read_bytes()


def test_workers_end_with_a_killed_run(process):
    Path("trouble").write_text("hang")
    wait_until(lambda: any(Path().glob("*.hung")), process)
    process.kill()
    process.communicate(timeout=120)  # it returns once no process holds the pipes
    wait_until(lambda: not any(map(alive, workers())))


SCRIPT = """
import gymnasium as gym, multiprocessing, rlx, slow_envs
print("started")

class Mine(slow_envs.Slow):
    pass

@rlx.register("wrapper")
def scaled(env, *, by: float = 1.0):
    return gym.wrappers.TransformReward(env, lambda reward: by * reward)

gym.register("Mine-v0", "__main__:Mine", max_episode_steps=12)
keys = {"env.id": "Mine-v0", "env.wrappers": ["scaled(by=2)"], "rl.envs": 4, "rl.rollout": 40}
rlx.train(algo="rl", env="gym", steps=1, threads=2, **keys)
print("left", len(multiprocessing.active_children()))
"""


def test_a_script_keeps_its_own_environment_and_runs_once():
    Path("script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])}
    ran = subprocess.run([sys.executable, "script.py"], env=environment, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0 and "stays in this process" not in ran.stderr, ran.stderr
    assert ran.stdout.count("started") == 1 and ran.stdout.endswith("left 0\n") and len(workers()) == 2


@pytest.mark.parametrize(("threads", "count"), [([], 0), (["threads=2"], 4)])
def test_a_parallel_job_has_workers_only_with_cores_of_its_own(threads, count):
    overrides = ("demos", "-m", *TRAIN[2:4], "policy=random", "episodes=30", "out=a.npz,b.npz", *threads)
    sweep = start(*overrides, "hydra/launcher=joblib", env={"LOKY_MAX_CPU_COUNT": "2"})
    _, err = sweep.communicate(timeout=300)
    assert sweep.returncode == 0 and len(workers()) == count, err
