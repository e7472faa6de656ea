"""The true returns that `rlx train` reports. They are measured beside training, and never steer it."""

from dataclasses import replace
from typing import Any

from rlx.core.episodes import Demonstrations
from rlx.core.protocols import Metrics, Policy, Reward
from rlx.core.seeding import derive_seed
from rlx.data.feature_sums import ReturnWatcher
from rlx.envs.rollouts import RandomPolicy, Scores, roll_out
from rlx.envs.task import Task
from rlx.stages.job import Job
from rlx.stages.reward_source import RewardSource
from rlx.stages.schemas import group_of

CURVE_EPISODES, FINAL_EPISODES = 5, 20
CURVE_GAME_STEPS = 4500
"""Five minutes of an Atari game. A stalled one would otherwise cost more than the training between two points."""


def _play(policy: Policy, task: Task, reward: Reward | None, episodes: int, seed: int) -> tuple[Scores, list[float]]:
    """The scores, and the mean learned return if there is a reward."""
    watchers = [ReturnWatcher(reward)] if reward else []
    return roll_out(policy, task, episodes, seed, watchers=watchers), [watcher.expectation() for watcher in watchers]


def curve_point(policy: Policy, task: Task, reward: Reward | None, seed: int) -> Metrics:
    if task.game:
        task = replace(task, horizon=min(task.horizon, CURVE_GAME_STEPS))
    scores, learned = _play(policy, task, reward, CURVE_EPISODES, seed)
    point = {"eval_return": scores.returns.mean(), "eval_length": scores.lengths.mean()}
    return point | ({"eval_learned_return": learned[0]} if learned else {})


def final_scores(policy: Policy, task: Task, reward: Reward | None, seed: int) -> dict[str, Any]:
    scores, learned = _play(policy, task, reward, FINAL_EPISODES, derive_seed(seed, "final"))
    result = {"return_mean": scores.returns.mean(), "return_std": scores.returns.std(), "episodes": len(scores.returns)}
    return result | ({"learned_return": learned[0]} if learned else {})


def scale_of(demonstrations: Demonstrations, task: Task) -> Metrics:
    episodes, returns = demonstrations.episodes, demonstrations.returns
    # A recording that stops in mid-episode says little about the demonstrator's return.
    whole = episodes.terminated | (episodes.lengths >= task.horizon)
    counted = whole if whole.any() else slice(None)
    scale = {"demo_length": episodes.lengths[counted].mean()}
    return scale if returns is None else scale | {"demo_return": returns[counted].mean()}


def inherited_scale(source: RewardSource, job: Job, task: Task) -> Metrics:
    """That of the demonstrations behind a reward. Under other dynamics they are no yardstick."""
    run = source.run
    if task.mdp or group_of(run.settings, "env") != group_of(job.values, "env"):
        return {}
    if run.has_policy:
        return {key: run.result[key] for key in ("demo_length", "demo_return") if key in run.result}
    lengths, returns = run.demonstrations.lengths, run.demonstrations.returns
    assert lengths is not None
    scale = {"demo_length": lengths.mean()}
    return scale if returns is None else scale | {"demo_return": returns.mean(), "best_demo_return": returns.max()}


def normalized(returned: float, scale: Metrics, task: Task) -> Metrics:
    """The scale, with the score on it where it has a return: 0 for random actions, 1 for the demonstrations."""
    if "demo_return" not in scale:
        return scale
    floor = roll_out(RandomPolicy(task.action_space), task, FINAL_EPISODES, derive_seed(0, "random")).returns.mean()
    if scale["demo_return"] == floor:
        return scale
    return scale | {"random_return": floor, "normalized_score": (returned - floor) / (scale["demo_return"] - floor)}
