"""The cautious policy of a tabular MDP, solved exactly."""

import numpy as np
from scipy import sparse

from rlx.core.episodes import Transitions
from rlx.core.protocols import FeatureMap
from rlx.envs.mdp import TabularMdp
from rlx.envs.planning import Planner, greedy
from rlx.inference.risk import Risk

BATCH, UNVISITED = 4096, 1e-9


def cautious_policy(mdp: TabularMdp, phi: FeatureMap, risk: Risk, gamma: float) -> np.ndarray:
    """Probabilities [state, action]. Undiscounted sums have no occupancy, so at `gamma` 1 it takes the MDP's own."""
    gamma, moves, features = gamma if gamma < 1 else mdp.gamma, mdp.transitions.tocoo(), 0.0
    for start in range(0, moves.nnz, BATCH):
        rows, following, chances = (each[start : start + BATCH] for each in (moves.row, moves.col, moves.data))
        states, actions = np.divmod(rows.astype(np.int64), mdp.actions)
        steps = Transitions(states, actions, following.astype(np.int64), following == mdp.sink)
        expectation = (chances * (states != mdp.sink), (rows, np.arange(len(rows))))
        features = features + sparse.csr_array(expectation, (moves.shape[0], len(rows))) @ phi(steps)
    flow = sparse.kron(sparse.eye_array(mdp.states), np.ones((1, mdp.actions))) - gamma * mdp.transitions.T
    occupancy = risk.best_occupancy(np.asarray(features), flow, mdp.start).reshape(mdp.states, mdp.actions)
    # The program says nothing of states that the policy never reaches. There it follows the mean.
    rewards = (features @ risk.weights.mean(axis=0)).reshape(occupancy.shape)
    fallback = greedy(Planner(mdp).soft_q(rewards / (np.abs(rewards).max() or 1), temperature=1e-6))
    table = np.where(occupancy.sum(axis=1, keepdims=True) > UNVISITED, occupancy, fallback)
    return table / table.sum(axis=1, keepdims=True)
