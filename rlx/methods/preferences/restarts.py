"""Several starts for the policy, of which the best goes on.

PPO keeps the first gait that it finds, and it finds that under the first, rough rewards.
"""

from collections.abc import Callable
from copy import deepcopy

from rlx.core.protocols import State
from rlx.rl.reinforcement import ReinforcementLearner

RESTART_ROUNDS, CHOICE_ROUND = (3, 4, 5), 6


class Restarts:
    def __init__(self, learner: ReinforcementLearner) -> None:
        self.learner, self.tried = learner, dict[str, State]()
        self.untrained = self._snapshot()

    def between(self, last: int, due: int, learned_return: Callable[[], float]) -> None:
        """Act on the rounds after `last`, up to `due`. `learned_return` judges the learner's policy as it stands."""
        restart = any(last < each <= due < CHOICE_ROUND for each in RESTART_ROUNDS)
        if restart or last < CHOICE_ROUND <= due:
            self.tried[str(due)] = self._snapshot()
            self._load(self.untrained if restart else self._best(learned_return))
            self.learner.optimizer.simulator.start_over()

    def _best(self, learned_return: Callable[[], float]) -> State:
        def judged(snapshot: State) -> float:
            self._load(snapshot)
            return learned_return()

        tried, self.tried = self.tried, {}
        return max(tried.values(), key=judged)

    def _snapshot(self) -> State:
        learner = self.learner
        own = {name: value for name, value in learner.optimizer.state().items() if name not in ("step", "simulator")}
        return deepcopy({"optimizer": own, "moments": learner.moments.state(), "extent": learner.extent})

    def _load(self, snapshot: State) -> None:
        learner, optimizer = self.learner, self.learner.optimizer
        going_on = {"step": optimizer.step, "simulator": {"next_seed": optimizer.simulator.next_seed}}
        optimizer.restore(snapshot["optimizer"] | going_on)
        learner.moments.restore(snapshot["moments"])
        learner.extent = snapshot["extent"]
