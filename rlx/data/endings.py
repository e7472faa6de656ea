"""How each episode ended. The file's flags say, or else the task, or else the user; a recording that stops does not."""

import logging
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.episodes import UNASKED, Episodes, Transitions
from rlx.envs.endings import Verdict, ask_task
from rlx.envs.task import Task

ROUND = 50
"""Time limits are multiples of this, and few other lengths are."""
log = logging.getLogger(__name__)


class Ending(IntEnum):
    UNKNOWN = 0
    TERMINATED = 1
    TRUNCATED = 2
    DONE = 3
    """The file has one flag for every kind of ending, and it is set."""
    TERMINAL = 4
    """Likewise, though the flag's name claims a termination."""


def endings_of(flags: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """What a file says, from the flags on the last steps of its `count` episodes."""
    timeouts = flags.get("timeouts", np.zeros(count, bool))
    if "terminated" in flags:
        return np.where(flags["terminated"], Ending.TERMINATED, Ending.TRUNCATED)
    for name, alone in (("terminals", Ending.TERMINAL), ("dones", Ending.DONE), ("stops", Ending.UNKNOWN)):
        if name in flags:
            flagged = Ending.TERMINATED if "timeouts" in flags else alone
            return np.where(flags[name] & ~timeouts, flagged, Ending.TRUNCATED)
    return np.where(timeouts, Ending.TRUNCATED, Ending.UNKNOWN)


def settle(path: Path, said: np.ndarray, episodes: Episodes, task: Task | None, answer: str | None) -> np.ndarray:
    """Each episode's ending: terminated, truncated, or unknown where nobody can say."""
    lengths, flagged = episodes.lengths, said >= Ending.DONE
    if task and not task.terminates:
        return np.full(len(said), Ending.TRUNCATED)
    verdicts, undecided = np.full(len(said), Verdict.UNSURE), flagged | (said == Ending.UNKNOWN)
    if task and undecided.any():
        verdicts[undecided] = ask_task(task, _last_steps(episodes, np.flatnonzero(undecided)))
    # Only the longest episodes can have met a time limit, which need not have been the task's.
    longest, counts = lengths == lengths.max(), np.bincount(lengths)
    at_round_limit = longest & (lengths % ROUND == 0)
    piled_up = longest & (counts[-1] > counts[:-1].max(initial=1))
    # Where a task could have been asked, its answer is awaited before a flag's name is believed.
    in_doubt = at_round_limit | (piled_up & ((said == Ending.DONE) | (task is None)))
    told = None if answer == UNASKED else answer
    rules: list[tuple[Any, Any]] = [  # the first that applies
        (~undecided, said),
        (verdicts == Verdict.YES, Ending.TERMINATED),
        (verdicts == Verdict.NO, Ending.TRUNCATED),
        (lengths >= (task.horizon if task else np.inf), Ending.TRUNCATED),
        ((verdicts == Verdict.NEARLY) & (~flagged | at_round_limit), Ending.TRUNCATED),
        (verdicts == Verdict.NEARLY, Ending.TERMINATED),
        (np.full(len(said), told is not None), Ending[(told or "unknown").upper()]),
        (flagged & at_round_limit & (counts[-1] > 1), Ending.TRUNCATED),
        (flagged & ~in_doubt, Ending.TERMINATED),
        (np.full(len(said), answer == UNASKED), Ending.TRUNCATED),
    ]
    settled = np.select([where for where, _ in rules], [ending for _, ending in rules], Ending.UNKNOWN)
    if cut := np.count_nonzero(flagged & (settled == Ending.TRUNCATED)):
        log.info(f"{path} has one flag for every kind of ending. {cut:,} of them count as truncated.")
    return settled


def _last_steps(episodes: Episodes, numbers: np.ndarray) -> Transitions:
    steps = episodes.transitions(episodes.offsets[numbers + 1] - 1)
    unrecorded = np.zeros((len(numbers), 0))
    next_obs = unrecorded if episodes.final_observations is None else steps.next_obs
    return Transitions(steps.obs, steps.actions, next_obs, steps.terminated)
