"""Exact planning in a tabular MDP, for many rewards at once."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import logsumexp

from rlx.envs.mdp import TabularMdp

DENSE_STATES = 128
"""Up to here batched policy iteration is fastest; beyond, sweeps of the sparse table are."""
TOLERANCE = 1e-9
"""Of values, relative to the largest possible one."""
OPENING_SWEEPS, REWARD_BATCH = 12, 128


class Planner:
    """Arrays are [state, reward] and [state, action, reward], so one sparse product backs up every reward."""

    def __init__(self, mdp: TabularMdp) -> None:
        self.mdp = mdp
        self.dense = mdp.states <= DENSE_STATES
        self.discounted = mdp.gamma * (mdp.transitions.toarray() if self.dense else mdp.transitions)
        self.first_rows = np.arange(mdp.states) * mdp.actions

    def backup(self, rewards: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Q(s, a) = r(s) + gamma E V(s')."""
        return rewards[:, None] + self._lookahead(values)

    def _lookahead(self, values: np.ndarray) -> np.ndarray:
        return (self.discounted @ values).reshape(self.mdp.states, self.mdp.actions, *values.shape[1:])

    def optimal_q(self, rewards: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """Q*. A `guess` at the values saves work: nearly all of it where its policy is still the best."""
        values = rewards.copy() if guess is None else guess.copy()
        if guess is None:
            for _ in range(OPENING_SWEEPS):
                values = rewards + self._lookahead(values).max(axis=1)
        gamma, tolerance = self.mdp.gamma, TOLERANCE * np.abs(rewards).max(axis=0)
        open_ = np.arange(rewards.shape[1])
        open_rewards, open_values = rewards, values
        while len(open_):
            ahead = self._lookahead(open_values)
            improved = open_rewards + ahead.max(axis=1)
            change = improved - open_values
            low, high = change.min(axis=0), change.max(axis=0)
            settled = ~(high - low > tolerance[open_])
            if settled.any():
                # V* lies between these two bounds (MacQueen, 1966), which have now met.
                values[:, open_[settled]] = (improved + gamma / (1 - gamma) * (low + high) / 2)[:, settled]
                left = np.flatnonzero(~settled)
                open_, open_rewards, improved = open_[left], open_rewards.take(left, 1), improved.take(left, 1)
                ahead = ahead[..., left] if self.dense else ahead
            open_values = self._solve(ahead.argmax(axis=1), open_rewards) if self.dense else improved
        return self.backup(rewards, values)

    def _solve(self, policies: np.ndarray, right: np.ndarray, transpose: bool = False) -> np.ndarray:
        """(I - gamma P) x = right, with another deterministic policy's P for each column."""
        system = np.eye(self.mdp.states) - self.discounted[self.first_rows + policies.T]
        return np.linalg.solve(system.mT if transpose else system, right.T[..., None])[..., 0].T

    def evaluate(self, policy: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """The values of one policy[S, A]. With features for rewards, these are its successor features."""
        states, actions = policy.shape
        choices = sparse.csr_array((policy.ravel(), np.arange(policy.size), np.arange(states + 1) * actions))
        system = sparse.eye_array(states) - choices @ self.discounted
        if self.dense:
            return np.linalg.solve(system, rewards)
        return spsolve(system.tocsc(), rewards).reshape(rewards.shape)

    def successor_features(self, policies: np.ndarray) -> np.ndarray:
        """Discounted feature sums [policy, S, K] of deterministic policies[policy, S]."""
        features = self.mdp.features
        if self.dense:
            return np.linalg.solve(np.eye(self.mdp.states) - self.discounted[self.first_rows + policies], features)
        return np.stack([self.evaluate(np.eye(self.mdp.actions)[policy], features) for policy in policies])

    def visits(self, policy: np.ndarray, start: np.ndarray, gamma: float, steps: int | None) -> np.ndarray:
        """Expected discounted visits to each state in the first `steps`, or for as long as the discount lets count."""
        if steps is None:
            steps = 1 + int(np.log(1e-14) / np.log(max(gamma, 1e-9)))
        total, present, arrivals = np.zeros(len(start)), start, self.mdp.transitions.T
        for _ in range(steps):
            total += present
            present = gamma * (arrivals @ (present[:, None] * policy).ravel())
        return total

    def reward_gradient(self, q: np.ndarray, q_gradient: np.ndarray) -> np.ndarray:
        """Carry a gradient with respect to Q* back to the rewards, along each greedy policy."""
        policies, count = q.argmax(axis=1), q.shape[2]
        arrivals = self.discounted.T @ q_gradient.reshape(-1, count)
        if self.dense:
            return q_gradient.sum(axis=1) + self._solve(policies, arrivals, transpose=True)
        total, chosen = arrivals, policies[:, None] == np.arange(self.mdp.actions)[:, None]
        for _ in range(round(np.log(1e-4) / np.log(self.mdp.gamma))):
            total = arrivals + self.discounted.T @ (total[:, None] * chosen).reshape(-1, count)
        return q_gradient.sum(axis=1) + total

    def soft_q(self, rewards: np.ndarray, temperature: float = 1.0) -> np.ndarray:
        """The maximum-entropy Q[S, A] of one rewards[S, A]; its policy is softmax(Q / temperature)."""
        values, change = np.zeros(self.mdp.states), np.inf
        while change > TOLERANCE * (1 + np.abs(values).max()):
            improved = temperature * logsumexp((rewards + self._lookahead(values)) / temperature, axis=1)
            values, change = improved, np.abs(improved - values).max()
        return rewards + self._lookahead(values)

    def optimal_policy(self, rewards: np.ndarray) -> np.ndarray:
        """The policy[S, A] for one rewards[S] that picks evenly among the best actions."""
        return greedy(self.optimal_q(rewards[:, None])[..., 0])

    def optimal_values(self, rewards: np.ndarray) -> np.ndarray:
        """From the start distribution, for each column of rewards."""
        parts = np.array_split(rewards, -(-rewards.shape[1] // REWARD_BATCH), axis=1)
        return np.concatenate(
            [self.mdp.start @ self.optimal_q(np.ascontiguousarray(each)).max(axis=1) for each in parts]
        )

    def policy_loss(self, policy: np.ndarray, rewards: np.ndarray) -> float:
        """The value that `policy` gives up against the best one, from the start distribution."""
        return max(
            0.0, float(self.optimal_values(rewards[:, None])[0] - self.mdp.start @ self.evaluate(policy, rewards))
        )


def greedy(q: np.ndarray) -> np.ndarray:
    best = q >= q.max(axis=1, keepdims=True) - 10 * TOLERANCE * np.abs(q).max()
    return best / best.sum(axis=1, keepdims=True)


class TablePolicy:
    """A policy[S, A] of probabilities. It always draws, since its ties and its noise are part of it."""

    def __init__(self, table: np.ndarray) -> None:
        self.table, self.cumulative = table, table.cumsum(axis=1)[:, :-1]

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        return (rng.random((len(obs), 1)) >= self.cumulative[obs]).sum(axis=1)
