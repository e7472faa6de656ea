"""Exact planning in a tabular MDP, for many rewards at once."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import logsumexp

from rlx.envs.mdp import TabularMdp

DENSE_STATES = 128
"""Up to here batched policy iteration is fastest; beyond, sweeps of the sparse table are, unless moves are certain."""
TOLERANCE = 1e-9
"""Of values, relative to the largest possible one."""
OPENING_SWEEPS, SWEEPS_PER_SOLVE = 12, 3
BATCH_VALUES = 2**16
"""Rewards are planned for in batches of about this many Q values, which stay in the cache."""
FEWEST_REWARDS = 16


class Planner:
    """Arrays are [state, reward] and [state, action, reward], so one sparse product backs up every reward."""

    def __init__(self, mdp: TabularMdp) -> None:
        self.mdp = mdp
        self.dense = mdp.states <= DENSE_STATES
        self.discounted = mdp.gamma * (mdp.transitions.toarray() if self.dense else mdp.transitions)
        self.first_rows = np.arange(mdp.states) * mdp.actions
        self.by_action = self.discounted[(self.first_rows + np.arange(mdp.actions)[:, None]).ravel()]
        """NumPy finds a maximum several times sooner along the first axis."""
        certain = mdp.transitions.nnz == mdp.states * mdp.actions
        self.successors = mdp.transitions.indices.reshape(mdp.states, -1).T.astype(np.intp, "C") if certain else None
        """[action, state], if no move is left to chance."""

    def backup(self, rewards: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Q(s, a) = r(s) + gamma E V(s')."""
        return rewards[:, None] + self._lookahead(values)

    def _lookahead(self, values: np.ndarray) -> np.ndarray:
        return self._by_action(values).swapaxes(0, 1)

    def _by_action(self, values: np.ndarray) -> np.ndarray:
        if self.successors is not None:
            return (self.mdp.gamma * values).take(self.successors, axis=0)
        return (self.by_action @ values).reshape(self.mdp.actions, *values.shape)

    def optimal_q(self, rewards: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """Q*. A `guess` at the values saves work: nearly all of it where its policy is still the best."""
        return self.backup(rewards, self.state_values(rewards, guess))

    def state_values(self, rewards: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """V*."""
        size = max(BATCH_VALUES // self.discounted.shape[0], FEWEST_REWARDS)
        values = np.empty(rewards.shape)
        for start in range(0, rewards.shape[1], size):
            part = np.s_[:, start : start + size]
            own = np.ascontiguousarray(rewards[part])
            opening = self._sweep(own, own, OPENING_SWEEPS) if guess is None else guess[part].copy()
            values[part] = self._settle(own, opening)
        return values

    def _sweep(self, rewards: np.ndarray, values: np.ndarray, times: int) -> np.ndarray:
        for _ in range(times):
            values = rewards + self._by_action(values).max(axis=0)
        return values

    def _settle(self, rewards: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Policy iteration where a policy's values come cheaply, and value iteration elsewhere."""
        gamma, tolerance = self.mdp.gamma, TOLERANCE * np.abs(rewards).max(axis=0)
        open_, found = np.arange(rewards.shape[1]), np.empty(rewards.shape)
        while True:
            improved = self._sweep(rewards, values, 1)
            change = np.ascontiguousarray((improved - values).T)
            low, high = change.min(axis=1), change.max(axis=1)
            settled = ~(high - low > tolerance[open_])
            if settled.any():
                # V* lies between these two bounds (MacQueen, 1966), which have now met.
                found[:, open_[settled]] = (improved + gamma / (1 - gamma) * (low + high) / 2)[:, settled]
                if settled.all():
                    return found
                left = np.flatnonzero(~settled)
                open_, rewards, improved = open_[left], rewards.take(left, 1), improved.take(left, 1)
            values = self._sweep(rewards, improved, SWEEPS_PER_SOLVE)
            if self.dense or self.successors is not None:
                values = self._solve(first_best(self._by_action(values)), rewards)

    def _reached(self, policies: np.ndarray) -> np.ndarray:
        return self.mdp.transitions.indices.take(self.first_rows + policies).astype(np.intp)

    def _follow(self, successors: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """Discounted sums along the paths that `successors` make of the rows. Each pass doubles their length."""
        values, discount = rewards.copy(), self.mdp.gamma
        while discount > TOLERANCE / 100:
            values += discount * values.take(successors, axis=0)
            successors, discount = successors.take(successors), discount**2
        return values

    def _solve(self, policies: np.ndarray, right: np.ndarray, transpose: bool = False) -> np.ndarray:
        """(I - gamma P) x = right, with another deterministic policy's P for each column."""
        if self.successors is not None and not transpose:
            rows = self._reached(policies.T).T * right.shape[1] + np.arange(right.shape[1])
            return self._follow(rows.ravel(), right.ravel()).reshape(right.shape)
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
        if self.successors is not None and not self.dense:
            return np.stack([self._follow(each, features) for each in self._reached(policies)])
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
        return self.mdp.start @ self.state_values(rewards)

    def policy_loss(self, policy: np.ndarray, rewards: np.ndarray) -> float:
        """The value that `policy` gives up against the best one, from the start distribution."""
        return max(
            0.0, float(self.optimal_values(rewards[:, None])[0] - self.mdp.start @ self.evaluate(policy, rewards))
        )


def first_best(values: np.ndarray) -> np.ndarray:
    """`argmax` along a short first axis, in a third of its time."""
    countdown = np.arange(len(values), 0, -1, dtype=np.min_scalar_type(len(values)))
    return len(values) - ((values == values.max(axis=0)) * countdown[:, None, None]).max(axis=0).clip(1)


def greedy(q: np.ndarray) -> np.ndarray:
    best = q >= q.max(axis=1, keepdims=True) - 10 * TOLERANCE * np.abs(q).max()
    return best / best.sum(axis=1, keepdims=True)


class TablePolicy:
    """A policy[S, A] of probabilities. It always draws, since its ties and its noise are part of it."""

    def __init__(self, table: np.ndarray) -> None:
        self.table, self.cumulative = table, table.cumsum(axis=1)[:, :-1]

    def act(self, obs: np.ndarray, rng: np.random.Generator, sample: bool) -> np.ndarray:
        return (rng.random((len(obs), 1)) >= self.cumulative[obs]).sum(axis=1)
