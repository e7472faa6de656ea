"""The keys outside the config groups, for each command."""

from rlx.core.settings import Settings, one_of, within
from rlx.data.sources import Sources

FILE_KEYS = ("demos", "features", "preferences", "init", "env.file", "reward", "posterior")
"""Training inputs that are identified by their content, not their path."""


class Wandb(Settings):
    mode: str | None = one_of("online", "offline", "disabled")
    project: str
    entity: str | None


class Options(Sources):
    seed: int = within(0, 2**32 - 1)
    steps: int | None = within(0, 10**12)
    threads: int | None = within(1, 1024)
    device: str
    run: str | None
    json: bool
    plugins: list[str]
    policies: list[str] | None
    policy_features: str | None
    posterior: str | None
    delta: float = within(0, 1, strict=True)
    episodes: int | None = within(1, 1_000_000)


class ExportOptions(Options):
    out: str | None


class DemosOptions(ExportOptions):
    policy: str | None
    checkpoints: int | None = within(1)
    sample: bool


class EvaluateOptions(Options):
    video: bool


class TrainOptions(Options):
    port: int = within(0, 65_535)


class RankOptions(TrainOptions):
    terminal: bool
    questions: int | None = within(1)


class ReportOptions(ExportOptions):
    runs: list[str] | None


COMMANDS: dict[str, type] = {
    "train": TrainOptions,
    "mcmc": Options,
    "evaluate": EvaluateOptions,
    "rank": RankOptions,
    "report": ReportOptions,
    "demos": DemosOptions,
    "export": ExportOptions,
}
