"""The commands as functions. They take the same keys, use the same folders, and return `result.json`."""

import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from rlx.api.process import borrowed
from rlx.config.identity import OUTPUTS
from rlx.config.job import Job, make_job
from rlx.config.overrides import from_python
from rlx.data.load import load_demonstrations
from rlx.data.write import write_flat
from rlx.envs.settings import make_task
from rlx.store.files import atomic_write, digest_path

type PathLike = str | os.PathLike[str]


def train(*, config_dir: PathLike | None = None, **keys: Any) -> dict[str, Any]:
    """`rlx train`. `demos` may also be a dictionary of arrays, or a list with one for each episode."""
    return _call("train", config_dir, keys)


def mcmc(*, config_dir: PathLike | None = None, **keys: Any) -> dict[str, Any]:
    """`rlx mcmc`. `features` may also be an array."""
    return _call("mcmc", config_dir, keys)


def evaluate(*, config_dir: PathLike | None = None, **keys: Any) -> dict[str, Any]:
    """`rlx evaluate`. `policies` may also hold functions from an observation to an action."""
    return _call("evaluate", config_dir, keys)


def _call(command: str, config_dir: PathLike | None, keys: dict[str, Any]) -> dict[str, Any]:
    folder = None if config_dir is None else Path(config_dir)
    data = {key: keys.get(key) for key in ("demos", "features", "policy_features")}
    data = {key: value for key, value in data.items() if not isinstance(value, str | os.PathLike | None)}
    with borrowed(uses_torch=command != "mcmc"):
        job = make_job(command, [*from_python({key: keys[key] for key in keys if key not in data})], folder)
        if data:
            job = make_job(command, [*from_python(keys | {key: _store(job, key, data[key]) for key in data})], folder)
        return json.loads(json.dumps(import_module(f"rlx.stages.{command}").run(job)))


def _store(job: Job, key: str, value: Any) -> Path:
    """Data in memory become a file that is named by its content, so that the command line can carry on from it."""
    path = OUTPUTS / "data" / f".{os.getpid()}.{'npz' if key == 'demos' else 'npy'}"
    if key == "demos":
        task = make_task(job.env, job.compute.threads) if job.env else None
        endings = job.options.endings or (None if job.method is None or job.method.reads_endings else "truncated")
        write_flat(path, load_demonstrations(value, task, job.compute.threads, endings, job.options.obs_keys))

    else:
        with atomic_write(path) as file:
            np.save(file, np.asarray(value, float), allow_pickle=False)
    return path.replace(path.with_name(f"{digest_path(path)[:12]}{path.suffix}"))
