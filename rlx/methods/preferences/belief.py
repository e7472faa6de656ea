"""What the answers so far say of the reward: Bayesian REX's default model, with clips for episodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.seeding import stream
from rlx.data.feature_sums import feature_sums
from rlx.envs.task import Task
from rlx.inference.folds import rough_sampler
from rlx.inference.posterior import Evidence, Posterior
from rlx.inference.queries import information
from rlx.methods.preferences.desk import Answer
from rlx.nets.basis import Basis

CANDIDATE_PAIRS = 400
PROGRESS = 3
"""Changes of the state get so many times their usual prior, since a clip is judged largely by its progress."""


@dataclass(frozen=True)
class Comparisons:
    basis: Basis
    sums: np.ndarray
    """Each clip stands for an episode that goes on as it does, so that whole episodes can be set beside it."""
    lengths: np.ndarray
    shares: np.ndarray
    pairs: np.ndarray
    """(better, worse). A tie stands both ways round."""

    @classmethod
    def of(cls, answers: Sequence[Answer], task: Task, stretches: np.ndarray, seed: int) -> Comparisons:
        """For each answer, `stretches` says how many such clips make an episode."""
        clips = Episodes.join([side for each in answers for side in (each.left, each.right)])
        basis = Basis.fit(clips, task.observation_space, task.action_space, task.mask, stream(seed, "basis"))
        sums, choices = feature_sums(basis, clips, 1), np.array([each.choice for each in answers])
        sides = np.arange(len(clips)).reshape(-1, 2)
        pairs = np.vstack([sides[choices != "right"], sides[choices != "left", ::-1]])
        stretches, shares = stretches.repeat(2), basis.shares(clips, sums) * np.where(basis.changes, PROGRESS, 1)
        return cls(basis, stretches[:, None] * sums, stretches * clips.lengths, shares, pairs)

    def posterior(self, seed: int) -> Posterior:
        """From a short run, which is enough to steer by."""
        weights, worths = rough_sampler(self.sums, self.shares, self.pairs, seed).result()
        mean, best = weights.mean(axis=(0, 1)), int(worths.items.mean(axis=(0, 1)).argmax())
        return Posterior(weights, mean, mean, False, Evidence(best, self.sums[best], 0, 0), False, "", worths)

    def choose_pairs(
        self, posterior: Posterior, clips: Episodes, stretch: float, count: int, rng: np.random.Generator
    ) -> list[tuple[int, int]]:
        """The most informative of many, each time from others and with no clip twice, so that they differ."""
        worths, free, chosen = posterior.worths, np.arange(len(clips)), list[tuple[int, int]]()
        assert worths is not None
        weights = posterior.weights.reshape(-1, len(posterior.mean))
        returns = (stretch * feature_sums(self.basis, clips, 1)).astype(np.float32) @ weights.T
        # A new clip's residual is beyond anything that the weights could learn.
        noise, lapse = np.hypot(worths.noise, 0.8 * worths.residual).ravel(), worths.lapse.ravel()
        while len(chosen) < count and len(free) > 1:
            pairs = rng.choice(free, (CANDIDATE_PAIRS, 2))
            pairs = pairs[pairs[:, 0] != pairs[:, 1]]
            left, right = pairs[information(returns, pairs, noise, lapse).argmax()].tolist()
            chosen.append((left, right))
            free = np.setdiff1d(free, [left, right])
        return chosen
