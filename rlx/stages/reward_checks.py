"""The part of `rlx evaluate` that compares a learned reward with the true one, and draws it."""

from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.episodes import Transitions
from rlx.core.protocols import Policy
from rlx.core.seeding import derive_seed, stream
from rlx.envs.rollouts import RandomPolicy
from rlx.envs.task import Task
from rlx.evaluation.epic import EPIC_STEPS, correlation, epic_distance
from rlx.stages.inputs import load_policy
from rlx.stages.measuring import Measurer
from rlx.stages.saved_run import SavedRun, spread_snapshots
from rlx.store.feature_cache import Measured

PROBES, PROBE_EPISODES = 6, 2
EPIC_GAMMA = 0.99


def compare_with_truth(measurer: Measurer, saved: SavedRun, measured: list[Measured]) -> dict[str, Any]:
    """Over the policies that were evaluated and, for more levels of skill, some of the run's checkpoints."""
    task, source, seed = measurer.task, measurer.source, measurer.job.options.seed
    assert source is not None
    pairs = [(measurer.learned_return(each), each.return_mean) for each in measured]
    comparison: dict[str, Any] = {}
    played = []
    if not task.game and not task.mdp:
        from rlx.data.feature_sums import reward_sums
        from rlx.data.record import record

        probes: list[Policy] = [load_policy(path, task, measurer.job) for path in spread_snapshots(saved.path, PROBES)]
        if probes or task.true_reward:
            policies = [*probes, RandomPolicy(task.action_space)]
            recorded = record(policies, task, PROBE_EPISODES, derive_seed(seed, "probes"), sample=True)
            played = [recorded.episodes, *filter(None, [source.run.examples()])]
            returns = reward_sums(source.reward(task), recorded.episodes), recorded.returns
            pairs += list(np.reshape(returns, (2, len(policies), -1)).mean(axis=2).T[:-1])  # type: ignore[arg-type]
    known = np.array([pair for pair in pairs if pair[0] is not None and pair[1] is not None]).reshape(-1, 2)
    if (found := correlation(*known.T)) is not None:
        comparison |= {"return_correlation": found, "compared_policies": len(known)}
    if task.true_reward:
        rng = stream(seed, "epic")
        coverage = (
            _uniform_steps(task, rng)
            if task.mdp
            else _join([each.transitions(each.rows(need_next=True)) for each in played])
        )
        gamma = task.mdp.gamma if task.mdp else EPIC_GAMMA
        if (distance := epic_distance(source.reward(task), task.true_reward, coverage, gamma, rng)) is not None:
            comparison["epic_distance"] = distance
    return comparison


def _join(parts: list[Transitions]) -> Transitions:
    return Transitions(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _uniform_steps(task: Task, rng: np.random.Generator) -> Transitions:
    assert task.mdp is not None
    states, actions = (rng.integers(count, size=EPIC_STEPS) for count in (task.mdp.states, task.mdp.actions))
    following = task.mdp.next_states(states, actions, rng.random(EPIC_STEPS))
    return Transitions(states, actions, following, np.zeros(EPIC_STEPS, bool))


def draw_reward(folder: Path, measurer: Measurer) -> Path | None:
    """An image, for the environments that have one."""
    task, source, posterior = measurer.task, measurer.source, measurer.posterior
    if source and task.body == "point maze":
        from rlx.report.maze import draw_maze

        assert task.true_reward is not None
        draw_maze(
            folder / "maze.png", task.name, {"Learned reward": source.reward(task), "True reward": task.true_reward}
        )
        return folder / "maze.png"
    if measurer.exact and posterior and task.mdp and task.mdp.grid_size:
        from rlx.report.grid import draw_grid

        draws = posterior.weights.reshape(-1, len(posterior.mean))
        spread = np.std(measurer.state_rewards(draws[:: max(1, len(draws) // 1000)]), axis=0)
        draw_grid(
            folder / "grid.png", task.mdp, measurer.state_rewards(posterior.mean), spread, measurer.planned("mean")
        )
        return folder / "grid.png"
    return None
