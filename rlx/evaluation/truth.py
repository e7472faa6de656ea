"""Comparing a learned reward with the true one. This is for reports: nothing is learned or chosen from it."""

from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.episodes import Transitions
from rlx.core.seeding import derive_seed, stream
from rlx.data.feature_sums import reward_sums
from rlx.data.record import record
from rlx.envs.rollouts import RandomPolicy
from rlx.envs.task import Task
from rlx.evaluation.epic import EPIC_STEPS, correlation, epic_distance
from rlx.evaluation.measuring import Measurer
from rlx.rl.policies import load_policy
from rlx.store.feature_cache import Measured
from rlx.store.runs import spread_snapshots

PROBES, PROBE_EPISODES = 6, 2
EPIC_GAMMA = 0.99


def compare_with_truth(measurer: Measurer, run: Path, measured: list[Measured]) -> dict[str, Any]:
    """Over the policies that were evaluated and, for more levels of skill, some of the run's checkpoints."""
    task, reward, seed = measurer.task, measurer.reward, measurer.seed
    assert reward is not None
    pairs = [(reward.learned_return(each), each.return_mean) for each in measured]
    comparison: dict[str, Any] = {}
    seen = []
    if task.simulated and not task.can_stall and not task.mdp:
        probes = [load_policy(path, task, measurer.compute) for path in spread_snapshots(run, PROBES)]
        if probes or task.true_reward:
            policies = [*probes, RandomPolicy(task.action_space)]
            recorded = record(policies, task, PROBE_EPISODES, derive_seed(seed, "probes"), sample=True)
            seen = [recorded.episodes, *filter(None, [reward.run.examples()])]
            returns = reward_sums(reward.function(task), recorded.episodes), recorded.returns
            pairs += list(np.reshape(returns, (2, len(policies), -1)).mean(axis=2).T[:-1])  # type: ignore[arg-type]
    known = np.array([pair for pair in pairs if pair[0] is not None and pair[1] is not None]).reshape(-1, 2)
    if (found := correlation(*known.T)) is not None:
        comparison |= {"return_correlation": found, "compared_policies": len(known)}
    if formula := task.true_reward:
        rng = stream(seed, "epic")
        coverage = (
            _uniform_steps(task, rng)
            if task.mdp
            else Transitions.join([each.transitions(each.rows(need_next=True)) for each in seen])
        )
        gamma = task.mdp.gamma if task.mdp else EPIC_GAMMA
        rewards = reward.function(task), lambda steps: formula(steps.obs, steps.actions, steps.next_obs)
        if (distance := epic_distance(*rewards, coverage, gamma, rng)) is not None:
            comparison["epic_distance"] = distance
    return comparison


def _uniform_steps(task: Task, rng: np.random.Generator) -> Transitions:
    assert task.mdp is not None
    states, actions = (rng.integers(count, size=EPIC_STEPS) for count in (task.mdp.states, task.mdp.actions))
    following = task.mdp.next_states(states, actions, rng.random(EPIC_STEPS))
    return Transitions(states, actions, following, np.zeros(EPIC_STEPS, bool))
