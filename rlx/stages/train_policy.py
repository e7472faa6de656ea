"""`rlx train` for the algorithms that end with a policy."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from rlx.core import settings
from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.protocols import Metrics, Reward
from rlx.core.seeding import derive_seed, stream
from rlx.data.feature_sums import reward_sums
from rlx.envs.atari import practice_task, require_mask
from rlx.envs.spaces import is_image
from rlx.envs.task import Task
from rlx.stages.inputs import demonstrations_for, demonstrations_path, load_actor, required_policy_file
from rlx.stages.job import Job
from rlx.stages.reward_source import RewardSource
from rlx.stages.saved_run import DISCRIMINATOR, POLICY, snapshot_path
from rlx.stages.scoring import curve_point, final_scores, inherited_scale, normalized, scale_of
from rlx.stages.session import Session
from rlx.stages.train import Work, check_device
from rlx.store.tensors import save_state

if TYPE_CHECKING:
    from rlx.nets.actor import Actor


def prepare(job: Job, task: Task, source: RewardSource | None) -> Work:
    name = job.algo.name
    if isinstance(job.algo, settings.Adversarial):
        require_mask(task)
    if name != "bc" and isinstance(job.rl, settings.Sac):
        _check_sac(job, task)
    unrewarded = task.mdp is not None and task.mdp.true_weights is None
    if name == "rl" and unrewarded and not source:
        raise InputError(f"{job.env.file} has no true_weights, so algo=rl has no reward to optimise.")
    # Plain RL learns nothing from demonstrations, but they still give its score a scale.
    unscaled = name == "rl" and (source or task.game or not demonstrations_path(job, task))
    demonstrations = None if unscaled else demonstrations_for(job, task)
    episodes = None if name == "rl" or demonstrations is None else demonstrations.episodes
    rows = np.zeros(0, int) if episodes is None else _usable_rows(job, episodes)
    start = load_actor(required_policy_file(job.options.init), task) if job.options.init else None
    check_device(job)
    reward = source.reward(task) if source else None
    examples = source.run.examples() if source and job.algo.clone_steps and not start else None

    def work(session: Session) -> dict[str, Any]:
        seed, run = job.options.seed, session.folder.path
        learner = _make_learner(job, task, episodes, rows, start, reward, examples)
        if examples and not session.folder.checkpoint.exists():
            from rlx.rl.cloning import warm_start

            warm_start(learner.actor, examples, job.algo.clone_steps, seed)

        def evaluate() -> Metrics:
            learner.actor.save(snapshot_path(run, learner.step))
            return curve_point(learner.actor, task, reward, derive_seed(seed, "curve", learner.step))

        session.train(learner, evaluate)
        learner.actor.save(run / POLICY)
        result = {"steps": learner.step}
        if hasattr(learner, "discriminator"):
            save_state(run / DISCRIMINATOR, learner.discriminator.state_dict())
        if name == "airl" and episodes:
            result["demo_learned_return"] = reward_sums(learner.discriminator.learned_reward, episodes).mean()
        if unrewarded:
            return result
        result |= final_scores(learner.actor, task, reward, seed)
        demonstrated = scale_of(demonstrations, task) if demonstrations else {}
        return result | normalized(
            result["return_mean"], inherited_scale(source, job, task) if source else demonstrated, task
        )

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


def _make_learner(
    job: Job,
    task: Task,
    episodes: Episodes | None,
    rows: np.ndarray,
    start: Actor | None,
    reward: Reward | None,
    examples: Episodes | None,
) -> Any:
    from rlx.methods.adversarial import AdversarialLearner
    from rlx.methods.airl import AirlDiscriminator
    from rlx.methods.gail import GailDiscriminator
    from rlx.nets import networks
    from rlx.nets.actor import Actor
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
    elif examples:
        actor.inputs.fit(examples, examples.rows())
    actor.to(device)
    if isinstance(algo, settings.Cloning):
        assert episodes is not None
        return CloningLearner(actor, episodes, rows, algo, seed)
    if task.game:
        task = practice_task(task, job.threads, by_life=episodes is None, replayable=device.type == "cpu")
    optimizer = partial(SacOptimizer if isinstance(job.rl, settings.Sac) else PpoOptimizer, task, actor, job.rl, seed)
    if episodes is None:
        return ReinforcementLearner(optimizer(device), seed, not (start or examples), reward, algo.novelty)
    airl = isinstance(algo, settings.Airl)
    discriminator = AirlDiscriminator(task, algo, job.rl.gamma) if airl else GailDiscriminator(task, algo)
    discriminator.inputs.fit(episodes, rows)
    return AdversarialLearner(optimizer(device), discriminator.to(device), episodes, rows, algo, seed)
