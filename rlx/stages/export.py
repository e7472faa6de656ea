"""`rlx export`: write a run's policy as a zip for plain Stable-Baselines3."""

from pathlib import Path
from typing import Any

from rlx.config.job import Job
from rlx.core.errors import InputError
from rlx.rl.policies import load_actor
from rlx.stages.runs import find_run, open_run


def run(job: Job) -> dict[str, Any]:
    saved = open_run(*find_run(job))
    out = Path(job.options.out) if job.options.out else saved.path / "policy.zip"
    if out.suffix != ".zip":
        raise InputError(f"out={out} must end in .zip.")
    if job.options.out and out.exists():
        raise InputError(f"{out} already exists, and rlx does not overwrite it. Choose another out=, or remove it.")
    actor = load_actor(saved.policy_file(), saved.task)
    if actor.design.network:
        raise InputError(f"Stable-Baselines3 has no form for the network {actor.design.network}. Use rlx.load_policy.")
    from rlx.rl.sb3_export import export_sb3

    export_sb3(actor, saved.task, out)
    return {"run": str(saved.path), "out": str(out)}
