import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import refusal, result, rows_of, run, start
from joblib import cpu_count

SLIDE = ("algo=rl", "env=gym", "env.id=toy_envs:Slide-v0", "steps=1")


def finish(*overrides, **options):
    process = start(*overrides, **options)
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local", pytest.param("ray", marks=pytest.mark.slow)])
def test_one_failure_is_recorded_and_the_rest_is_not_run_again(launcher):
    overrides = ("train", "-m", *SLIDE, "env.kwargs.crash=true,false", f"hydra/launcher={launcher}")
    status, out, err = finish(*overrides)
    assert status == 1 and out.count("True return") == 1 and "1 of 2 jobs failed" in err, err
    (record,) = Path("outputs/multirun").glob("*/failed_*.log")
    assert "toy_envs.py" in record.read_text() and "ZeroDivisionError" in record.read_text()
    (done,), (_,) = Path("outputs").rglob("result.json"), Path("outputs").rglob("error.log")
    threads = {"basic": None, "ray": 1}.get(launcher, max(1, cpu_count() // 2))
    assert yaml.safe_load(done.with_name("config.yaml").read_text())["threads"] == threads
    if launcher == "basic":
        written = done.stat().st_mtime_ns
        assert run(*overrides).status == 1 and done.stat().st_mtime_ns == written


def test_a_launcher_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "pip install '.[ray]'" in refusal("train", "-m", *SLIDE, "hydra/launcher=ray")


def test_each_job_of_a_sweep_has_its_own_tuned_settings():
    assert run("train", "-m", "algo=gail,airl", "env=cartpole,pointmaze_left", "steps=0", "threads=1").status == 0
    configs = [yaml.safe_load(path.read_text()) for path in sorted(Path("outputs").glob("*/*/default/*/config.yaml"))]
    assert [each["algo"]["state_only"] for each in configs] == [False, False, True, False]


def test_a_key_of_a_swept_group_applies_to_each_choice():
    swept = ("algo=gail,airl", "algo.clone_steps=0", "env=cartpole,pendulum", "env.horizon=5")
    ran = run("train", "-m", *swept, "rl.rollout=4", "steps=1", "threads=1")
    assert ran.status == 0, ran.err
    assert len(list(Path("outputs").glob("*/*/algo.clone_steps=0,env.horizon=5,*/seed_0/result.json"))) == 4


@pytest.mark.slow
def test_parallel_jobs_share_a_run_and_pair_up_in_later_stages():
    overrides = ("-m", "algo=brex", "env=gridworld", "seed=0,1", "algo.beta=1,2", "mcmc.ess=300")
    for command in ("mcmc", "evaluate"):
        status, _, err = finish(command, *overrides, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
        assert status == 0, err
    found = [json.loads(path.read_text()) for path in Path("outputs").glob("*/*/*/seed_?/evaluate/*/result.json")]
    assert len({each["posterior"] for each in found}) == 4
    assert all(each["posterior"].startswith(each["run"]) for each in found)


@pytest.mark.slow
def test_a_pre_empted_job_is_queued_again_and_resumes():
    overrides = ("train", "algo=bc", "env=pendulum", "steps=3000")
    process = start(*overrides, "-m", "run=stormy", "hydra/launcher=submitit_local", "threads=1")
    while not Path("stormy/checkpoints/latest.safetensors").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    (log,) = Path("outputs/multirun").glob("*/.submitit/*/*_log.out")
    controller = log.parent.name
    worker = int(Path(f"/proc/{controller}/task/{controller}/children").read_text())
    for sent in (signal.SIGTERM, signal.SIGUSR2):  # what Slurm sends before it takes the node away
        os.kill(worker, sent)
    assert "True return" in process.communicate(timeout=120)[0] and process.returncode == 0
    assert "requeued" in log.read_text().lower()
    result(*overrides, "run=calm")
    assert Path("calm/policy.safetensors").read_bytes() == Path("stormy/policy.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rlx ev", ["evaluate"]),
        ("rlx train algo=g", ["algo=gail"]),
        ("rlx train -m env=pointmaze_l", ["env=pointmaze_left"]),
        ("rlx train algo=airl algo.temp", ["algo.temperature="]),
        ("rlx evaluate vid", ["video="]),
    ],
)
def test_bash_completes(line, expected):
    script = 'eval "$(rlx -sc install=bash)"; hydra_bash_completion; echo "${COMPREPLY[@]}"'
    place = {"COMP_LINE": line, "COMP_POINT": str(len(line)), "COMP_CWORD": str(len(line.split()) - 1)}
    environment = os.environ | place | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=environment, text=True).split() == expected


