"""Choosing which two episodes to ask about."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from rlx.inference.queries import information

DRAWS, MOST_CANDIDATES, BLOCK = 1000, 20_000, 1000


def most_informative(
    returns: np.ndarray,
    noise: np.ndarray | float,
    lapse: np.ndarray | float,
    asked: Collection[tuple[int, int]],
    urgent: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, int] | None:
    """The best pair of rows not yet `asked` in either order; one with an `urgent` row, while there is any such pair."""
    drawn = rng.permutation(returns.shape[1])[:DRAWS]
    noise, lapse = (np.broadcast_to(each, returns.shape[1])[drawn].astype(np.float32) for each in (noise, lapse))
    returns, still_open = returns[:, drawn].astype(np.float32), np.triu(np.ones((len(returns),) * 2, bool), 1)
    still_open[tuple(np.sort(np.array(list(asked), int).reshape(-1, 2)).T)] = False
    pressing = still_open & (urgent | urgent[:, None])
    pairs = np.argwhere(pressing if pressing.any() else still_open)
    if not len(pairs):
        return None
    pairs = pairs[rng.permutation(len(pairs))[:MOST_CANDIDATES]]
    gains = [information(returns, pairs[start : start + BLOCK], noise, lapse) for start in range(0, len(pairs), BLOCK)]
    # Which of the two stands on the left is random, since people favour a side.
    left, right = rng.permutation(pairs[np.concatenate(gains).argmax()])
    return int(left), int(right)


def next_in_sort(
    order: Sequence[int], pairs: np.ndarray, skipped: Collection[tuple[int, int]]
) -> tuple[int, int] | None:
    """The first comparison of a binary insertion sort that the (better, worse) `pairs` neither hold nor imply.

    The sort starts over each time, so it follows whatever was undone or edited. It takes under n log2 n questions.
    """
    count, known = len(order), set(map(tuple, pairs.tolist()))
    beats = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    ranked: list[int] = []
    for item in order:
        low, high = 0, len(ranked)
        passed = {one + other - item for one, other in skipped if item in (one, other)}
        while places := [at for at in range(low, high) if ranked[at] not in passed] if passed else range(low, high):
            middle = places[len(places) // 2]
            sides = (item, ranked[middle]), (ranked[middle], item)
            wins, loses = (each in known for each in sides)
            if not (wins or loses):
                wins, loses = (b in breadth_first_order(beats, a, return_predecessors=False) for a, b in sides)
            if not (wins or loses):
                return sides[0]
            low, high = (middle, middle) if wins and loses else (middle + 1, high) if wins else (low, middle)
        ranked.insert((low + high) // 2, item)
    return None
