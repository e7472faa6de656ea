from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from airl_tabular import experiment
from conftest import refusal, result, task_of
from gridworld_study import step_on_l1_sphere, study_world
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from rlx.config.job import compose
from rlx.envs.planning import Planner, greedy
from rlx.envs.worlds import random_mdp


@cache
def random_settings():
    return compose("train", ["env=random_mdp"]).env


def dense(mdp):
    return mdp.transitions.toarray().reshape(mdp.states, mdp.actions, -1)


@given(st.integers(0, 1000), st.sampled_from([5, 30, 140]), st.sampled_from([0.5, 0.9, 0.99]))
def test_planner_matches_linear_programming(seed, states, gamma):
    mdp = random_mdp(replace(random_settings(), seed=seed, states=states, gamma=gamma, successors=1 + seed % 3))
    rewards, planner = np.random.default_rng(seed).normal(size=(states, 2)), Planner(mdp)
    constraints = gamma * mdp.transitions.toarray() - np.repeat(np.eye(states), mdp.actions, axis=0)
    values = optimize.linprog(
        np.ones(states), constraints, -np.repeat(rewards[:, 1], mdp.actions), bounds=(None, None)
    ).x
    np.testing.assert_allclose(planner.optimal_q(rewards).max(axis=1)[:, 1], values, atol=1e-5)
    policy = planner.optimal_policy(rewards[:, 1])
    np.testing.assert_allclose(planner.evaluate(policy, rewards[:, 1]), values, atol=1e-5)
    assert planner.visits(policy, mdp.start, gamma, None) @ rewards[:, 1] == pytest.approx(mdp.start @ values, abs=1e-5)


@given(st.integers(0, 1000))
def test_potential_shaping_leaves_the_optimal_policy_unchanged(seed):
    mdp, rng = random_mdp(replace(random_settings(), seed=seed)), np.random.default_rng(seed)
    planner, (rewards, potential) = Planner(mdp), rng.normal(size=(2, mdp.states))
    shaped = (rewards - 5 * potential)[:, None] + mdp.gamma * dense(mdp) @ (5 * potential)
    np.testing.assert_array_equal(
        planner.soft_q(shaped, 1e-9).argmax(axis=1), planner.optimal_policy(rewards).argmax(axis=1)
    )
    soft = [special.softmax(planner.soft_q(each), axis=1) for each in (shaped, rewards[:, None])]
    np.testing.assert_allclose(*soft, atol=1e-6)


def test_soft_values_are_reward_plus_entropy():
    mdp = random_mdp(random_settings())
    planner, rewards = Planner(mdp), mdp.features @ mdp.true_weights
    q = planner.soft_q(rewards[:, None])
    policy = special.softmax(q, axis=1)
    values = planner.evaluate(policy, rewards + special.entr(policy).sum(axis=1))
    np.testing.assert_allclose(values, special.logsumexp(q, axis=1), atol=1e-5)


def test_a_terminal_cell_pays_once():
    mdp = task_of("env=gridworld", "env.size=2", "env.terminals=[3]").mdp
    values = Planner(mdp).optimal_q(np.array([[0.0], [0], [0], [1], [0]])).max(axis=1).ravel()
    np.testing.assert_allclose(values, [0.81, 0.9, 0.9, 1, 0], atol=1e-8)


def test_only_a_state_only_g_transfers():
    (correlation, score), (_, entangled_score) = (experiment(7, 3, state_only) for state_only in (True, False))
    assert correlation >= 0.95 and score > 0.95
    assert entangled_score < 0.6


def test_the_studys_proposal_keeps_the_l1_sphere_uniform():
    rng = np.random.default_rng(0)
    weights = rng.laplace(size=(20_000, 4))
    weights /= np.abs(weights).sum(axis=1, keepdims=True)
    for _ in range(60):
        weights = step_on_l1_sphere(weights, rng)
    np.testing.assert_allclose(np.abs(weights).sum(axis=1), 1)
    # On the uniform simplex, a coordinate is under 0.05 with probability 1 - 0.95^3.
    np.testing.assert_allclose((np.abs(weights) < 0.05).mean(axis=0), 1 - 0.95**3, atol=0.01)


