"""What `evaluate` and `rank` are asked about: a run, the reward that judges, and the policies to measure."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.core.errors import InputError
from rlx.report.progress import progress
from rlx.stages import identity
from rlx.stages.finding import find_run, open_run
from rlx.stages.inputs import BUILT_IN_POLICIES
from rlx.stages.job import Job
from rlx.stages.measuring import PLANNED_POLICIES, Candidate, Measurer
from rlx.stages.reward_source import RewardSource, open_reward
from rlx.stages.saved_run import BAYESIAN, SavedRun
from rlx.store.feature_cache import FeatureCache, Measured
from rlx.store.files import digest_values

if TYPE_CHECKING:
    from rlx.envs.task import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    job: Job
    saved: SavedRun | None
    source: RewardSource | None
    measurer: Measurer | None
    """None where there is no environment, only feature sums."""
    candidates: list[Candidate]

    @property
    def home(self) -> Path:
        return self.saved.path if self.saved else identity.OUTPUTS / self.job.values["env"] / "policies"

    def measure(self) -> list[Measured]:
        """Measure what is not cached, and let preferences refer to these policies by name from now on."""
        # Rollouts of one policy in two differently configured environments must not share a cache entry.
        cache = self.saved.cache if self.saved else FeatureCache(self.home / digest_values(self.job.config["env"])[:8])
        measured = []
        with progress("evaluate") as show:
            for index, each in enumerate(self.candidates):
                show(index / len(self.candidates), each.name)
                measured.append(cache.measured(each.name, each.source, each.measure) if each.slow else each.measure())
        if self.source and self.source.run.algo == "brex":
            known = set(self.source.run.demonstrations.names)
            self.source.run.cache.remember([each for each in measured if each.name not in known])
        return measured


def prepare(job: Job) -> Evaluation:
    job, saved = _open(job)
    options, source = job.options, _reward_source(job, saved) if saved else None
    if (options.policy_features or options.posterior) and not (source and source.posterior_path):
        raise InputError("policy_features= and posterior= need a run of algo=brex or algo=birl. Name one with run=.")
    plays = options.policies or not (saved and "features" in saved.inputs)
    measurer = Measurer(job, _task(job, saved), source) if plays else None
    candidates = _candidates(job, saved, source, measurer)
    if not candidates:
        raise InputError("policies is empty. Name at least one, such as 'policies=[random]'.")
    return Evaluation(job, saved, source, measurer, candidates)


def _open(job: Job) -> tuple[Job, SavedRun | None]:
    """The run, unless the given policies need only an environment."""
    if job.algo is None and not job.options.run:
        if not job.options.policies:
            identity.require(job, "algo")
        identity.require(job, "env")
        return job, None
    if job.algo and job.algo.name in BAYESIAN:
        from rlx.stages.problem import open_bayesian_run

        return open_bayesian_run(job)
    job, folder = find_run(job)
    if job.options.policies and not job.options.run and folder.manifest() is None:
        return job, None
    return job, open_run(job, folder)


def _reward_source(job: Job, saved: SavedRun) -> RewardSource | None:
    """The run's own reward, or the one that it optimised."""
    if saved.bayesian:
        from rlx.stages.problem import find_posterior

        return RewardSource(saved, "mean", find_posterior(job, saved))
    if saved.has_reward:
        return RewardSource(saved)
    if not job.options.reward:
        return None
    if not Path(job.options.reward).exists() and "reward" not in job.typed:
        log.info(f"{job.options.reward} is not here, so only true returns are given. If it has moved, give reward=.")
        return None
    source = open_reward(job, saved.inputs.get("posterior"))
    if source.digests["reward"] != saved.inputs["reward"]:
        raise InputError(
            f"{source.run.path} no longer holds the reward that {saved.path} optimised. Give it with reward=."
        )
    return source


def _task(job: Job, saved: SavedRun | None) -> Task:
    from rlx.envs.catalog import make_task

    return saved.task if saved else make_task(job.env, job.threads)


def _known(measured: Measured) -> Candidate:
    features = None if measured.features is None else measured.features.tobytes().hex()
    return Candidate(
        measured.name, [features, measured.return_mean, measured.learned_return], lambda: measured, slow=False
    )


def _candidates(
    job: Job, saved: SavedRun | None, source: RewardSource | None, measurer: Measurer | None
) -> list[Candidate]:
    options = job.options
    if options.policies is not None or options.policy_features:
        played = [measurer.candidate(name) for name in options.policies or []] if measurer else []
        if options.policy_features and source and source.posterior:
            return played + given_features(Path(options.policy_features), source.run, len(source.posterior.mean))
        return played
    assert saved is not None
    demonstrations = [_known(each) for each in demonstration_rows(source.run if source else saved, source)]
    if measurer is None:
        return demonstrations
    if saved.has_policy:
        # Several policies may optimise one reward, and preferences must tell them apart.
        own = [measurer.candidate(str(saved.path) if options.reward else saved.algo, saved.policy_file())]
    else:
        own = [measurer.candidate(name) for name in PLANNED_POLICIES if measurer.exact]
    return own + demonstrations + [measurer.candidate(name) for name in BUILT_IN_POLICIES]


def demonstration_rows(run: SavedRun, source: RewardSource | None) -> list[Measured]:
    """Ranked demonstrations get a row each, since they differ by design; others share one."""
    if run.has_policy:
        returned, length, learned = (run.result.get(f"demo_{key}") for key in ("return", "length", "learned_return"))
        return [Measured("demonstrations", None, returned, length, learned_return=learned)] if length else []
    from rlx.stages.problem import demonstrated_visits

    cached = run.demonstrations
    sums = demonstrated_visits(run) if source and source.posterior and source.posterior.per_state else cached.sums
    ranked = run.algo in ("brex", "trex")
    groups = {name: [row] for row, name in enumerate(cached.names)} if ranked else {"demonstrations": slice(None)}

    def row(name: str, rows: Any) -> Measured:
        returned, length = (None if each is None else each[rows].mean() for each in (cached.returns, cached.lengths))
        if run.bayesian:
            return Measured(name, sums[rows].mean(axis=0), returned, length)
        return Measured(name, None, returned, length, learned_return=sums[rows].mean())

    return [row(name, rows) for name, rows in groups.items()]


def given_features(path: Path, run: SavedRun, count: int | None = None) -> list[Candidate]:
    from rlx.data.feature_tables import read_matching_features

    table = read_matching_features(path, count or run.demonstrations.sums.shape[1], run.demonstrations.columns)
    names = table.names or [f"{path.stem}_{row}" for row in range(len(table.rows))]
    return [_known(Measured(name, row)) for name, row in zip(names, table.rows, strict=True)]
