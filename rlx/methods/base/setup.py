"""What a method is handed to train with."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.protocols import State
from rlx.core.seeding import derive_seed
from rlx.data.sources import Skill, Sources
from rlx.envs.settings import Env, RecordedEnv, make_task
from rlx.methods.base.rewards import SavedReward
from rlx.nets.compute import Compute
from rlx.rl.policies import load_actor, required_policy_file
from rlx.rl.rules import unset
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
    steps: int | None = None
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
    derived: dict[str, Any] = field(default_factory=dict)
    """The `rl` settings that rules chose. A continued run keeps those that it began with."""

    def derive(self, rules: dict[str, Any]) -> None:
        self.derived = unset(self.rl, self.derived or rules)
        self.rl = replace(self.rl, **self.derived)

    @cached_property
    def task(self) -> Task:
        assert self.env is not None
        if isinstance(self.env, RecordedEnv):
            from rlx.envs.recorded import recorded_task

            return recorded_task(self.recorded_spaces)
        return make_task(self.env, self.compute.threads)

    @cached_property
    def recorded_spaces(self) -> State:
        from rlx.envs.recorded import describe_recordings

        sources = replace(self.sources, demo_episodes=None, endings="truncated")
        file = sources.demonstrations_file(None, self.skill)
        return describe_recordings(sources.load(file, None, self.skill, self.seed, self.compute.threads).episodes)

    @cached_property
    def demonstrations_file(self) -> Path | None:
        return self.sources.demonstrations_file(self.task, self.skill, self.bundled_digest)

    @cached_property
    def demonstrations(self) -> Demonstrations:
        return self.sources.load(self.demonstrations_file, self.task, self.skill, self.seed, self.compute.threads)

    @cached_property
    def random_episodes(self) -> Episodes | None:
        """They show how far the task's values can stray. All seeds share them."""
        from rlx.data.record import record_briefly
        from rlx.envs.rollouts import RandomPolicy

        policy, seed = RandomPolicy(self.task.action_space), derive_seed(0, "strays")
        return record_briefly(policy, self.task, seed).episodes if self.task.simulated else None

    @property
    def origin(self) -> str:
        """The demonstrations, for a message."""
        return self.sources.features or self.sources.demos or "the demonstrations"

    @cached_property
    def start(self) -> Actor | None:
        return load_actor(required_policy_file(self.sources.init), self.task) if self.sources.init else None
