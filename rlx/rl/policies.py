"""Policies by the names that users give them: noop, random, `module:function`, or a saved one's path."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core import plugins
from rlx.core.errors import InputError
from rlx.core.limits import check_file
from rlx.core.protocols import Policy
from rlx.nets.compute import Compute
from rlx.store.files import digest_path, digest_values
from rlx.store.runs import RunFolder

if TYPE_CHECKING:
    from rlx.envs.task import Task
    from rlx.nets.actor import Actor

BUILT_IN_POLICIES = ("noop", "random")


@dataclass(frozen=True)
class ScriptedPolicy:
    """A user's function from one of the environment's own observations to one of its actions."""

    name: str
    function: Callable[[Any], Any]
    task: Task

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        from rlx.envs.native import native_observation, working_action

        observed, acted = self.task.native_spaces
        chosen = [self.function(native_observation(observed, row)) for row in obs]
        return np.stack([working_action(acted, action, self.name) for action in chosen])


def is_scripted(name: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d][\w.]*:[\w.]+", name)) and not Path(name).exists()


def policy_file(typed: str) -> Path | None:
    """The file of a saved policy; None if `typed` is something else, such as recorded episodes."""
    path = Path(typed).expanduser()
    if (path / "manifest.json").is_file():
        return RunFolder(path).policy_file()
    zips = [path.with_name(f"{path.name}.zip")] if path.name and not path.exists() else sorted(path.glob("*.zip"))
    if len(zips) > 1:
        raise InputError(f"{path} holds several zips ({', '.join(each.name for each in zips[:4])}). Name one.")
    if zips and zips[0].is_file():
        return zips[0]
    return path if path.suffix.lower() in (".zip", ".safetensors") else None


def required_policy_file(typed: str) -> Path:
    path = policy_file(typed)
    if path is None:
        problem = "is not a policy" if Path(typed).exists() else "does not exist"
        raise InputError(f"{typed} {problem}. Give a run folder, a .safetensors checkpoint or an SB3 zip.")
    return path


def policy_digest(path: Path) -> str:
    check_file(path)
    if path.suffix.lower() != ".zip":
        return digest_path(path)
    from rlx.rl.sb3_import import find_normalizer

    return digest_values([digest_path(each) for each in (path, find_normalizer(path)) if each])


def load_actor(path: Path, task: Task) -> Actor:
    from rlx.nets.actor import Actor
    from rlx.rl.sb3_import import load_sb3

    if path.suffix.lower() == ".zip":
        return load_sb3(path, task)
    check_file(path)
    actor = Actor.load(path)
    actor.check_fits(task, path)
    return actor


def load_policy(name: str | Path, task: Task, compute: Compute) -> Policy:
    from rlx.envs.rollouts import NoopPolicy, RandomPolicy

    name = str(name)
    if name.lower() in BUILT_IN_POLICIES:
        return NoopPolicy(task.action_space) if name.lower() == "noop" else RandomPolicy(task.action_space)
    if is_scripted(name):
        plugins.import_plugins(plugins.modules_in([name]))
        if not callable(function := plugins.lookup("policy", name)):
            raise InputError(f"{name} is not a function from an observation to an action.")
        return ScriptedPolicy(name, function, task)
    return load_actor(required_policy_file(name), task).to(compute.start(task))
