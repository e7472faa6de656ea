"""Training the networks that learn from ranked episodes: Bayesian REX's features, and T-REX's and D-REX's reward."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from rlx.core import settings
from rlx.core.episodes import Episodes
from rlx.core.seeding import derive_seed, stream
from rlx.envs.spaces import is_image
from rlx.envs.task import Task
from rlx.methods.drex import DrexLearner
from rlx.methods.ensemble import Ensemble, EnsembleLearner
from rlx.methods.pretraining import PretrainingLearner
from rlx.methods.trex import trex_rewards
from rlx.nets.actor import Actor
from rlx.nets.encoder import Encoder
from rlx.nets.networks import seed_torch, use_torch
from rlx.rl.cloning import QUICK_CLONING, CloningLearner
from rlx.stages.job import Job
from rlx.stages.session import Session
from rlx.store.tensors import save_state


def train_encoders(session: Session, task: Task, episodes: Episodes, pairs: np.ndarray) -> tuple[Ensemble, int]:
    """The result, and the steps that it took."""
    job = session.job
    device = use_torch(job.options.device, job.threads, is_image(task.observation_space))
    make_learner = partial(_ensemble_learner, job, task, device)
    if isinstance(job.algo, settings.Drex):
        drex = DrexLearner(_cloning(job, task, device, episodes), task, job.algo, make_learner)
        session.train(drex)
        return trex_rewards(drex.trex), drex.step
    learner = make_learner(episodes, pairs)
    session.train(learner)
    if isinstance(job.algo, settings.Trex):
        return trex_rewards(learner), learner.step
    if job.pretrain.vae:
        save_state(session.folder.path / "reconstructions.safetensors", learner.members[0].reconstructions())
    return Ensemble([member.result() for member in learner.members]), learner.step


def _ensemble_learner(
    job: Job, task: Task, device: torch.device, episodes: Episodes, pairs: np.ndarray
) -> EnsembleLearner:
    algo, seed, losses = job.algo, job.options.seed, job.pretrain
    count = algo.ensemble or (1 if is_image(task.observation_space) else settings.VECTOR_ENSEMBLE)
    sizes = [len(share) for share in np.array_split(range(algo.features), min(count, algo.features))]
    if isinstance(algo, settings.Trex):
        sizes, losses = [algo.features] * count, replace(losses, vae=0, temporal=0, inverse=0, forward=0)
    seed_torch(stream(seed, "weights"))
    members = []
    for index, size in enumerate(sizes):
        encoder = Encoder(task.observation_space, size, task.mask)
        encoder.inputs.fit(episodes, np.arange(episodes.steps))
        own_seed = derive_seed(seed, "member", index) if index else seed
        members.append(PretrainingLearner(encoder.to(device), task.action_space, episodes, pairs, losses, own_seed))
    return EnsembleLearner(members)


def _cloning(job: Job, task: Task, device: torch.device, episodes: Episodes) -> CloningLearner:
    seed_torch(stream(job.options.seed, "clone"))
    actor = Actor.untrained(task, QUICK_CLONING.hidden, QUICK_CLONING.activation, QUICK_CLONING.log_std)
    rows = episodes.rows()
    actor.inputs.fit(episodes, rows)
    return CloningLearner(actor.to(device), episodes, rows, QUICK_CLONING, job.options.seed)
