"""The inference problem that a job's words pose on a run. `mcmc` samples it; later stages find its posterior."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core import settings
from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.data.preferences import ranked_pairs, read_preferences
from rlx.inference.model import Model
from rlx.inference.posterior import Evidence
from rlx.inference.priors import make_prior
from rlx.inference.ranking import MOST_FEATURES, ranking_model
from rlx.stages import identity, train
from rlx.stages.finding import find_run, open_run
from rlx.stages.job import Job
from rlx.stages.saved_run import CHOICES, POSTERIOR, SavedRun, posterior_file
from rlx.store.feature_cache import Measured
from rlx.store.files import digest_path, digest_values
from rlx.store.folders import StageFolder
from rlx.store.tensors import load_state

NOT_FOR_MCMC = (
    "policies",
    "policy_features",
    "posterior",
    "delta",
    "episodes",
    "video",
    "terminal",
    "port",
    "questions",
)


def sampling_settings(job: Job) -> dict[str, Any]:
    """The keys that decide the draws from a given run. The time budget only decides whether they finish."""
    ignored = {*identity.training_settings(job), "mcmc.max_seconds"}
    if job.mcmc.sampler == "hmc":
        ignored |= {key for key in job.values if key.startswith("mcmc.walk_")}
    keys = [key for key in job.values if key.startswith(("algo.", "mcmc.")) and key not in ignored]
    return {key: job.values[key] for key in (*keys, "seed")}


@dataclass(frozen=True)
class Problem:
    job: Job
    run: SavedRun
    sums: np.ndarray
    """The demonstrations' feature sums, then those of the policies that preferences name."""
    names: list[str]
    lengths: np.ndarray | None
    pairs: np.ndarray
    own_pairs: int
    """How many of the first pairs are the run's own ranking, which a preferences file adds to."""
    description: str

    def given_preferences(self) -> list[tuple[str, str]]:
        """The rows of a preferences file that poses this problem."""
        return [(self.names[better], self.names[worse]) for better, worse in self.pairs[self.own_pairs :]]

    def with_preferences(self, preferred: Sequence[tuple[Measured, Measured]]) -> Problem:
        new = list({each.name: each for pair in preferred for each in pair if each.name not in self.names}.values())
        names = self.names + [each.name for each in new]
        return replace(
            self,
            sums=np.vstack([self.sums, *(np.asarray(each.features) for each in new)]),
            names=names,
            lengths=None if self.lengths is None else np.append(self.lengths, [each.length_mean or 0 for each in new]),
            pairs=np.vstack([self.pairs, [[names.index(each.name) for each in pair] for pair in preferred]]),
        )

    def evidence(self, mean: np.ndarray) -> Evidence:
        best = int(np.argmax(self.sums[: len(self.run.demonstrations.sums)] @ mean))
        longest = 0 if self.lengths is None else self.lengths.max()
        return Evidence(best, self.sums[best], np.linalg.norm(self.sums, axis=1).max(), longest)

    @property
    def settings(self) -> dict[str, Any]:
        return sampling_settings(self.job)

    @property
    def inputs(self) -> dict[str, Any]:
        content = hashlib.sha256(self.pairs.astype(np.int64).tobytes() + self.sums.tobytes()).hexdigest()
        return {"features": self.run.cache.digest(), "evidence": content}

    def folder(self) -> StageFolder:
        """Its name ends with a digest of all that decides the draws, and begins with what was typed."""
        digest = digest_values([self.settings, self.inputs])[:8]
        typed = {key: value for key, value in self.settings.items() if key in self.job.typed and key != "seed"}
        if "preferences" in self.job.typed and self.job.options.preferences:
            typed["file"] = Path(self.job.options.preferences).stem
        name = identity.label(typed).replace("file=", "preferences=")
        parent = self.run.path / "mcmc"
        return StageFolder(next(iter(sorted(parent.glob(f"*-{digest}"))), parent / f"{name}-{digest}"))

    def model(self, collapse: bool) -> Model:
        algo = self.job.algo
        if isinstance(algo, settings.Brex):
            wall = (
                self.run.settings.get("env.kind") == "atari"
                if algo.worst_nonnegative is None
                else algo.worst_nonnegative
            )
            nonnegative = self.sums[self.run.demonstrations.worst] if wall else None
            return ranking_model(self.sums, self.pairs, algo.beta, nonnegative, collapse)
        from rlx.inference.boltzmann import BoltzmannLikelihood, count_choices

        mdp, saved = self.run.mdp, load_state(self.run.file(CHOICES))
        assert mdp is not None
        counts = count_choices(mdp, saved["states"][saved["rows"]], saved["actions"][saved["rows"]])
        prior = make_prior(algo.prior, self.sums.shape[1], algo.prior_scale)
        return Model(prior, BoltzmannLikelihood(mdp, counts, algo.beta, algo.per_state))


