"""The Boltzmann likelihood: each action is drawn from softmax(beta * Q*(s, .))."""

import numpy as np

from rlx.envs.mdp import TabularMdp
from rlx.envs.planning import Planner

MOST_LIBRARY_FEATURES = 32
LIBRARY_VALUES = 2**24
MOST_POLICIES = 256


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
        room = np.clip(LIBRARY_VALUES // (mdp.features.size * (1 + mdp.actions)), 1, MOST_POLICIES)
        policies = np.unique(planner.optimal_q(mdp.features @ weights[:room].T).argmax(axis=1).T, axis=0)
        self.values = planner.successor_features(policies)
        self.totals = self.values.sum(axis=1).T
        q = np.stack([planner.backup(mdp.features, each)[visited] for each in self.values])
        advantages = (q - q.mean(axis=2, keepdims=True)).transpose(0, 2, 1, 3)
        self.advantages = advantages.reshape(len(policies), -1, mdp.features.shape[1]).astype(np.float32)
        """[policy, action and visited state, feature]"""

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
        advantages = self.library.advantages[self.library.best(weights)]
        logits = advantages @ (self.beta * weights[..., None]).astype(np.float32)
        policy = np.exp(log_softmax(logits.reshape(len(weights), -1, len(self.visited))))
        surprise = (self.counts.T - self.visits * policy).astype(np.float32)
        return temperature * self.beta * (surprise.reshape(len(weights), 1, -1) @ advantages)[:, 0]

    def _exact_gradient(self, weights: np.ndarray) -> np.ndarray:
        q = self.optimal_q(weights)
        surprise, policy = np.zeros_like(q), np.exp(log_softmax(self.beta * q[self.visited]))
        surprise[self.visited] = self.counts[..., None] - self.visits[:, None, None] * policy
        gradient = self.beta * self.planner.reward_gradient(q, surprise).T
        return gradient if self.features is None else gradient @ self.features

    def adapt(self, weights: np.ndarray, temperature: float) -> None:
        if self.features is not None and weights.shape[1] <= MOST_LIBRARY_FEATURES:
            self.library = PolicyLibrary(self.planner, weights, self.visited)
