import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

os.environ |= {"WANDB_MODE": "disabled", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

import pytest
from hypothesis import settings

from rlx import cli
from rlx.config.job import compose
from rlx.envs.settings import make_task

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

TESTS = Path(__file__).parent
PATHS = [os.environ["PYTHONPATH"]] if os.environ.get("PYTHONPATH") else []
DATA = Path(os.environ["RLX_TEST_DATA"]).resolve() if os.environ.get("RLX_TEST_DATA") else None


@dataclass
class Ran:
    status: int
    out: str
    err: str


def run(*overrides):
    """The command line, in this process, which saves importing torch each time."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with mock.patch.object(sys, "argv", ["rlx", *map(str, overrides)]), redirect_stdout(out), redirect_stderr(err):
        try:
            cli.main()
        except SystemExit as stop:
            status = stop.code
    return Ran(status, out.getvalue(), err.getvalue())


def result(*overrides):
    ran = run(*overrides, "json=true", "threads=1")
    assert ran.status == 0, ran.err
    return json.loads(ran.out)


def refusal(*overrides):
    """The message of a command that must be refused as bad input."""
    ran = run(*overrides)
    assert (ran.status, ran.out) == (2, ""), ran
    message = ran.err[ran.err.find("error: ") :]  # after what a reader or a user's environment had to say
    assert message.startswith("error: ") and len(message.splitlines()) <= 3 and "Traceback" not in ran.err, ran.err
    return message


def start(*overrides, prelude="", paths=(), **options):
    """The command line as a real process. `prelude` is Python to run first."""
    command = [sys.executable, "-c", f"{prelude}\nfrom rlx.cli import main\nmain()", *map(str, overrides)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *paths, *PATHS])} | options.pop("env", {})
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def task_of(*overrides):
    return make_task(compose("train", overrides).env, threads=1)


def built(algo, gamma=0.9, **changes):
    """An adversarial method with its networks for Pendulum."""
    method = compose("train", [f"algo={algo}", *(f"algo.{key}={value}" for key, value in changes.items())]).method
    method.build(task_of("env=pendulum"), gamma)
    return method


def rows_of(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def data(relative):
    if DATA is None or not (DATA / relative).exists():
        pytest.skip(f"RLX_TEST_DATA does not hold {relative}")
    return DATA / relative


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
