"""Samplers against numerical integration, which shares no code with them."""

import json

import numpy as np
import pytest
from arviz_stats.base import array_stats
from conftest import data, task_of
from hypothesis import given
from hypothesis import strategies as st
from problems import grid, ranking_problem, sample
from scipy import special, stats

from rlx.data.preferences import ranked_pairs
from rlx.inference.boltzmann import BoltzmannLikelihood
from rlx.inference.bounds import lower_bound
from rlx.inference.diagnostics import diagnose, slowest_first
from rlx.inference.model import Model
from rlx.inference.posterior import find_map
from rlx.inference.priors import Sphere, make_prior
from rlx.inference.ranking import ranking_model

PRIORS = ("l2", "l1", "uniform", "beta", "gaussian", "laplace")
# A walk rarely crosses between modes, so it takes many chains to weigh them.
SHORT_WALK = {"walk_length": 1000, "walk_burn_in": 500, "walk_thin": 10, "chains": 1024}


def sphere_points(size):
    """Evenly spread points on the sphere in 1, 2 or 3 dimensions."""
    steps = np.arange(60_000) + 0.5
    if size < 3:
        angles = steps / len(steps) * 2 * np.pi
        return np.column_stack([np.cos(angles), np.sin(angles)]) if size == 2 else np.array([[1.0], [-1.0]])
    height, angles = 1 - 2 * steps / len(steps), np.pi * (1 + 5**0.5) * steps
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(angles), np.sqrt(1 - height**2) * np.sin(angles), height])


def prior_points(name, scale):
    """Points of equal prior mass in two dimensions."""
    if name == "l2":
        return sphere_points(2)[::10]
    if name == "l1":
        x = np.linspace(-1, 1, 3001)[:-1] + 1 / 3000
        return np.column_stack([np.tile(x, 2), np.append(1 - np.abs(x), np.abs(x) - 1)])
    families = {"uniform": stats.uniform(-1, 2), "beta": stats.beta(0.5, 0.5, -1, 2), "gaussian": stats.norm()}
    axis = scale * families.get(name, stats.laplace()).ppf((np.arange(120) + 0.5) / 120)
    return np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2)


def ranking_log_likelihood(points, features, pairs, beta=1.0):
    returns = beta * points @ features.T
    return special.log_expit(returns[:, pairs[:, 0]] - returns[:, pairs[:, 1]]).sum(axis=1)


def assert_matches(draws, points, log_likelihood, tolerance=0.05):
    """Means, SDs and 5% quantiles of each coordinate, within `tolerance` SDs (three times that for the quantile)."""
    mass, draws = special.softmax(log_likelihood), draws.reshape(-1, points.shape[1])
    mean = mass @ points
    spread = np.sqrt(mass @ (points - mean) ** 2)
    quantile = np.quantile(points, 0.05, axis=0, weights=mass, method="inverted_cdf")
    assert (np.abs(draws.mean(axis=0) - mean) < tolerance * spread).all()
    assert (np.abs(draws.std(axis=0) - spread) < tolerance * spread).all()
    assert (np.abs(np.quantile(draws, 0.05, axis=0) - quantile) < 3 * tolerance * spread).all()


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("constrained", [False, True])
def test_ranking_posterior_matches_integration(size, constrained):
    features, pairs, _ = ranking_problem(np.random.default_rng(size), 6, size, 8, 0.5 * size)
    pairs = np.vstack([pairs, pairs[:2], pairs[:1, ::-1]])  # repeated and contradictory ones
    points = sphere_points(size)
    weights = sample(ranking_model(features, pairs, 0.7, features[0] if constrained else None)).weights()
    if constrained and size == 1:
        assert (weights == np.sign(features[0])).all()
        return
    points = points[points @ features[0] >= 0] if constrained else points
    assert_matches(weights, points, ranking_log_likelihood(points, features, pairs, 0.7))


