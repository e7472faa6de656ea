"""Cross-validation: how well a reward orders pairs of episodes that it never saw compared."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from rlx.inference.answers import net_wins, thinned
from rlx.inference.worth_sampler import WARM_UP, WorthSampler

FOLDS = 4
MOST_EPISODES = 128
"""A fit takes at most this many, spread over the ranking."""
CHAINS, ROUNDS = 16, 3


def folds_of(pairs: np.ndarray, count: int, folds: int = FOLDS) -> list[np.ndarray]:
    """For each fold, which pairs are left to learn from. Each takes episodes from all along the ranking."""
    fold = np.argsort(net_wins(pairs, count), kind="stable").argsort() % folds
    return [(fold[pairs] != each).all(axis=1) for each in range(folds)]


def rough_draws(sums: np.ndarray, shares: np.ndarray, pairs: np.ndarray, seed: int) -> np.ndarray:
    """The default model's weights [draw, feature], from a short run."""
    if not len(pairs):
        return np.zeros((1, sums.shape[1]))
    wins, kept = net_wins(pairs, len(sums)), np.unique(pairs)
    if len(kept) > MOST_EPISODES:
        kept = kept[np.argsort(wins[kept], kind="stable")][np.linspace(0, len(kept) - 1, MOST_EPISODES).astype(int)]
        among = pairs[np.isin(pairs, kept).all(axis=1)]
        pairs = among if len(among) >= MOST_EPISODES else pairs[np.isin(pairs, kept).any(axis=1)][: 2 * MOST_EPISODES]
    kept, pairs = np.unique(pairs, return_inverse=True)
    weights = rough_sampler(sums[kept], shares, thinned(pairs.reshape(-1, 2)), seed).result()[0]
    return weights.reshape(-1, sums.shape[1]).astype(float)


def rough_sampler(sums: np.ndarray, shares: np.ndarray, pairs: np.ndarray, seed: int) -> WorthSampler:
    """After a short run, which is never diagnosed."""
    rough: Any = SimpleNamespace(chains=CHAINS, ess=10**6)
    sampler = WorthSampler(sums, len(sums), pairs, shares, rough, seed)
    for _ in range(WARM_UP + ROUNDS):
        sampler.advance()
    return sampler


def share_in_order(scores: np.ndarray, pairs: np.ndarray) -> float:
    """A tie counts as half."""
    better, worse = scores[pairs.T]
    return float((better > worse).mean() + (better == worse).mean() / 2)


def accuracies(
    returns: np.ndarray, seen: list[np.ndarray], pairs: np.ndarray, lengths: np.ndarray | None
) -> dict[str, float | None]:
    """`returns[episode, fold]` are of rewards that each learned from the pairs which are `seen` in that fold."""
    tests = [(each, pairs[~mask]) for each, mask in zip(returns.T, seen, strict=True) if not mask.all()]
    right = sum(share_in_order(each, unseen) * len(unseen) for each, unseen in tests)
    by_length = None if lengths is None else share_in_order(lengths, pairs)
    return {
        "heldout_accuracy": right / sum(len(unseen) for _, unseen in tests) if tests else None,
        "length_accuracy": None if by_length is None else max(by_length, 1 - by_length),
    }
