"""AIRL's tabular experiment (Fu, Luo and Levine, 2018): which form of g survives a change of dynamics?

There are 16 states and 4 actions with random transitions; episodes start in state 1, and acting in state 0 earns 1.
rlx's own discriminator is trained on exact visitation frequencies, against a policy found by soft value iteration.
Its shaping term uses the expectation of h(s'), which extends the recovery theorem beyond deterministic dynamics.
"""

import sys
from dataclasses import replace
from itertools import count

import numpy as np
import torch
from harness import print_table, report_target
from scipy.special import log_softmax
from torch.nn.functional import logsigmoid

from rlx.config.job import compose
from rlx.core.episodes import Transitions
from rlx.envs.mdp import TabularMdp
from rlx.envs.planning import Planner, greedy
from rlx.envs.tabular import tabular_task
from rlx.envs.worlds import random_mdp
from rlx.methods.airl import Airl
from rlx.nets.adam import Adam

STATES, ACTIONS, HORIZON = 16, 4, 20
ROUNDS, UPDATES, REDRAWS = 60, 15, 20
DEFAULT_WORLD = compose("train", ["env=random_mdp"]).env
TRUE_REWARD = np.eye(STATES)[0]


def world(seed: int, successors: int) -> TabularMdp:
    """Drawn again until every state can be reached, since no method can learn the reward of one that cannot."""
    for attempt in count():
        settings = replace(DEFAULT_WORLD, seed=1000 * seed + attempt, successors=successors)
        mdp = replace(random_mdp(settings), start=np.eye(STATES)[1])
        if Planner(mdp).visits(np.full((STATES, ACTIONS), 1 / ACTIONS), mdp.start, 1.0, HORIZON).all():
            break
    return mdp


def learn_g(mdp: TabularMdp, state_only: bool) -> np.ndarray:
    """g[S, A], with the paper's discriminator and the paper's reward."""
    torch.manual_seed(0)
    settings = replace(
        compose("train", ["algo=airl"]).method.settings, hidden=[], temperature=1.0, state_only=state_only
    )
    airl = Airl(settings)
    airl.build(tabular_task(replace(DEFAULT_WORLD, horizon=HORIZON), mdp), mdp.gamma)
    discriminator = airl.discriminator
    if not state_only:
        airl.g = discriminator.g = _TableOfPairs()
    planner, (states, actions) = Planner(mdp), np.divmod(np.arange(STATES * ACTIONS), ACTIONS)
    batch = discriminator.encode(Transitions(states, actions, states, np.zeros(len(states), bool)))
    # h is linear in the one-hot next state, so its distribution in that place gives the expectation of h(s').
    batch = batch._replace(next_obs=torch.tensor(mdp.transitions.toarray(), dtype=torch.float32))

    def soft_policy(rewards: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """log pi and the frequency of each state and action."""
        log_pi = log_softmax(planner.soft_q(rewards), axis=1)
        visits = planner.visits(np.exp(log_pi), mdp.start, 1.0, HORIZON) / HORIZON
        return torch.tensor(log_pi.ravel()), torch.tensor((visits[:, None] * np.exp(log_pi)).ravel())

    _, expert = soft_policy(TRUE_REWARD[:, None])
    adam, f = Adam(discriminator.parameters(), lr=0.02), np.zeros((STATES, ACTIONS))
    for _ in range(ROUNDS):
        log_pi, policy = soft_policy(f)
        for _ in range(UPDATES):
            logits = airl.logit(batch, log_pi)
            adam.minimize(-(expert * logsigmoid(logits) + policy * logsigmoid(-logits)).sum())
        # The paper's reward is f - log pi, and soft value iteration supplies the second term itself.
        f = airl.f(batch).detach().numpy().astype(float).reshape(STATES, ACTIONS)
    return (
        airl.learned_reward(Transitions(states, actions, states, np.zeros(len(states), bool)))
        .reshape(STATES, ACTIONS)
        .astype(float)
    )


class _TableOfPairs(torch.nn.Module):
    """A free g(s, a). A linear layer on the two one-hot vectors could only add a term for each."""

    def __init__(self) -> None:
        super().__init__()
        self.table = torch.nn.Parameter(torch.zeros(STATES, ACTIONS))

    def forward(self, obs: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        return ((obs @ self.table) * actions).sum(dim=1)


def transfer_score(g: np.ndarray, seed: int, successors: int) -> float:
    """The true value of g's best policy over redrawn transitions: 0 for a random policy, 1 for the optimal one."""
    values = np.zeros(3)
    for redraw in range(REDRAWS):
        mdp = world(1000 * (seed + 1) + redraw, successors)
        planner = Planner(mdp)
        policies = (greedy(planner.soft_q(g, 1e-3)), greedy(0 * g), planner.optimal_policy(TRUE_REWARD))
        values += [mdp.start @ planner.evaluate(policy, TRUE_REWARD) for policy in policies]
    return (values[0] - values[1]) / (values[2] - values[1])


def experiment(seed: int, successors: int, state_only: bool) -> tuple[float, float]:
    """g's correlation with the true reward, and its transfer score."""
    g = learn_g(world(seed, successors), state_only)
    return np.corrcoef(g.ravel(), np.repeat(TRUE_REWARD, ACTIONS))[0, 1], transfer_score(g, seed, successors)


def main() -> None:
    torch.set_num_threads(1)
    rows, met = [], []
    for successors in (1, 3):
        for state_only in (True, False):
            results = np.array([experiment(seed, successors, state_only) for seed in range(5)])
            figures = (", ".join(f"{value:.2f}" for value in column) for column in results.T)
            rows.append((successors, "state-only" if state_only else "state-action", *figures))
            if state_only:
                met.append(report_target(f"lowest correlation, {successors} successors", results[:, 0].min(), 0.95))
    print_table(["successors of an action", "g", "correlation with the true reward", "score after redrawing"], rows)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
