"""What a method is handed to train with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.core.episodes import Demonstrations
from rlx.data.sources import Skill, Sources
from rlx.envs.settings import Env, make_task
from rlx.methods.base.rewards import SavedReward
from rlx.nets.compute import Compute
from rlx.rl.policies import load_actor, required_policy_file
from rlx.rl.settings import Optimizer

if TYPE_CHECKING:
    from rlx.envs.task import Task
    from rlx.nets.actor import Actor


@dataclass
class Setup:
    folder: Path
    env: Env | None
    """None for a table of features."""
    sources: Sources
    skill: Skill
    rl: Optimizer
    pretrain: Any
    seed: int
    compute: Compute
    delta: float
    reward: SavedReward | None = None
    bundled_digest: str | None = None
    """Of the bundled set that a continued run was made from."""
    ranked_later: bool = False
    """Whether a later stage brings preferences, so that the episodes need no ranking of their own."""
    on_demand: bool = False
    """Whether a later stage asked for the training, and not the user."""
    budgeted: bool = False
    """Whether `steps` was typed."""
    earlier: dict[str, Any] | None = None
    """The result of the finished run that this adds to."""

    @cached_property
    def task(self) -> Task:
        assert self.env is not None
        return make_task(self.env, self.compute.threads)

    @cached_property
    def demonstrations_file(self) -> Path | None:
        return self.sources.demonstrations_file(self.task, self.skill, self.bundled_digest)

    @cached_property
    def demonstrations(self) -> Demonstrations:
        return self.sources.load(self.demonstrations_file, self.task, self.skill, self.seed, self.compute.threads)

    @property
    def origin(self) -> str:
        """The demonstrations, for a message."""
        return self.sources.features or self.sources.demos or "the demonstrations"

    @cached_property
    def start(self) -> Actor | None:
        return load_actor(required_policy_file(self.sources.init), self.task) if self.sources.init else None
