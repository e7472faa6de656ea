"""The default features of images, on a made-up game whose score has nothing to do with its length."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from rlx.core.episodes import Episodes, Transitions, offsets_of
from rlx.data.feature_sums import feature_sums, step_rewards
from rlx.data.preferences import ranked_pairs
from rlx.inference.folds import rough_draws, share_in_order
from rlx.nets.basis import Basis
from rlx.nets.events import event_families

SIDE, MASK = 36, [(0, 1)]


def games(rng, count, event):
    """A ball bounces about below. A point takes a brick from above or flashes the screen, and shows in the top row."""
    played, points = [], []
    for _ in range(count):
        length = rng.integers(80, 200)
        scored = np.isin(range(length), rng.choice(np.arange(2, length - 2, 3), rng.integers(1, 16), replace=False))
        frames = np.zeros((length + 1, 1, SIDE, SIDE), np.uint8)
        for frame, score, now in zip(frames[:, 0], np.append(0, scored.cumsum()), [False, *scored], strict=True):
            frame[:] = 90 * (now and event == "flash")
            frame[0, :score], frame[6:9, 2 * score * (event == "brick") :] = 255, 150
            row, column = rng.integers([14, 0], SIDE - 2)
            frame[row : row + 2, column : column + 2] = 200
        played.append(frames)
        points.append(scored)
    offsets, final = offsets_of([len(each) for each in points]), np.array([each[-1] for each in played])
    episodes = Episodes(np.concatenate([each[:-1] for each in played]), None, offsets, np.ones(count, bool), final)
    return episodes, np.concatenate(points), np.array([each.sum() for each in points])


def basis_of(episodes, rng):
    return Basis.fit(episodes, spaces.Box(0, 255, (1, SIDE, SIDE), np.uint8), spaces.Discrete(2), MASK, rng)


@pytest.mark.parametrize("event", ["brick", "flash"])
def test_a_ranking_finds_the_steps_that_score(event):
    rng = np.random.default_rng(0)
    (ranked, _, scores), (new, points, new_scores) = games(rng, 14, event), games(rng, 20, event)
    sums = feature_sums(basis := basis_of(ranked, rng), ranked, 1)
    weights = rough_draws(sums, basis.shares(ranked, sums), ranked_pairs(scores), 0).mean(axis=0)
    pairs = ranked_pairs(new_scores)
    assert share_in_order(feature_sums(basis, new, 1) @ weights, pairs) > 0.95
    assert share_in_order(new.lengths, pairs) < 0.7
    rewards = step_rewards(lambda steps: basis(steps) @ weights, new)
    assert np.mean(rewards[points][:, None] > rewards[~points]) > 0.9


@pytest.mark.parametrize(("down", "right"), [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_a_flow_has_the_sign_of_the_movement(down, right):
    before = np.zeros((1, 1, SIDE, SIDE), np.uint8)
    before[..., 10:14, 10:14] = 200
    step = Transitions(before, None, np.roll(before, (down, right), axis=(2, 3)), None)
    families = event_families(step, np.ones((SIDE, SIDE), bool))
    assert [np.sign(families[name]()[0, -1]) for name in ("flow_down", "flow_right")] == [down, right]


def test_buttons_earn_nothing():
    rng = np.random.default_rng(2)
    episodes = games(rng, 3, "brick")[0]
    pressed, other = (replace(episodes, actions=rng.integers(2, size=episodes.steps)) for _ in range(2))
    basis = basis_of(pressed, rng)
    np.testing.assert_array_equal(feature_sums(basis, pressed, 1), feature_sums(basis, other, 1))


def test_what_is_masked_changes_nothing():
    rng = np.random.default_rng(1)
    episodes = games(rng, 3, "brick")[0]
    basis = basis_of(episodes, rng)
    before = feature_sums(basis, episodes, 1)
    episodes.observations[:, :, :2] = rng.integers(256, size=(episodes.steps, 1, 2, SIDE))
    np.testing.assert_array_equal(feature_sums(basis, episodes, 1), before)
