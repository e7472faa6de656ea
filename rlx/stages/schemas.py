"""The keys outside the config groups, and which schema each group's choice has."""

from dataclasses import dataclass
from typing import Any

from rlx.core import settings
from rlx.core.settings import one_of, within

ALGOS: dict[str, type] = {
    "airl": settings.Airl,
    "bc": settings.Cloning,
    "birl": settings.Birl,
    "brex": settings.Brex,
    "drex": settings.Drex,
    "gail": settings.Gail,
    "rl": settings.Reinforcement,
    "trex": settings.Trex,
}
ENVS: dict[str, type] = {
    "atari": settings.AtariEnv,
    "gridworld": settings.Gridworld,
    "gym": settings.GymEnv,
    "mujoco": settings.MujocoEnv,
    "random_mdp": settings.RandomMdp,
    "tabular": settings.FileMdp,
    "transfer": settings.TransferEnv,
}
OPTIMIZERS: dict[str, type] = {"ppo": settings.Ppo, "sac": settings.Sac}
SELECTED = {"algo": ("name", None, ALGOS), "env": ("kind", "gym", ENVS), "rl": ("name", None, OPTIMIZERS)}
"""For these groups: the key that picks the schema, its default, and the schemas."""
GROUPS: dict[str, type] = {
    "pretrain": settings.Pretrain,
    "mcmc": settings.Mcmc,
    "wandb": settings.Wandb,
}
FILE_KEYS = ("demos", "features", "preferences", "init", "env.file", "reward", "posterior")
"""Training inputs that are identified by their content, not their path."""


@dataclass(frozen=True, kw_only=True)
class Options:
    seed: int = within(0, 2**32 - 1)
    steps: int = within(0, 10**12)
    threads: int | None = within(1, 1024)
    device: str
    run: str | None
    json: bool
    demos: str | None
    demo_episodes: int | None = within(1)
    demo_stride: int = within(1)
    endings: str | None = one_of("terminated", "truncated")
    preferences: str | None
    features: str | None
    init: str | None
    reward: str | None
    reward_estimate: str = one_of("mean", "map")
    policies: list[str] | None
    policy_features: str | None
    posterior: str | None
    delta: float = within(0, 1, strict=True)
    episodes: int | None = within(1, 1_000_000)


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    out: str | None


@dataclass(frozen=True, kw_only=True)
class DemosOptions(ExportOptions):
    policy: str | None
    checkpoints: int | None = within(1)
    sample: bool


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(Options):
    video: bool


@dataclass(frozen=True, kw_only=True)
class RankOptions(Options):
    terminal: bool
    port: int = within(0, 65_535)
    questions: int | None = within(1)


@dataclass(frozen=True, kw_only=True)
class ReportOptions(ExportOptions):
    runs: list[str] | None


COMMANDS: dict[str, type] = {
    "train": Options,
    "mcmc": Options,
    "evaluate": EvaluateOptions,
    "rank": RankOptions,
    "report": ReportOptions,
    "demos": DemosOptions,
    "export": ExportOptions,
}


def group_of(flat: dict[str, Any], group: str) -> dict[str, Any]:
    """One group's values out of dotted keys."""
    return {key.removeprefix(f"{group}."): value for key, value in flat.items() if key.startswith(f"{group}.")}
