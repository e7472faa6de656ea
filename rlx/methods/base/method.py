"""A method: all that the stages ask of an algorithm."""

from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from rlx.core import plugins
from rlx.core.errors import InputError, reading
from rlx.core.protocols import Learner
from rlx.core.settings import Settings, checked, group_of
from rlx.data.sources import Skill, Sources
from rlx.envs.settings import Env
from rlx.inference.problem import Problem
from rlx.methods.base.rewards import SavedReward
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.store.folders import StageFolder

DEMONSTRATION_KEYS = ("demos", "demo_episodes", "demo_stride", "endings", "obs_keys", "demo_mask")
HINTS = {
    "features": " It holds feature sums for algo=brex.",
    "preferences": " They are for algo=brex and algo=trex.",
    "reward": " It gives algo=rl a learned reward to optimise.",
}
"""For a key that is typed where it has no use."""


class MethodSettings(Settings):
    name: str


class Method:
    Settings: Any = MethodSettings
    title = ""
    """In reports."""
    skill: Skill = "skilled"
    reads_endings = True
    """If not, the user is not asked how episodes ended."""
    acts = False
    """Whether training needs a simulator."""
    asks_person = False
    """If so, its learner has a `desk`, whose questions are served on a page while it trains."""
    has_policy = has_reward = has_posterior = False

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        """The keys and groups, besides `algo`, that decide what it learns. To type another is refused."""
        return ["env", "seed", *DEMONSTRATION_KEYS]

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        """Keys within those groups that would have no effect."""
        return []

    def needs_training(self, env: Env | None, sources: Sources) -> bool:
        """If not, a later stage makes the run by itself."""
        return True

    def implied(self, typed: set[str], values: dict[str, Any], folder: StageFolder) -> dict[str, Any]:
        """Settings that follow from the typed keys, or from the run that they lead to."""
        return {}

    def lacks(self, result: dict[str, Any], setup: Setup) -> bool:
        """Whether these settings need a part that the finished run did without."""
        return False

    def check_config(self, env: Env | None, sources: Sources) -> None:
        """Refuse what cannot work, without reading any input. A sweep does this for every job before the first."""

    def check_inputs(self, setup: Setup) -> None:
        """Read the inputs and refuse bad ones, before the run folder is made."""

    def most_steps(self, setup: Setup) -> int:
        """The budget where `steps` is null."""
        raise InputError(f"algo={self.settings.name} cannot choose its own budget. Give steps= a number.")

    def learner(self, setup: Setup) -> Learner | None:
        """What the training loop advances."""
        return None

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        """Write what was learned into the run folder, and return fields for the result."""
        return {}

    def files(self, run: Run) -> list[str]:
        """What a finished run must hold."""
        return []

    def reward(self, run: Run, estimate: str = "mean", posterior: Path | None = None) -> SavedReward:
        """What `reward=RUN` optimises."""
        raise InputError(f"{run.path} holds no reward: algo={self.settings.name} learns none. Try algo=airl.")

    def view(self, run: Run) -> Run:
        """The run, with the features that these settings sample from."""
        return run

    def problem(self, run: Run, preferences: Path | None) -> Problem:
        """What `rlx mcmc` samples."""
        raise self.no_posterior()

    def no_posterior(self) -> InputError:
        return InputError(f"algo={self.settings.name} has no posterior to sample. Choose from: birl, brex.")

    def require_comparisons(self) -> None:
        """Refuse unless preferences add to its posterior."""
        raise InputError(f"algo={self.settings.name} has no posterior over rankings to add to. Use algo=brex.")


def _is_own(name: str) -> bool:
    return name.isidentifier() and (Path(__file__).parents[1] / f"{name}.py").is_file()


def method_class(name: str) -> Any:
    if _is_own(name):
        import_module(f"rlx.methods.{name}")
    return plugins.lookup("method", name)


def title_of(name: str) -> str:
    """A plug-in goes by its name, so that a report needs none loaded."""
    return method_class(name).title if _is_own(name) else name


def make_method(values: dict[str, Any]) -> Method:
    """From a config's dotted keys."""
    method = method_class(str(values.get("algo.name")))
    return method(checked(method.Settings, group_of(values, "algo"), "algo."))


def method_of(run: Run) -> Method:
    """With the settings that it was trained with. Those of later stages are not stored, and stay unset."""
    plugins.require(run.plugins, run.path)
    method, saved = method_class(run.settings["algo.name"]), group_of(run.settings, "algo")
    later = {spec.name: None for spec in fields(method.Settings) if spec.metadata.get("later")}
    with reading(run.path / "manifest.json"):
        return method(method.Settings(**later | saved))
