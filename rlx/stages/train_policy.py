"""`rlx train` for the algorithms that end with a policy."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from rlx.core import settings
from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.errors import InputError
from rlx.core.protocols import Metrics
from rlx.core.seeding import derive_seed, stream
from rlx.envs.atari import require_mask
from rlx.envs.spaces import is_image
from rlx.envs.task import Task
from rlx.rl.rollouts import RandomPolicy, play
from rlx.stages.inputs import demonstrations_for, demonstrations_path, load_actor, required_policy_file
from rlx.stages.job import Job
from rlx.stages.saved_run import DISCRIMINATOR, POLICY
from rlx.stages.session import Session
from rlx.stages.train import Work, check_device
from rlx.store.tensors import save_state

if TYPE_CHECKING:
    from rlx.rl.actor import Actor

CURVE_EPISODES, FINAL_EPISODES = 5, 20


def snapshot_path(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"policy_{step:012d}.safetensors"


def prepare(job: Job, task: Task | None) -> Work:
    assert task is not None
    name = job.algo.name
    if isinstance(job.algo, settings.Adversarial):
        require_mask(task)
    if name != "bc" and isinstance(job.rl, settings.Sac):
        _check_sac(job, task)
    unrewarded = task.mdp is not None and task.mdp.true_weights is None
    if name == "rl" and unrewarded:
        raise InputError(f"{job.env.file} has no true_weights, so algo=rl has no reward to optimise.")
    # Plain RL learns nothing from demonstrations, but they still give its score a scale.
    scale_only = name == "rl" and (task.game or not demonstrations_path(job, task))
    demonstrations = None if scale_only else demonstrations_for(job, task)
    episodes = None if name == "rl" or demonstrations is None else demonstrations.episodes
    rows = np.zeros(0, int) if episodes is None else _usable_rows(job, episodes)
    start = load_actor(required_policy_file(job.options.init), task) if job.options.init else None
    check_device(job)

    def work(session: Session) -> dict[str, Any]:
        learner, seed, run = _make_learner(job, task, episodes, rows, start), job.options.seed, session.folder.path

        def evaluate() -> Metrics:
            learner.actor.save(snapshot_path(run, learner.step))
            scores = play(learner.actor, task, CURVE_EPISODES, derive_seed(seed, "curve", learner.step))
            return {"eval_return": scores.returns.mean(), "eval_length": scores.lengths.mean()}

        session.train(learner, evaluate)
        learner.actor.save(run / POLICY)
        if hasattr(learner, "discriminator"):
            save_state(run / DISCRIMINATOR, learner.discriminator.state_dict())
        return {"steps": learner.step} | ({} if unrewarded else _score(learner.actor, task, demonstrations, seed))

    return work


def _check_sac(job: Job, task: Task) -> None:
    actions = task.action_space
    if not (isinstance(actions, Box) and actions.is_bounded()) or is_image(task.observation_space):
        raise InputError(f"rl=sac needs vectors and bounded continuous actions, which {task.name} lacks. Use rl=ppo.")
    if not job.rl.hidden:
        raise InputError("rl=sac needs at least one layer in rl.hidden.")


def _usable_rows(job: Job, episodes: Episodes) -> np.ndarray:
    name, state_only = job.algo.name, getattr(job.algo, "state_only", False)
    source = job.options.demos or "the demonstrations"
    if episodes.actions is None and not (state_only and not getattr(job.algo, "temperature", 0)):
        raise InputError(
            f"{source} has no actions, which algo={name} needs as configured. Use algo=gail algo.state_only=true, "
            "algo=airl algo.state_only=true algo.temperature=0, or algo=brex."
        )
    rows = episodes.rows(job.options.demo_stride, need_next=name == "airl" or state_only)
    if not len(rows):
        raise InputError(f"{source} has no two consecutive steps, which algo={name} needs. Record longer episodes.")
    return rows


def _make_learner(job: Job, task: Task, episodes: Episodes | None, rows: np.ndarray, start: "Actor | None") -> Any:
    from rlx.rewards.adversarial import AdversarialLearner
    from rlx.rewards.airl import AirlDiscriminator
    from rlx.rewards.gail import GailDiscriminator
    from rlx.rl import networks
    from rlx.rl.actor import Actor
    from rlx.rl.cloning import CloningLearner
    from rlx.rl.ppo import PpoOptimizer
    from rlx.rl.reinforcement import ReinforcementLearner
    from rlx.rl.sac import SacOptimizer

    algo, seed = job.algo, job.options.seed
    device = networks.use_torch(job.options.device, job.threads, is_image(task.observation_space))
    networks.seed_torch(stream(seed, "weights"))
    shape = algo if isinstance(algo, settings.Cloning) else job.rl
    actor = start or Actor.untrained(task, shape.hidden, shape.activation, shape.log_std)
    if start:
        start.make_trainable(shape.log_std)
    elif episodes:
        actor.inputs.fit(episodes, rows)
    actor.to(device)
    if isinstance(algo, settings.Cloning):
        assert episodes is not None
        return CloningLearner(actor, episodes, rows, algo, seed)
    optimizer = partial(SacOptimizer if isinstance(job.rl, settings.Sac) else PpoOptimizer, task, actor, job.rl, seed)
    if episodes is None:
        return ReinforcementLearner(optimizer(device), seed, adapt_inputs=start is None)
    airl = isinstance(algo, settings.Airl)
    discriminator = AirlDiscriminator(task, algo, job.rl.gamma) if airl else GailDiscriminator(task, algo)
    discriminator.inputs.fit(episodes, rows)
    return AdversarialLearner(optimizer(device), discriminator.to(device), episodes, rows, algo, seed)


def _score(actor: "Actor", task: Task, demonstrations: Demonstrations | None, seed: int) -> dict[str, Any]:
    returns = play(actor, task, FINAL_EPISODES, derive_seed(seed, "final")).returns
    result = {"return_mean": returns.mean(), "return_std": returns.std(), "episodes": len(returns)}
    if demonstrations is None:
        return result
    episodes, demonstrated = demonstrations.episodes, demonstrations.returns
    # A recording that stops in mid-episode says little about the demonstrator's return.
    whole = episodes.terminated | (episodes.lengths >= task.horizon)
    counted = whole if whole.any() else slice(None)
    result["demo_length"] = episodes.lengths[counted].mean()
    if demonstrated is not None:
        result["demo_return"] = demonstrated[counted].mean()
        floor = play(RandomPolicy(task.action_space), task, FINAL_EPISODES, derive_seed(0, "random")).returns.mean()
        if result["demo_return"] != floor:
            score = (result["return_mean"] - floor) / (result["demo_return"] - floor)
            result |= {"random_return": floor, "normalized_score": score}
    return result