def test_unseen_directions_are_drawn_exactly():
    """Three episodes in 20 dimensions are sampled in 4. Importance sampling from the prior is the reference."""
    rng = np.random.default_rng(0)
    features, pairs, _ = ranking_problem(rng, 3, 20, 6, 2.0)
    model = ranking_model(features, pairs, 1.0, features[1])
    points = stats.uniform_direction(20).rvs(400_000, rng)
    points, probes = points[points @ features[1] >= 0], np.vstack([features, rng.normal(size=(3, 20))])
    weights = sample(model).weights()
    assert model.prior.size == 4
    np.testing.assert_allclose(np.linalg.norm(weights, axis=2), 1, atol=1e-5)
    assert_matches(weights @ probes.T, points @ probes.T, ranking_log_likelihood(points, features, pairs))


def test_both_modes_of_contradictory_preferences_get_their_share():
    features = np.array([[0, 0], [40, 0], [0, 0.4]])
    pairs, points = np.array([[1, 0]] * 12 + [[0, 1]] * 8 + [[2, 0]] * 2), sphere_points(2)
    weights = sample(ranking_model(features, pairs, 1.0)).weights()
    assert 0.2 < (weights[..., 1] < 0).mean() < 0.4
    assert_matches(weights, points, ranking_log_likelihood(points, features, pairs))


def test_the_papers_walk_matches_integration():
    features, pairs, _ = ranking_problem(np.random.default_rng(3), 6, 3, 10, 1.5)
    weights = sample(
        ranking_model(features, pairs, 1.0, collapse=False), sampler="walk", walk_step=0.5, **SHORT_WALK
    ).weights()
    assert_matches(weights, sphere_points(3), ranking_log_likelihood(sphere_points(3), features, pairs))


def test_map_is_the_peak():
    features, pairs, _ = ranking_problem(np.random.default_rng(4), 8, 3, 20, 2.0)
    model, points = ranking_model(features, pairs, 1.0), sphere_points(3)
    best = find_map(model, sample(model, ess=500, rhat=1.1).draws)
    peak = ranking_log_likelihood(points, features, pairs).max()
    assert ranking_log_likelihood(best[None], features, pairs)[0] >= peak - 1e-6
    assert np.linalg.norm(best) == pytest.approx(1)


def boltzmann_log_likelihood(rewards, mdp, counts, beta):
    table, values = mdp.transitions.toarray().reshape(mdp.states, mdp.actions, -1), np.zeros_like(rewards)
    for _ in range(80):
        q = rewards[..., None] + mdp.gamma * np.tensordot(values, table, (1, 2))
        values = q.max(axis=2)
    return (counts * special.log_softmax(beta * q, axis=2)).sum(axis=(1, 2))


def small_mdp(states=6):
    mdp = task_of(
        "env=random_mdp", f"env.states={states}", "env.actions=3", "env.features=2", "env.gamma=0.8", "env.seed=2"
    ).mdp
    return mdp, np.random.default_rng(0).poisson(0.8, (states, 3))


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("sampler", ["hmc", "policy_walk"])
def test_birl_posterior_matches_integration(prior, sampler):
    (mdp, counts), points = small_mdp(), prior_points(prior, 1.5)
    model = Model(make_prior(prior, 2, 1.5), BoltzmannLikelihood(mdp, counts, 2.0))
    spacing = 0.2 if prior in ("l1", "l2") else 0.7
    changes = {} if sampler == "hmc" else {"sampler": sampler, "walk_step": spacing, **SHORT_WALK}
    log_likelihood = boltzmann_log_likelihood(points @ mdp.features.T, mdp, counts, 2.0)
    assert np.ptp(log_likelihood) > 2
    assert_matches(sample(model, **changes).weights(), points, log_likelihood, 0.05 if sampler == "hmc" else 0.1)


def test_birl_with_a_reward_per_state_matches_integration():
    (mdp, counts), points = small_mdp(states=3), sphere_points(3)
    weights = sample(Model(Sphere(3), BoltzmannLikelihood(mdp, counts, 3.0, per_state=True))).weights()
    assert_matches(weights, points, boltzmann_log_likelihood(points, mdp, counts, 3.0))


