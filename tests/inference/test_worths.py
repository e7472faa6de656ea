"""Bayesian REX's default model, against draws from its prior that are made here, forwards."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import ranking_problem
from scipy import special, stats

from rlx.config.job import compose
from rlx.data.preferences import ranked_pairs
from rlx.inference import worth_frame, worth_sampler
from rlx.inference.answers import Answers, chance_preferred, thinned
from rlx.inference.folds import accuracies, folds_of
from rlx.inference.worth_sampler import WARM_UP, WorthSampler
from rlx.store.tensors import load_state, save_state

MCMC = compose("mcmc", []).mcmc


def from_prior(sums, count, rng):
    """As the manual states it. The worths have mean 0 and SD 1."""
    size = sums.shape[1]
    variances = np.repeat(rng.choice(np.logspace(-1.5, 4.5, 25, base=2), (count, 1)) ** 2 / size, size, axis=1)
    for _ in range(6):
        picked, scales = rng.random(count) < 0.4, rng.choice(np.logspace(-0.5, 4.5, 21, base=2), count)
        variances[np.arange(count), rng.integers(size, size=count)] += picked * scales**2
    weights = rng.normal(size=(count, size)) * np.sqrt(variances) / sums.std(axis=0)
    worths = weights @ sums.T + rng.normal(size=(count, len(sums)))
    spread = worths.std(axis=1, keepdims=True)
    noise = np.exp(
        rng.uniform(np.log(0.05), np.log(3), (count, 1)) + rng.normal(0, 0.7 / np.sqrt(len(sums)), (count, 1))
    )
    parts = [(worths - worths.mean(axis=1, keepdims=True)) / spread, 1 / spread, noise, rng.beta(1, 5, (count, 1))]
    return np.hstack([*parts, weights / spread])


def chances(draws, pairs, items):
    noise, lapse = draws[:, [items + 1]], draws[:, [items + 2]]
    return lapse / 2 + (1 - lapse) * special.expit((draws[:, pairs[:, 0]] - draws[:, pairs[:, 1]]) / noise)


def sampled(sums, pairs, seed=0, **settings):
    sampler = WorthSampler(sums, len(sums), pairs, np.ones(sums.shape[1]), replace(MCMC, **settings), seed)
    while not sampler.done:
        sampler.advance()
    return sampler.result()


def as_rows(weights, worths):
    scalars = np.stack([worths.residual, worths.noise, worths.lapse], axis=2)
    return np.concatenate([worths.items, scalars, weights], axis=2).reshape(worths.noise.size, -1)


@pytest.mark.parametrize("pace", ["few", "many"])
def test_the_sampler_matches_a_weighted_sample_of_the_prior(pace, monkeypatch):
    if pace == "many":  # the moves for large problems, on one that is small enough to check
        monkeypatch.setattr(worth_sampler, "MANY_PAIRS", 0)
        monkeypatch.setattr(worth_sampler, "MANY_EACH", 0)
        monkeypatch.setattr(worth_frame, "SLIGHT_COUPLING", np.inf)
    rng = np.random.default_rng(0)
    sums, pairs = (
        rng.normal(size=(5, 3)) * [1, 30, 0.01],
        np.array([[0, 1], [0, 1], [1, 2], [2, 3], [3, 2], [0, 4], [4, 3]]),
    )
    exact = from_prior(sums, 500_000, rng)
    likelihood = chances(exact, pairs, 5).prod(axis=1)
    found = as_rows(*sampled(sums, pairs))
    for level in (0.05, 0.5, 0.95):
        below = likelihood @ (exact < np.quantile(found, level, axis=0)) / likelihood.sum()
        np.testing.assert_allclose(below, level, atol=0.02 if level == 0.5 else 0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("problems", "items"), [(16, 8), (300, 24)])
def test_true_values_have_uniform_ranks_among_the_draws(problems, items):
    rng, ranks = np.random.default_rng(1), []
    for seed in range(problems):
        sums = rng.normal(size=(items, 6))
        truth, pairs = from_prior(sums, 1, rng), np.array([rng.choice(items, 2, False) for _ in range(4 * items)])
        pairs = np.where(rng.random((len(pairs), 1)) < chances(truth, pairs, items).T, pairs, pairs[:, ::-1])
        ranks.append((as_rows(*sampled(sums, pairs, seed, chains=16, ess=200, rhat=1.1)) < truth).mean(axis=0))
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.01 / len(ranks[0])
    assert np.mean(np.array(ranks) > 0.05) == pytest.approx(0.95, abs=0.03)


def test_answers_in_several_blocks_have_the_likelihood_and_the_gradient_of_the_formula():
    rng = np.random.default_rng(0)
    pairs, worths = ranking_problem(rng, 200, 2, 6000, 1)[1], rng.normal(size=(200, 3))
    answers, noise, lapse = Answers(pairs, 200), np.array([0.1, 1, 3]), np.array([0.01, 0.2, 0.5])

    def formula(worths):
        return np.log(chance_preferred(worths[pairs[:, 0]] - worths[pairs[:, 1]], noise, lapse)).sum(axis=0)

    step = 1e-6 * rng.normal(size=worths.shape)
    assert len(answers.blocks) > 1
    np.testing.assert_allclose(answers.log_likelihood(worths, noise, lapse), formula(worths), atol=0.02)
    slope = np.vecdot(answers.gradient(worths, noise, lapse), step, axis=0)
    np.testing.assert_allclose(2 * slope, formula(worths + step) - formula(worths - step), rtol=0.01)


def test_many_answers_do_not_hold_the_residual_where_it_began():
    """The worths are linear in the features. Without `refit_residuals` it stays near 0.2."""
    sums, pairs, _ = ranking_problem(np.random.default_rng(7), 500, 256, 10_000, 1)
    sampler = WorthSampler(sums, 500, pairs, np.ones(256), replace(MCMC, chains=8), 0)
    for _ in range(WARM_UP + 2):
        sampler.advance()
    assert np.median(sampler.result()[1].residual) < 0.1


@pytest.mark.parametrize(("preferences", "scale"), [(50, 1), (3000, 1), (3000, 30)])
@pytest.mark.parametrize("stop", [2, WARM_UP + 1])
def test_a_resumed_sampler_draws_the_same(preferences, scale, stop, tmp_path):
    sums, pairs, _ = ranking_problem(np.random.default_rng(0), 60, 8, preferences, scale)
    whole, resumed = (WorthSampler(sums, 60, pairs, np.ones(8), replace(MCMC, chains=4), 0) for _ in range(2))
    while whole.step < WARM_UP + 2:
        whole.advance()
        if whole.step == stop:
            save_state(tmp_path / "state", whole.state())
    resumed.restore(load_state(tmp_path / "state"))
    while resumed.step < whole.step:
        resumed.advance()
    np.testing.assert_array_equal(resumed.draws, whole.draws)


def test_a_far_policy_that_is_ranked_last_stays_last_and_does_not_shorten_the_steps():
    """It is far out on a feature that says nothing of the ranking, so only its own answers hold it down."""
    rng = np.random.default_rng(0)
    sums = np.vstack([np.column_stack([np.arange(8), rng.normal(size=8)]), [3.5, 1e4]])
    pairs = ranked_pairs(np.append(np.arange(8), -1))
    sampler = WorthSampler(sums, 8, pairs, np.ones(2), replace(MCMC, chains=32), 0)
    for _ in range(WARM_UP + 4):
        sampler.advance()
    items = sampler.result()[1].items
    assert sampler.step_size > 0.3 and np.mean(items[..., 8] < items[..., :8].min(axis=-1)) > 0.95


def test_a_policy_far_from_the_episodes_does_not_blur_their_worths():
    sums = np.append(np.linspace(0, 1, 8), 1e7)[:, None]
    sampler = WorthSampler(sums, 8, ranked_pairs(sums[:, 0]), np.ones(1), replace(MCMC, chains=8), 0)
    for _ in range(WARM_UP + 2):
        sampler.advance()
    assert (np.diff(sampler.result()[1].items.mean(axis=(0, 1))) > 0).all()


@pytest.fixture(scope="module")
def line():
    """The first of three features is the worth, and the last is 7 throughout."""
    sums = np.column_stack([np.linspace(0, 1, 16), np.random.default_rng(0).normal(size=16), np.full(16, 7.0)])
    return sampled(sums, ranked_pairs(sums[:, 0]), ess=500, rhat=1.1)


def test_it_is_less_sure_of_what_no_ranked_episode_did(line):
    weights, worths = line
    near, far, moved = (worths.predict(weights, np.array(each))[0] for each in ([1.2, 0, 7], [40, 0, 7], [1.2, 0, 70]))
    assert np.quantile(near, 0.05) > 1.3 and max(np.quantile(far, 0.05), np.quantile(moved, 0.05)) < 1


def test_a_policys_bound_rises_with_the_episodes_that_show_it(line):
    (weights, worths), mean = line, np.array([0.9, 0, 7])
    bounds = [
        np.quantile(worths.predict(weights, mean, mean + np.outer([-0.3, 0.3] * pairs, [1, 0, 0]))[0], 0.05)
        for pairs in (1, 4, 50)
    ]
    assert bounds[0] + 0.5 < bounds[1] < bounds[2] - 0.2


def test_unfamiliarity_has_the_gradient_that_it_states(line):
    point = np.array([3.0, -2, 7])
    slopes = [
        (line[1].unfamiliarity(point + step)[0] - line[1].unfamiliarity(point - step)[0]) / 2e-5
        for step in 1e-5 * np.eye(3)
    ]
    np.testing.assert_allclose(line[1].unfamiliarity(point)[1], slopes, atol=1e-6)


@given(st.lists(st.integers(0, 60), min_size=2, max_size=40))
def test_a_thinned_ranking_implies_the_whole(returns):
    pairs, reach = ranked_pairs(np.array(returns)), np.zeros((len(returns),) * 2, bool)
    reach[tuple(thinned(pairs).T)] = True
    for _ in range(6):
        reach |= reach @ reach
    assert np.argwhere(reach).tolist() == pairs.tolist()


def test_a_reward_that_only_remembers_is_no_better_than_chance_on_held_out_pairs():
    merit = np.arange(12.0)
    pairs = ranked_pairs(merit)
    seen = folds_of(pairs, 12)
    remembered = np.array([np.where(np.isin(merit, pairs[each]), merit, 1e9) for each in seen]).T
    assert accuracies(remembered, seen, pairs, -merit) == {"heldout_accuracy": 0.5, "length_accuracy": 1}
    assert accuracies(np.tile(merit, (4, 1)).T, seen, pairs, 0 * merit) == {
        "heldout_accuracy": 1,
        "length_accuracy": 0.5,
    }