def wandb_records(folder):
    """Of each offline file, oldest first."""
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json"]
    outputs = [
        subprocess.check_output([*command, file]) for file in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb"))
    ]
    return [[json.loads(line) for line in output.splitlines()] for output in outputs]


def parts(records, kind):
    return [record[kind] for record in records if kind in record]


def test_wandb_gets_each_stage_with_its_config_metrics_and_exit_status():
    overrides = ("algo=brex", "env=pendulum", "seed=3", "algo.beta=1", "mcmc.ess=300", "wandb.mode=offline")
    folder = result("train", *overrides, "steps=64")["run"]
    time.sleep(1)  # wandb names its folders by the second
    result("train", *overrides, "steps=128")
    posterior = Path(result("mcmc", *overrides)["posterior"])
    result("evaluate", *overrides, "episodes=1")
    (evaluation,) = Path(folder).glob("evaluate/*")
    first, resumed = wandb_records(folder)
    stages = {"train": resumed, "mcmc": wandb_records(posterior.parent)[0], "evaluate": wandb_records(evaluation)[0]}
    assert parts(first, "run")[0]["run_id"] == parts(resumed, "run")[0]["run_id"]
    assert parts(resumed, "run")[0]["resume"]
    for stage, records in stages.items():
        described = parts(records, "run")[0]
        assert (described["job_type"], described["run_group"]) == (
            stage,
            "pendulum/brex/default" + "/algo.beta=1.0,mcmc.ess=300" * (stage == "mcmc"),
        )
        assert "Pendulum-v1" in json.dumps(described["config"]) and not parts(records, "exit")[0].get("exit_code")
    assert len(parts(first + resumed, "history")) == len(rows_of(folder))
    assert "mcmc/rhat_max" in json.dumps(stages["mcmc"])
    sent = {path.name.split("_")[0] for path in Path(folder).rglob("files/media/*/*")}
    assert sent == {"bounds", "policies"}
    assert run("train", *SLIDE, "env.kwargs.gear=nan", "wandb.mode=offline", "run=broken").status == 1
    assert parts(wandb_records("broken")[0], "exit")[0]["exit_code"] == 1


@pytest.mark.slow
def test_a_search_that_is_stopped_resumes_and_needs_no_reward():
    result("demos", "env=cartpole", "demo_episodes=2", "out=with.npz")
    with np.load("with.npz") as arrays:
        np.savez("blind.npz", **{name: array for name, array in arrays.items() if name != "rewards"})
    overrides = ["train", "-m", "algo=bc", "env=cartpole", "demos=blind.npz", "steps=50", "threads=1"]
    overrides += ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.n_startup_trials=2"]

    def finished():
        return {path: path.stat().st_mtime_ns for path in Path("outputs/cartpole").rglob("result.json")}

    process = start(*overrides, "algo.log_std=interval(-2,0)")
    while len(finished()) < 2:
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.kill()
    process.wait()
    before = finished()
    ran = run(*overrides, "algo.log_std=interval(-2,0)")
    assert ran.status == 0 and len(before) < 4 == len(finished()) and before.items() <= finished().items()
    lowest = min(json.loads(path.read_text())["imitation_gap"] for path in finished())
    assert f"The lowest imitation gap was {lowest:.3f}, with: algo.lr=" in ran.err
    assert "minimises the imitation gap" in refusal("train", "-m", "algo=rl", "env=cartpole", "hydra/sweeper=optuna")


@pytest.mark.parametrize("algo", ["gail", "airl"])
def test_the_ready_search_spaces_name_real_keys(algo):
    small = ["steps=1", "algo.clone_steps=1", "rl.envs=2", "threads=1", "hydra.sweeper.n_trials=1"]
    ran = run("train", "-m", f"algo={algo}", "env=pendulum", "hydra/sweeper=optuna", *small)
    assert ran.status == 0 and "algo.gradient_penalty=" in ran.err, ran.err