def test_one_world_of_the_study():
    birl_optimal, birl_random, rex_random, _ = study_world(3)[:, -1]
    assert birl_optimal < 0.1 and rex_random < 0.1 < birl_random


def test_birl_from_training_to_exact_values():
    overrides = ("algo=birl", "env=gridworld", "env.slip=0.1", "env.terminals=[5]", "mcmc.ess=1000")
    assert result("train", *overrides)["demonstrations"] == 20
    assert "rlx mcmc algo=birl" in refusal("evaluate", *overrides)
    result("mcmc", *overrides)
    evaluated = result("evaluate", *overrides)
    rows = {row["name"]: row for row in evaluated["policies"]}
    assert list(rows) == ["posterior_mean", "posterior_map", "demonstrations", "noop", "random"]
    mdp = task_of(*overrides).mdp
    uniform = mdp.start @ np.linalg.solve(np.eye(37) - 0.9 * dense(mdp).mean(axis=1), mdp.features)
    with np.load(evaluated["posterior"]) as posterior:
        returns = posterior["weights"] @ uniform
    assert rows["random"]["return_mean"] == pytest.approx(uniform @ mdp.true_weights)
    assert rows["random"]["mean"] == pytest.approx(returns.mean(), abs=1e-5)
    assert rows["random"]["lower_bound"] == pytest.approx(np.quantile(returns, 0.05), abs=0.01)
    assert rows["posterior_mean"]["policy_loss"] < 0.1 * rows["random"]["policy_loss"]
    assert Path(evaluated["plot"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("algo", ["gail", "airl", "rl"])
@pytest.mark.slow
def test_policy_learners_run_on_a_table(algo):
    trained = result("train", f"algo={algo}", "env=gridworld", "steps=30000", "rl.rollout=16", "env.demonstrations=100")
    optimal = result("demos", "env=gridworld", "env.demonstrations=100")["return_mean"]
    assert trained["return_mean"] > 0.75 * optimal


def chain(**changes):
    """Three states in a row: action 0 goes left and action 1 goes right."""
    transitions = np.eye(3)[[[0, 1], [0, 2], [1, 2]]]
    np.savez("chain.npz", **{"transitions": transitions, "features": np.eye(3), "gamma": 0.9} | changes)
    return transitions


OWN = ("algo=birl", "env=tabular", "env.file=chain.npz", "demos=seen.csv", "algo.beta=1")


def test_a_users_own_mdp_where_every_row_counts():
    chain()
    means = []
    for repeats in (1, 20):
        Path("seen.csv").write_text("State;Action\n" + "0;1\n1;1\n2;1\n" * repeats)
        with np.load(result("mcmc", *OWN, f"run=r{repeats}")["posterior"]) as posterior:
            means.append(posterior["mean"])
    assert means[1][2] > means[0][2] > 0 > means[0][0]
    Path("chain.npz").unlink()
    best = result("evaluate", "run=r20")["policies"][0]
    assert "return_mean" not in best and best["mean"] > best["lower_bound"] > 0


def test_faults_in_a_users_mdp_are_named():
    Path("seen.csv").write_text("state,action\n0,1\n\n3,0\n")
    transitions = chain()
    assert "seen.csv, line 4: the state is 3" in refusal("mcmc", *OWN)
    Path("seen.csv").write_text("state,action\n0,2\n")
    assert "line 2: the action is 2" in refusal("mcmc", *OWN)
    assert "true_weights" in refusal("mcmc", *OWN[:3])
    transitions[2, 1, 0] = 0.2
    chain(transitions=transitions)
    assert "(state 2, action 1) sums to 1.2" in refusal("mcmc", *OWN)
    chain(gamma=1.0)
    assert "gamma" in refusal("mcmc", *OWN)
    chain(features=np.eye(4))
    assert "features has shape (4, 4)" in refusal("mcmc", *OWN)


def test_greedy_shares_ties():
    np.testing.assert_array_equal(greedy(np.array([[1.0, 1.0, 0.0]])), [[0.5, 0.5, 0]])
