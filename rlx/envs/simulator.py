"""An endless stream of episodes on any engine, which can be saved and restored in mid-episode."""

import math
from collections import deque

import numpy as np

from rlx.core.protocols import State
from rlx.envs.task import UNSEEDED, Outcome, Task


class Simulator:
    """Steps `count` environments, and starts a new episode wherever one ends.

    Its saved state is each slot's last seed and the actions since: replaying them restores any deterministic
    environment exactly, with no access to its insides.
    """

    def __init__(self, task: Task, count: int, seed: int) -> None:
        self.engine = task.make_engine(count)
        self.horizon = self.limit = task.horizon
        """Episodes that start from now on are cut at `limit` steps, which may be set below the horizon."""
        self.seeds = seed + np.arange(count)
        self.next_seed = seed + count
        self.seed_spacing, self.replayable = task.seed_spacing, math.isfinite(task.seed_spacing)
        self.ages, self.seed_ages = np.zeros(count, np.int64), np.zeros(count, np.int64)
        """Steps since each slot's episode began, and since it was last seeded."""
        self.limits = np.full(count, self.limit)
        self.history: deque[np.ndarray] = deque(maxlen=self.horizon + int(self.seed_spacing) if self.replayable else 0)
        self.obs = self.engine.reset(np.arange(count), self.seeds)

    @property
    def lost_life(self) -> np.ndarray | bool:
        """Where the last step should count as a termination in training, although the game goes on."""
        return getattr(self.engine, "lost_life", False)

    def stagger(self) -> None:
        """Cut the first episodes at spread times, so that every rollout sees early and late steps alike."""
        count = len(self.limits)
        self.limits = -(-self.limit * np.arange(1, count + 1) // count)

    def start_over(self) -> None:
        """Drop the episodes under way."""
        every = np.ones(len(self.ages), bool)
        self.seeds, self.obs = self.next_seed + np.arange(len(every)), self.obs.copy()
        self.next_seed, self.seed_ages[:] = self.next_seed + len(every), 0
        self._restart(every, every)
        self.stagger()

    def step(self, actions: np.ndarray) -> Outcome:
        next_obs, reward, terminated, truncated = self.engine.step(actions)
        self.history.append(actions)
        self.ages += 1
        self.seed_ages += 1
        cut = self.ages >= self.limits
        ended = terminated | truncated | cut
        self.obs = next_obs
        if ended.any():
            # A replay sees for itself where the environment ended an episode, but not where it was cut.
            seeded = cut | (ended & (self.seed_ages >= self.seed_spacing))
            self.seeds[seeded] = self.next_seed + np.arange(seeded.sum())
            self.next_seed += int(seeded.sum())
            self.seed_ages[seeded], self.limits[ended] = 0, self.limit
            self.obs = next_obs.copy()
            self._restart(ended, seeded)
        return Outcome(next_obs, reward, terminated, ended & ~terminated)

    def _restart(self, ended: np.ndarray, seeded: np.ndarray) -> None:
        slots = np.flatnonzero(ended)
        self.ages[slots] = 0
        self.obs[slots] = self.engine.reset(slots, np.where(seeded, self.seeds, UNSEEDED)[slots])

    def state(self) -> State:
        if not self.replayable:
            return {"next_seed": self.next_seed}
        recent = list(self.history)[len(self.history) - self.seed_ages.max() :]
        arrays = {"seeds": self.seeds, "ages": self.seed_ages, "limits": self.limits, "actions": np.array(recent)}
        return {"next_seed": self.next_seed, **arrays}

    def restore(self, state: State) -> None:
        self.next_seed = state["next_seed"]
        if "actions" not in state or not self.replayable:
            return  # new episodes take the place of those that were under way
        self.seeds, self.seed_ages, self.limits = (state[name].copy() for name in ("seeds", "ages", "limits"))
        self.history = deque(state["actions"], self.history.maxlen)
        ended = np.zeros(len(self.ages), bool)
        # The slots' actions are lined up at their ends; until its turn comes, a slot takes steps that are discarded.
        for remaining in range(len(self.history), -1, -1):
            seeded = self.seed_ages == remaining
            if (ended | seeded).any():
                self._restart(ended | seeded, seeded | (self.seed_spacing == 0))
            if remaining:
                self.obs, _, terminated, truncated = self.engine.step(state["actions"][-remaining])
                self.ages += 1
                ended = terminated | truncated

    def close(self) -> None:
        self.engine.close()
