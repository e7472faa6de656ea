"""Observations of the right shape that the task cannot have produced."""

import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.core.seeding import stream
from rlx.envs.rollouts import RandomPolicy
from rlx.envs.task import Task

FEWEST_STEPS, PROBES, SAMPLE_VALUES = 20, 32, 2**22
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Habits:
    """What each observed value does, whoever acts."""

    starts: np.ndarray
    moving: np.ndarray
    """The share of steps that change it."""

    @classmethod
    def of(cls, obs: np.ndarray, offsets: np.ndarray) -> Habits:
        starts = offsets[offsets < len(obs)]
        moved = np.delete(obs[1:] != obs[:-1], starts[1:] - 1, axis=0)
        return cls(obs[starts].astype(float), moved.sum(axis=0) / max(1, len(moved)))

    def start_elsewhere(self, own: Habits) -> np.ndarray:
        low, high = own.starts.min(axis=0), own.starts.max(axis=0)
        slack = (high - low) / 2 + 1e-3 * np.abs(high)
        return ((self.starts < low - slack) | (self.starts > high + slack)).mean(axis=0) > 0.5

    def differences(self, own: Habits) -> int:
        frozen = (np.minimum(self.moving, own.moving) == 0) & (np.maximum(self.moving, own.moving) > 0.25)
        return int(self.start_elsewhere(own).sum() + frozen.sum())


def probe(task: Task) -> Habits:
    """The task's own habits, from one random step after each of a few resets."""
    policy, rng, rows = RandomPolicy(task.action_space), stream(0, "probe"), []
    with closing(task.make_engine(1)) as engine:
        for seed in range(PROBES):
            obs = engine.reset(np.array([0]), np.array([seed]))
            rows += [obs, engine.step(policy.act(obs, rng, True)).next_obs]
    return Habits.of(np.concatenate(rows), np.arange(0, len(rows), 2))


def check_unaltered(path: Path, obs: np.ndarray, offsets: np.ndarray, acted: bool, task: Task | None) -> None:
    """Name the two usual accidents of recording. They are refused where the task shows that they are accidents."""
    if len(obs) - len(offsets) < FEWEST_STEPS:
        return
    width = obs[0].size
    habits = Habits.of(obs[: max(FEWEST_STEPS, SAMPLE_VALUES // width)], offsets)
    if not habits.moving.any() and (obs[offsets[:-1]] == obs[offsets[1:] - 1]).all():
        problem = f"{path} has the same observation at every step of an episode. Was one array reused? Record copies."
        if task and acted and probe(task).moving.any():
            raise InputError(problem)
        log.warning(problem)
    elif obs.dtype.kind == "f" and obs.ndim == 2:
        sample = obs[:: 1 + obs.size // SAMPLE_VALUES]
        # `std` would copy the sample in double precision.
        mean, squares = sample.mean(axis=0, dtype=float), np.einsum("ij,ij->j", sample, sample, dtype=float)
        deviation = np.sqrt(np.abs(squares / len(sample) - mean**2)) * (np.ptp(sample, axis=0) > 0)
        error = np.maximum(np.abs(mean), np.abs(deviation - 1))[deviation > 0].max(initial=0)
        problem = (
            f"{path} has observations that look z-scored: each has mean 0 and deviation 1. "
            "Save them as the environment gives them, with no normaliser."
        )
        # A running normaliser gets only close to 0 and 1, as honest data may too.
        if error < 0.35 and task and habits.start_elsewhere(probe(task))[deviation > 0].mean() >= 0.5:
            raise InputError(problem)
        if error < 0.01 + 1 / len(sample):
            log.warning(problem)


def forbidden_moves(episodes: Episodes, task: Task) -> np.ndarray:
    """The steps of a tabular task that its model gives no chance."""
    mdp, forbidden = task.mdp, np.zeros(episodes.steps, bool)
    assert mdp is not None
    if len(rows := episodes.rows(need_next=True)):
        steps = episodes.transitions(rows)
        actions = [steps.actions] if steps.actions.size else range(mdp.actions)
        forbidden[rows] = sum(mdp.transitions[steps.obs * mdp.actions + each, steps.next_obs] for each in actions) == 0
    return forbidden
