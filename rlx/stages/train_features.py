"""`rlx train` for the Bayesian methods: learn the features or look them up, and cache their sums."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.bayes.preferences import ranked_pairs, read_preferences
from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.errors import InputError
from rlx.core.seeding import stream
from rlx.core.settings import TabularEnv
from rlx.stages.job import Job
from rlx.stages.saved_run import CHOICES, ENCODER
from rlx.stages.session import Session
from rlx.stages.train import Work, check_device
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache
from rlx.store.files import digest_path
from rlx.store.tensors import save_state

if TYPE_CHECKING:
    from rlx.envs.task import Task

BY_ORDER = "by their order in the file, worst first"
log = logging.getLogger(__name__)


def prepare(job: Job, task: "Task | None") -> Work:
    if task is None:
        return _prepare_given_sums(Path(job.options.features))
    from rlx.envs.atari import require_mask
    from rlx.rewards.feature_sums import feature_sums
    from rlx.stages.inputs import demonstrations_for

    require_mask(task)
    demonstrations, mdp = demonstrations_for(job, task), task.mdp
    episodes = demonstrations.episodes
    gamma = getattr(job.algo, "gamma", None)
    gamma = (mdp.gamma if mdp else 1.0) if gamma is None else gamma
    described = _describe(job, demonstrations, gamma if mdp else 1.0)
    if job.algo.name == "birl" and episodes.actions is None:
        raise InputError(f"{job.options.demos} has no actions, which algo=birl needs. Give columns state,action.")
    if not mdp:
        _check_pretraining(job, episodes)

    def work(session: Session) -> dict[str, Any]:
        run, trained = session.folder.path, {}
        if mdp:
            phi, encoder = mdp.features.__getitem__, None
            kept = {"rows": episodes.rows(job.options.demo_stride), "offsets": episodes.offsets}
            save_state(run / CHOICES, {"states": episodes.observations, "actions": episodes.actions, **kept})
        else:
            assert described.pairs is not None
            learner = _pretrain(session, task, episodes, described.pairs)
            phi, encoder, trained = learner.average.features, digest_path(run / ENCODER), {"steps": learner.step}
        cached = replace(described, sums=feature_sums(phi, episodes, gamma), gamma=gamma, encoder=encoder)
        return trained | _store(session, cached)

    return work


def _prepare_given_sums(path: Path) -> Work:
    from rlx.bayes.feature_tables import read_features

    table = read_features(path)
    names = table.names or _numbered(len(table.rows))
    cached = CachedDemonstrations(table.rows, names, None, None, None, BY_ORDER, 0, 1.0, None, table.columns)
    return lambda session: _store(session, cached)


def _numbered(count: int) -> list[str]:
    return [f"demo_{row}" for row in range(count)]


def _store(session: Session, cached: CachedDemonstrations) -> dict[str, Any]:
    FeatureCache(session.folder.path).save_demonstrations(cached)
    return {"demonstrations": len(cached.sums), "features": cached.sums.shape[1], "ranking": cached.ranking}


def _describe(job: Job, demonstrations: Demonstrations, discount: float) -> CachedDemonstrations:
    """All but the feature sums. This is the one place where the true reward is read, to rank whole episodes."""
    episodes, count = demonstrations.episodes, len(demonstrations.episodes)
    names, returns = list(demonstrations.names or _numbered(count)), demonstrations.discounted_returns(discount)
    scores, ranking = (np.arange(count), BY_ORDER) if returns is None else (returns, "by return")
    worst, source = int(scores.argmin()), job.options.demos or "the demonstrations"
    if job.algo.name == "birl":
        pairs, ranking = np.zeros((0, 2), int), ""
    elif job.options.preferences and not isinstance(job.env, TabularEnv):
        pairs, ranking = read_preferences(Path(job.options.preferences), names, count), f"by {job.options.preferences}"
        wins, losses = (np.bincount(column, minlength=count) for column in pairs.T)
        worst = int(np.argmin((wins + 1) / (wins + losses + 2)))
    else:
        pairs = ranked_pairs(scores)
        if not len(pairs):
            why = "only one episode" if count == 1 else f"{count} episodes with the same return"
            raise InputError(f"{source}: {why} cannot be ranked. Give better and worse episodes with demos=PATH.")
    return CachedDemonstrations(np.zeros(0), names, episodes.lengths, returns, pairs, ranking, worst, 1.0, None)


def _check_pretraining(job: Job, episodes: Episodes) -> None:
    from rlx.rewards.snippets import FORWARD_STEPS

    has_actions = episodes.actions is not None
    weights = job.pretrain.loss_weights(has_actions)
    if not weights:
        raise InputError(
            "no pre-training loss is left on. Give one of them a weight above 0, as in pretrain.ranking=1."
        )
    if set(weights) != {"ranking"} and episodes.lengths.max() <= FORWARD_STEPS:
        raise InputError(f"the self-supervised losses need episodes over {FORWARD_STEPS} steps. Use pretrain=ranking.")
    if weights != job.pretrain.loss_weights(has_actions=True):
        log.info("The demonstrations have no actions, so the two dynamics losses are off.")
    check_device(job)


def _pretrain(session: Session, task: "Task", episodes: Episodes, pairs: np.ndarray) -> Any:
    from rlx.rewards.encoder import Encoder
    from rlx.rewards.pretraining import PretrainingLearner
    from rlx.rl.networks import seed_torch, use_torch

    job = session.job
    seed_torch(stream(job.options.seed, "weights"))
    encoder = Encoder(task.observation_space, job.algo.features, task.mask)
    encoder.inputs.fit(episodes, np.arange(episodes.steps))
    encoder.to(use_torch(job.options.device, job.threads, encoder.inputs.pixels))
    learner = PretrainingLearner(encoder, task.action_space, episodes, pairs, job.pretrain, job.options.seed)
    session.train(learner)
    learner.average.save(session.folder.path / ENCODER)
    return learner
