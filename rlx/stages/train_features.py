"""`rlx train` for the methods that end without a policy: learn the features or look them up, and cache their sums."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.errors import InputError
from rlx.data.preferences import ranked_pairs, read_preferences
from rlx.stages.identity import learns_features
from rlx.stages.job import Job
from rlx.stages.saved_run import CHOICES, ENCODER, EXAMPLES, RANKERS
from rlx.stages.session import Session
from rlx.stages.train import Work, check_device
from rlx.store.feature_cache import CachedDemonstrations, FeatureCache
from rlx.store.files import digest_path
from rlx.store.tensors import save_state

if TYPE_CHECKING:
    from rlx.envs.task import Task

BY_ORDER = "by their order in the file, worst first"
BY_NOISE = "by the noise added to a clone of the demonstrator"
BEST_SHARE, EXAMPLE_STEPS = 0.25, 50_000
log = logging.getLogger(__name__)


def prepare(job: Job, task: Task | None) -> Work:
    if task is None:
        return _prepare_given_sums(Path(job.options.features))
    from rlx.data.feature_sums import FeatureMap, feature_sums
    from rlx.envs.atari import require_mask
    from rlx.stages.inputs import demonstrations_for

    require_mask(task)
    demonstrations, mdp = demonstrations_for(job, task), task.mdp
    episodes = demonstrations.episodes
    gamma = getattr(job.algo, "gamma", None)
    gamma = (mdp.gamma if mdp else 1.0) if gamma is None else gamma
    described, merit = _describe(job, demonstrations, gamma if mdp else 1.0)
    if job.algo.name in ("birl", "drex") and episodes.actions is None:
        raise InputError(f"{job.options.demos} has no actions, which algo={job.algo.name} needs. Try algo=brex.")
    if learns_features(job):
        _check_pretraining(job, episodes)

    def work(session: Session) -> dict[str, Any]:
        run, trained = session.folder.path, {}
        phi: FeatureMap
        if mdp and not learns_features(job):
            phi, encoder = mdp.features.__getitem__, None
            kept = {"rows": episodes.rows(job.options.demo_stride), "offsets": episodes.offsets}
            save_state(run / CHOICES, {"states": episodes.observations, "actions": episodes.actions, **kept})
        else:
            from rlx.stages.train_encoder import train_encoders

            assert described.pairs is not None
            ensemble, steps = train_encoders(session, task, episodes, described.pairs)
            ensemble.save(run / ENCODER)
            phi, encoder = ensemble.features, digest_path(run / ENCODER)
            trained = {"steps": steps, "examples": _keep_examples(run, episodes, merit)}
        cached = replace(described, sums=feature_sums(phi, episodes, gamma), gamma=gamma, encoder=encoder)
        return trained | _store(session, cached)

    return work


def _keep_examples(run: Path, episodes: Episodes, merit: np.ndarray | None) -> int:
    """Save the best episodes for a policy to start from, unless they are images or lack actions. Says how many."""
    if episodes.actions is None or len(episodes.observations.shape) > 2:
        return 0
    best = np.arange(len(episodes)) if merit is None else np.argsort(-merit)[: math.ceil(BEST_SHARE * len(merit))]
    best = best[: 1 + np.searchsorted(episodes.lengths[best].cumsum(), EXAMPLE_STEPS)]
    save_state(run / EXAMPLES, vars(episodes.select(best)))
    return len(best)


def _prepare_given_sums(path: Path) -> Work:
    from rlx.data.feature_tables import read_features

    table = read_features(path)
    names = table.names or _numbered(len(table.rows))
    cached = CachedDemonstrations(table.rows, names, None, None, None, BY_ORDER, 0, 1.0, None, table.columns)
    return lambda session: _store(session, cached)


def _numbered(count: int) -> list[str]:
    return [f"demo_{row}" for row in range(count)]


def _store(session: Session, cached: CachedDemonstrations) -> dict[str, Any]:
    FeatureCache(session.folder.path).save_demonstrations(cached)
    return {"demonstrations": len(cached.sums), "features": cached.sums.shape[1], "ranking": cached.ranking}


def _describe(
    job: Job, demonstrations: Demonstrations, discount: float
) -> tuple[CachedDemonstrations, np.ndarray | None]:
    """All but the feature sums, and each episode's standing if they are ranked.

    This is the one place where the true reward is read, to rank whole episodes.
    """
    episodes, count = demonstrations.episodes, len(demonstrations.episodes)
    names, returns = list(demonstrations.names or _numbered(count)), demonstrations.discounted_returns(discount)
    scores, ranking = (np.arange(count), BY_ORDER) if returns is None else (returns, "by return")
    worst, source = int(scores.argmin()), job.options.demos or "the demonstrations"
    merit: np.ndarray | None = scores
    if job.algo.name in ("birl", "drex"):
        pairs, merit, ranking = np.zeros((0, 2), int), None, BY_NOISE if job.algo.name == "drex" else ""
    elif job.options.preferences and learns_features(job):
        pairs, ranking = read_preferences(Path(job.options.preferences), names, count), f"by {job.options.preferences}"
        wins, losses = (np.bincount(column, minlength=count) for column in pairs.T)
        merit = (wins + 1) / (wins + losses + 2)
        worst = int(np.argmin(merit))
    else:
        pairs = ranked_pairs(scores)
        if not len(pairs):
            why = "only one episode" if count == 1 else f"{count} episodes with the same return"
            raise InputError(f"{source}: {why} cannot be ranked. Give better and worse episodes with demos=PATH.")
    return CachedDemonstrations(np.zeros(0), names, episodes.lengths, returns, pairs, ranking, worst, 1.0, None), merit


def _check_pretraining(job: Job, episodes: Episodes) -> None:
    from rlx.methods.snippets import FORWARD_STEPS

    has_actions = episodes.actions is not None
    weights = job.pretrain.loss_weights(has_actions)
    check_device(job)
    if job.algo.name in RANKERS:
        if "ranking" not in weights:
            raise InputError(
                f"algo={job.algo.name} learns from the ranking loss alone, so pretrain.ranking cannot be 0."
            )
        return
    if not weights:
        raise InputError(
            "no pre-training loss is left on. Give one of them a weight above 0, as in pretrain.ranking=1."
        )
    if set(weights) != {"ranking"} and episodes.lengths.max() <= FORWARD_STEPS:
        raise InputError(f"the self-supervised losses need episodes over {FORWARD_STEPS} steps. Use pretrain=ranking.")
    if weights != job.pretrain.loss_weights(has_actions=True):
        log.info("The demonstrations have no actions, so the two dynamics losses are off.")
