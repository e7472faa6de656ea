"""Several starts for the policy, of which the best goes on.

PPO keeps the first gait that it finds, and it finds that under the first, rough rewards.
"""

from collections.abc import Callable
from copy import deepcopy

from rlx.core.protocols import State
from rlx.nets.networks import load_weights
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
            self.learner.optimizer.simulator.stagger()  # the episodes under way are another policy's

    def _best(self, learned_return: Callable[[], float]) -> State:
        def judged(snapshot: State) -> float:
            self._load(snapshot)
            return learned_return()

        tried, self.tried = self.tried, {}
        return max(tried.values(), key=judged)

    def _snapshot(self) -> State:
        learner = self.learner
        weights = learner.optimizer.policy.state_dict()
        return deepcopy({"weights": weights, "moments": learner.moments.state(), "extent": learner.extent})

    def _load(self, snapshot: State) -> None:
        load_weights(self.learner.optimizer.policy, snapshot["weights"])
        self.learner.moments.restore(snapshot["moments"])
        self.learner.extent = snapshot["extent"]