@given(st.integers(0, 10**6), st.sampled_from([*PRIORS, "ranking", "sparse"]))
def test_gradients_match_finite_differences(seed, kind):
    rng = np.random.default_rng(seed)
    if kind == "ranking":
        model = ranking_model(*ranking_problem(rng, 5, 20, 12, 1.0)[:2], 1.0)
    else:
        mdp, counts = small_mdp(150 if kind == "sparse" else 6)
        model = Model(make_prior("l2" if kind == "sparse" else kind, 2, 1.5), BoltzmannLikelihood(mdp, counts, 2.0))
    z, direction = model.sample_prior(rng, 1), rng.normal(size=model.prior.size)
    ends = z + 1e-5 * np.outer([1, -1], direction)
    slope = (model.log_prior(ends) + model.log_likelihood(ends)) @ [1, -1] / 2e-5
    assert model.gradient(z)[0] @ direction == pytest.approx(slope, rel=1e-2, abs=1e-2)


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_large_grid_has_the_exact_likelihood_and_nearly_its_gradient(slip):
    mdp, rng = grid(size=12, features=5, slip=slip, gamma=0.8, terminals=[7]), np.random.default_rng(0)
    counts, weights = rng.poisson(0.2, (mdp.states, 4)), rng.normal(rng.normal(size=5), 0.1, (150, 5))
    likelihood = BoltzmannLikelihood(mdp, counts, 2.0)
    planned = likelihood.gradient(weights, 1)
    likelihood.adapt(weights[:100], 1)
    exact = boltzmann_log_likelihood(weights @ mdp.features.T, mdp, counts, 2.0)
    np.testing.assert_allclose(likelihood(weights), exact, atol=1e-4)
    assert np.abs(likelihood.gradient(weights, 1) - planned).mean() < 0.02 * np.abs(planned).mean()


def test_every_quantity_is_diagnosed_and_the_slow_ones_first():
    draws = np.random.default_rng(0).normal(size=(4, 64, 100))
    draws[..., 70] = draws[..., 70].cumsum(axis=1)
    first, others = slowest_first(draws)
    assert diagnose(first).ess_min == diagnose(draws).ess_min < diagnose(others).ess_min
    assert sorted([*first[0, 0], *others[0, 0]]) == sorted(draws[0, 0])


def test_the_bound_is_calibrated():
    """The benchmark does this over 1,000 problems. Here a bound that is badly off would still show."""
    rng, ranks = np.random.default_rng(0), []
    for seed in range(60):
        features, pairs, truth = ranking_problem(rng, 8, 4, 15, 3.0)
        returns = sample(ranking_model(features, pairs, 1.0), seed, ess=200, rhat=1.2).weights() @ features[0]
        ranks.append(np.mean(returns < truth @ features[0]))
        assert np.mean(returns < lower_bound(returns, 0.05)) == pytest.approx(0.05, abs=0.005)
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


@pytest.mark.parametrize("game", ["beamrider", "breakout", "enduro"])
def test_the_authors_features_give_the_expected_posterior(game):
    expected = json.loads(data("public/brex_features/expected.json").read_text())[game]
    features = np.loadtxt(data(f"public/brex_features/{game}.csv"), delimiter=",")
    returns = sample(ranking_model(features, ranked_pairs(np.arange(12)), 1.0, features[0])).weights() @ features.T
    found = [returns.mean(axis=(0, 1)), np.quantile(returns, 0.05, axis=(0, 1))]
    assert (
        np.abs(np.subtract(found, [expected["mean"], expected["quantile_05"]])) < 0.1 * np.array(expected["sd"])
    ).all()


def test_ties_give_no_pair():
    assert ranked_pairs(np.array([3.0, 1.0, 3.0])).tolist() == [[0, 1], [2, 1]]


@given(st.integers(2, 6), st.integers(8, 61), st.integers(0, 2), st.integers(0, 99))
def test_diagnostics_equal_arviz_defaults_also_with_ties(chains, length, decimals, seed):
    draws = np.random.default_rng(seed).normal(size=(chains, length, 3)).cumsum(axis=1).round(decimals)
    found = diagnose(draws, threads=2)
    assert found.ess_min == pytest.approx(array_stats.ess(draws, chain_axis=0, draw_axis=1).min())
    assert found.rhat_max == pytest.approx(array_stats.rhat(draws, chain_axis=0, draw_axis=1).max())
