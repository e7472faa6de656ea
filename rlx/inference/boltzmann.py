"""The Boltzmann likelihood: each action is drawn from softmax(beta * Q*(s, .))."""

import numpy as np

from rlx.envs.mdp import TabularMdp
from rlx.envs.planning import Planner, first_best

MOST_LIBRARY_FEATURES = 32
LIBRARY_VALUES = 2**24
MOST_POLICIES, MOST_RIVALS = 256, 12


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over axis 1."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def count_choices(mdp: TabularMdp, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """How often each action was taken in each state: [S, A]."""
    return np.bincount(states * mdp.actions + actions, minlength=mdp.states * mdp.actions).reshape(mdp.states, -1)


class PolicyLibrary:
    """The successor features of policies that are optimal for typical weights.

    A policy's values are linear in the weights, so the best of these is one product away. It gives planning a
    start that is often already the answer, and gradients that need no planning at all.
    """

    def __init__(self, planner: Planner, weights: np.ndarray, visited: np.ndarray) -> None:
        mdp = planner.mdp
        weights = weights[: np.clip(LIBRARY_VALUES // mdp.features.size, 1, MOST_POLICIES)]
        policies = np.ascontiguousarray(planner.optimal_q(mdp.features @ weights.T).argmax(axis=1).T)
        self.values = planner.successor_features(np.array(list({each.tobytes(): each for each in policies}.values())))
        self.totals = self.values.sum(axis=1).T
        moves = planner.discounted[(planner.first_rows[visited] + np.arange(mdp.actions)[:, None]).ravel()]
        reached = np.flatnonzero(moves.sum(axis=0))
        self.moves = moves[:, reached].astype(np.float32)
        """From the values of the states that are one step on, to Q[action and visited state] less the reward."""
        self.arrivals = self.moves.T
        self.rivals = self._rivals(reached, weights).astype(np.float32)
        """[rival, reached state, feature]"""

    def _rivals(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """In a large world no policy is the best everywhere, but in any one state only a few are ever the best.

        Each state takes in turn the policy of the weights that its rivals so far serve worst.
        """
        best = self.best(weights)
        optimal = np.vecdot(self.values[best[:, None], states], weights[:, None])
        rivals: list[np.ndarray] = []
        regrets = np.full(optimal.shape, np.inf)
        while len(rivals) < MOST_RIVALS and regrets.max() > 1e-6 * np.abs(optimal).max():
            rivals.append(self.values[best[regrets.argmax(axis=0)], states])
            regrets = np.minimum(regrets, optimal - weights @ rivals[-1].T)
        return np.stack(rivals)

    def best(self, weights: np.ndarray) -> np.ndarray:
        return (weights @ self.totals).argmax(axis=1)


class BoltzmannLikelihood:
    def __init__(self, mdp: TabularMdp, counts: np.ndarray, beta: float, per_state: bool = False) -> None:
        """With `per_state`, the weights are the states' rewards and the features go unused."""
        self.planner, self.beta = Planner(mdp), beta
        self.features = None if per_state else mdp.features
        self.visited = np.flatnonzero(counts.any(axis=1))
        self.counts = counts[self.visited].astype(float)
        self.visits = self.counts.sum(axis=1)
        self.library: PolicyLibrary | None = None

    def optimal_q(self, weights: np.ndarray) -> np.ndarray:
        guess = None
        if self.library:
            guess = (self.library.values[self.library.best(weights)] @ weights[..., None])[..., 0].T
        return self.planner.optimal_q(weights.T if self.features is None else self.features @ weights.T, guess)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        log_policy = log_softmax(self.beta * self.optimal_q(weights)[self.visited])
        return self.counts.ravel() @ log_policy.reshape(self.counts.size, -1)

    def gradient(self, weights: np.ndarray, temperature: float) -> np.ndarray:
        if self.library is None:
            return temperature * self._exact_gradient(weights)
        library, count = self.library, len(weights)
        rivals = library.rivals.reshape(-1, weights.shape[1])
        values = (rivals @ (self.beta * weights.T).astype(np.float32)).reshape(len(library.rivals), -1, count)
        logits = (library.moves @ values.max(axis=0)).reshape(-1, len(self.visited), count)
        odds = np.exp(logits - logits.max(axis=0))
        surprise = self.counts.T[..., None].astype(np.float32) - odds * (
            self.visits[:, None].astype(np.float32) / odds.sum(axis=0)
        )
        winners = first_best(values) == np.arange(len(values), dtype=np.uint8)[:, None, None]
        slopes = winners * (library.arrivals @ surprise.reshape(-1, count))
        return temperature * self.beta * (slopes.reshape(-1, count).T @ rivals)

    def _exact_gradient(self, weights: np.ndarray) -> np.ndarray:
        q = self.optimal_q(weights)
        surprise, policy = np.zeros_like(q), np.exp(log_softmax(self.beta * q[self.visited]))
        surprise[self.visited] = self.counts[..., None] - self.visits[:, None, None] * policy
        gradient = self.beta * self.planner.reward_gradient(q, surprise).T
        return gradient if self.features is None else gradient @ self.features

    def adapt(self, weights: np.ndarray, temperature: float) -> None:
        if self.features is not None and weights.shape[1] <= MOST_LIBRARY_FEATURES:
            self.library = PolicyLibrary(self.planner, weights, self.visited)
