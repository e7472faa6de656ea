"""An endless stream of episodes on any engine, which can be saved and restored in mid-episode."""

from collections import deque

import numpy as np

from rlx.core.protocols import State
from rlx.envs.task import Outcome, Task


class Simulator:
    """Steps `count` environments, and starts a newly seeded episode wherever one ends.

    Its saved state is each slot's seed and the actions since: replaying them restores any deterministic
    environment exactly, with no access to its insides.
    """

    def __init__(self, task: Task, count: int, seed: int) -> None:
        self.engine = task.make_engine(count)
        self.horizon = self.limit = task.horizon
        """Episodes that start from now on are cut at `limit` steps, which may be set below the horizon."""
        self.seeds = seed + np.arange(count)
        self.next_seed = seed + count
        self.ages = np.zeros(count, np.int64)
        self.limits = np.full(count, self.limit)
        self.history: deque[np.ndarray] = deque(maxlen=self.horizon)
        self.obs = self.engine.reset(np.arange(count), self.seeds)

    @property
    def lost_life(self) -> np.ndarray | bool:
        """Where the last step should count as a termination in training, although the game goes on."""
        return getattr(self.engine, "lost_life", False)

    def stagger(self) -> None:
        """Cut the first episodes at spread times, so that every rollout sees early and late steps alike."""
        count = len(self.limits)
        self.limits = -(-self.limit * np.arange(1, count + 1) // count)

    def step(self, actions: np.ndarray) -> Outcome:
        next_obs, reward, terminated, truncated = self.engine.step(actions)
        self.history.append(actions)
        self.ages += 1
        ended = terminated | truncated | (self.ages >= self.limits)
        self.obs = next_obs
        if ended.any():
            slots = np.flatnonzero(ended)
            self.seeds[slots] = self.next_seed + np.arange(len(slots))
            self.next_seed += len(slots)
            self.ages[slots], self.limits[slots] = 0, self.limit
            self.obs = next_obs.copy()
            self.obs[slots] = self.engine.reset(slots, self.seeds[slots])
        return Outcome(next_obs, reward, terminated, ended & ~terminated)

    def state(self) -> State:
        if not getattr(self.engine, "replayable", True):
            return {"next_seed": self.next_seed}
        recent = list(self.history)[len(self.history) - self.ages.max() :]
        arrays = {"seeds": self.seeds, "ages": self.ages, "limits": self.limits, "actions": np.array(recent)}
        return {"next_seed": self.next_seed, **arrays}

    def restore(self, state: State) -> None:
        self.next_seed = state["next_seed"]
        if "actions" not in state or not getattr(self.engine, "replayable", True):
            return  # new episodes take the place of those that were under way
        self.seeds, self.ages, self.limits = (state[name].copy() for name in ("seeds", "ages", "limits"))
        self.history = deque(state["actions"], maxlen=self.horizon)
        ended = np.zeros(len(self.ages), bool)
        # The slots' episodes are lined up at their ends; until its turn comes, a slot plays steps that are discarded.
        for remaining in range(len(self.history), -1, -1):
            slots = np.flatnonzero((self.ages == remaining) | ended)
            if len(slots):
                self.obs[slots] = self.engine.reset(slots, self.seeds[slots])
            if remaining:
                self.obs, _, terminated, truncated = self.engine.step(state["actions"][-remaining])
                ended = terminated | truncated

    def close(self) -> None:
        self.engine.close()
