"""The cautious objective, its linear program, and the bound on a policy's loss."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from conftest import refusal, result
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import rlx
from rlx.data.feature_sums import of_states
from rlx.envs.mdp import TabularMdp
from rlx.inference.risk import Risk, tail_shares
from rlx.methods.base.exact_policy import cautious_policy


def objective(leads, mean_weight, delta):
    """Rockafellar and Uryasev's form, along the last axis."""
    shortfalls = np.maximum(leads[..., :, None] - leads[..., None, :], 0).mean(axis=-1)
    return mean_weight * leads.mean(axis=-1) + (1 - mean_weight) * (leads - shortfalls / delta).max(axis=-1)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=30), st.floats(0.001, 0.999))
def test_the_tail_gives_the_cvar_even_where_one_draw_outweighs_it(leads, delta):
    leads = np.array(leads, float)
    assert tail_shares(leads, delta).sum() == pytest.approx(1)
    assert tail_shares(leads, delta) @ leads == pytest.approx(objective(leads, 0, delta), abs=1e-9)


def visits(policies, transitions, gamma, start):
    moves = np.einsum("psa,sat->pts", policies, transitions)
    return np.linalg.solve(np.eye(len(start)) - gamma * moves, np.tile(start, (len(policies), 1))[..., None])[..., 0]


@given(st.integers(0, 999), st.sampled_from([0, 0.3, 1]), st.sampled_from([0.01, 0.2]))
def test_the_program_matches_a_search_over_stochastic_policies(seed, mean_weight, delta):
    rng = np.random.default_rng(seed)
    transitions, start, features = rng.dirichlet([0.3] * 3, (3, 2)), rng.dirichlet([1] * 3), rng.normal(size=(3, 2))
    mdp = TabularMdp(sparse.csr_array(transitions.reshape(6, 3)), features, 0.8, start)
    weights = rng.normal(size=(20, 2))
    risk = Risk(weights, weights @ (5 * features.mean(axis=0)), mean_weight, delta)
    first = np.array(list(product(np.linspace(0, 1, 17), repeat=3)))
    policies = np.vstack(
        [[cautious_policy(mdp, of_states(features.__getitem__), risk, 0.8)], np.dstack([first, 1 - first])]
    )
    values = objective(
        visits(policies, transitions, 0.8, start) @ features @ weights.T - risk.baselines, mean_weight, delta
    )
    assert values[0] > values[1:].max() - 1e-6


def test_the_gradient_is_the_objectives():
    rng = np.random.default_rng(0)
    risk, point = Risk(rng.normal(size=(50, 3)), rng.normal(size=50), 0.3, 0.07), rng.normal(size=3)
    values = objective(np.array([risk.leads(point + step) for step in 1e-6 * np.eye(4, 3)]), 0.3, 0.07)
    np.testing.assert_allclose(risk.gradient(point), (values[:3] - values[3]) / 1e-6, atol=1e-4)


def test_a_tabular_policy_hedges_between_two_unknown_roads_and_its_loss_is_bounded():
    """From state 0 one road leads to state 1 and the other to 2, for good. The demonstrations say nothing of either."""
    transitions = np.zeros((4, 2, 4))
    transitions[0, 0, 1] = transitions[0, 1, 2] = transitions[1, :, 1] = transitions[2, :, 2] = transitions[3, :, 3] = 1
    np.savez("fork.npz", transitions=transitions, features=np.eye(4)[:, 1:3], gamma=0.5, start=[1, 0, 0, 0])
    Path("seen.csv").write_text("state,action\n3,0\n3,1\n")
    fork = ("env=tabular", "env.file=fork.npz")
    result("mcmc", "algo=birl", *fork, "demos=seen.csv", "algo.prior=gaussian", "run=reward")
    trained = result("train", "algo=rl", *fork, "reward=reward", "algo.mean_weight=0.2", "run=hedged")
    assert np.mean(rlx.load_policy("hedged", seed=0)(np.zeros(4000, int))) == pytest.approx(0.5, abs=0.08)
    hedged, plain = result("evaluate", "run=reward", "policies=[hedged,posterior_mean]")["policies"]
    assert trained["lower_bound"] == hedged["lower_bound"] == pytest.approx(-1.645 / 2**0.5, abs=0.08)
    assert plain["lower_bound"] == pytest.approx(-1.645, abs=0.08) and trained["best_demo_lower_bound"] == 0
    # The two roads' values differ by N(0, 2). One road loses its positive part, and an even mixture half of its size.
    assert plain["policy_loss_bound"] == pytest.approx(1.645 * 2**0.5, rel=0.06)
    assert hedged["policy_loss_bound"] == pytest.approx(1.96 * 2**0.5 / 2, rel=0.06)
    assert "no effect" in refusal(
        "train", "algo=rl", *fork, "reward=reward", "reward_estimate=mean", "algo.mean_weight=0.2"
    )