def open_bayesian_run(job: Job) -> tuple[Job, SavedRun]:
    """The job's run. Known features need no training, so their run is made here if it is missing."""
    job, folder = find_run(job)
    if job.algo.name not in ("brex", "birl"):
        raise InputError(f"algo={job.algo.name} has no posterior to sample. Choose from: birl, brex.")
    train.check(job)
    if not identity.learns_features(job) and folder.result() is None:
        train.train(job.with_values({"wandb.mode": "disabled"}), folder)
    return job, open_run(job, folder)


def typed_problem(job: Job, run: SavedRun) -> Problem:
    """The one that the job's words pose."""
    if isinstance(job.algo, settings.Birl):
        return _pose_birl(job, run)
    path = Path(job.options.preferences) if job.options.preferences else None
    if path and "preferences" in run.inputs and ("preferences" not in job.typed or _is_training_file(run, path)):
        path = None
    problem = pose(job, run, path)
    if not len(problem.pairs):
        raise InputError("one episode gives no preference. Give at least two rows of features.")
    return problem


def pose(job: Job, run: SavedRun, path: Path | None, assume_order: bool = True) -> Problem:
    """Bayesian REX's, with the preferences at `path`. Without them, `assume_order` ranks a table of features."""
    cached, pairs, sources = run.demonstrations, np.zeros((0, 2), int), []
    count = len(cached.sums)
    if cached.pairs is not None or (assume_order and not path):
        pairs = ranked_pairs(np.arange(count)) if cached.pairs is None else cached.pairs
        sources.append(f"{len(pairs):,} pairs from {count:,} episodes ranked {cached.ranking}")
    sums, names, lengths, own = cached.sums, cached.names, cached.lengths, 0 if cached.pairs is None else len(pairs)
    if path:
        known = set(cached.names)
        policies = [policy for policy in run.cache.remembered() if policy.name not in known]
        extra = read_preferences(path, cached.names + [policy.name for policy in policies], count)
        # Only the policies that are named join the problem, so evaluating others later leaves it the same.
        named = np.unique(extra[extra >= count])
        extra = np.where(extra < count, extra, count + np.searchsorted(named, extra))
        policies = [policies[row - count] for row in named]
        sums, names = (
            np.vstack([sums, *(np.asarray(each.features) for each in policies)]),
            names + [each.name for each in policies],
        )
        if lengths is not None:
            lengths = np.append(lengths, [each.length_mean or 0 for each in policies])
        pairs = np.vstack([pairs, extra])
        sources.append(f"{len(extra):,} preferences from {path}")
    return Problem(job, run, sums, names, lengths, pairs, own, ", and ".join(sources) or "no preferences")


def _is_training_file(run: SavedRun, path: Path) -> bool:
    return path.is_file() and digest_path(path) == run.inputs["preferences"]


def _pose_birl(job: Job, run: SavedRun) -> Problem:
    if job.options.preferences:
        raise InputError("algo=birl learns from actions, not from preferences. Use algo=brex for those.")
    cached, steps = run.demonstrations, len(load_state(run.file(CHOICES))["rows"])
    sums = demonstrated_visits(run) if job.algo.per_state else cached.sums
    description = f"{steps:,} demonstrated actions in {len(sums):,} episodes"
    return Problem(job, run, sums, cached.names, cached.lengths, np.zeros((0, 2), int), 0, description)


def demonstrated_visits(run: SavedRun) -> np.ndarray:
    """Each demonstration's discounted visits to each state: its feature sums when every state is a feature."""
    from rlx.data.feature_sums import feature_sums

    assert run.mdp is not None
    if run.mdp.states > MOST_FEATURES:
        raise InputError(
            f"algo.per_state takes at most {MOST_FEATURES:,} states, not {run.mdp.states:,}. Use features."
        )
    saved = load_state(run.file(CHOICES))
    episodes = Episodes(saved["states"], None, saved["offsets"], np.zeros(0, bool), None)
    return feature_sums(np.eye(run.mdp.states).__getitem__, episodes, run.demonstrations.gamma)


def find_posterior(job: Job, run: SavedRun) -> Path:
    """The one named, or the one that the same words would make, or else the run's only one."""
    if job.options.posterior:
        return posterior_file(Path(job.options.posterior))
    found, typed = run.posterior_files(), job.typed & {*sampling_settings(job), "preferences"} - {"seed"}
    if len(found) == 1 and not typed:
        return found[0]
    folder = typed_problem(job, run).folder()
    if folder.result():
        return folder.path / POSTERIOR
    if typed or not found:
        command = job.as_command("mcmc", without=NOT_FOR_MCMC)
        raise InputError(f"{run.path} has no posterior for these settings yet. Sample it with: {command}")
    raise run.several_posteriors()
