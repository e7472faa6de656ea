"""The questions of `rlx rank`: which pair to show next, saving each answer, and the bounds that follow from it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.seeding import stream
from rlx.data.preferences import write_preferences
from rlx.inference.bounds import judge
from rlx.inference.hmc import HmcSampler
from rlx.inference.posterior import Posterior
from rlx.labeling.queries import most_informative
from rlx.stages.problem import Problem
from rlx.store.feature_cache import Measured

QUICK = {"sampler": "hmc", "chains": 16, "ess": 1000, "rhat": 1.05}
LONGEST_WAIT = 20
"""Between two questions the posterior is sampled only this well, and for at most this many seconds."""


class Interview:
    def __init__(
        self,
        problem: Problem,
        items: Sequence[Measured],
        path: Path,
        clip: Callable[[int], Path | None],
        questions: int | None,
    ) -> None:
        """`items` are all that may be asked about: the demonstrations first, and then policies."""
        self.problem, self.items, self.path, self.clip, self.most = problem, items, path, clip, questions
        self.names = [item.name for item in items]
        self.answers, self.number, self.skipped = 0, 0, set[tuple[int, int]]()
        self._refresh()
        self._choose()

    def answer(self, choice: str) -> None:
        """`choice` is left, right, equal or skip. Equal is saved as a preference each way."""
        assert self.pair is not None
        left, right = (self.items[index] for index in self.pair)
        preferred = {"left": [(left, right)], "right": [(right, left)], "equal": [(left, right), (right, left)]}
        if choice in preferred:
            self.problem = self.problem.with_preferences(preferred[choice])
            write_preferences(self.path, self.problem.given_preferences())
            self.answers += 1
            self._refresh()
        else:
            self.skipped.add(self.pair)
        self._choose()

    def _refresh(self) -> None:
        job, deadline = self.problem.job, time.monotonic() + LONGEST_WAIT
        sampler = HmcSampler(self.problem.model(collapse=True), replace(job.mcmc, **QUICK), job.options.seed)  # type: ignore[arg-type]
        while not sampler.done and time.monotonic() < deadline:
            sampler.advance()
        weights = sampler.weights()
        mean = weights.mean(axis=(0, 1), dtype=np.float64)
        self.posterior = Posterior(weights, mean, mean, sampler.done, self.problem.evidence(mean), False, "")
        self.rows: list[dict[str, Any]] = [
            {"name": item.name, "length_mean": item.length_mean}
            | vars(judge(self.posterior, np.asarray(item.features), item.length_mean, job.options.delta))
            for item in self.items
        ]

    def _choose(self) -> None:
        self.number += 1
        self.pair: tuple[int, int] | None = None
        if self.most is not None and self.number > self.most:
            return
        place = {name: index for index, name in enumerate(self.names)}
        rows = np.array([place.get(name, -1) for name in self.problem.names])[self.problem.pairs]
        self.pair = most_informative(
            self.posterior.weights,
            np.array([item.features for item in self.items]),
            self.problem.job.algo.beta,
            [*rows[(rows >= 0).all(axis=1)].tolist(), *self.skipped],
            np.array([row["suspect"] for row in self.rows]),
            stream(self.problem.job.options.seed, "question", len(self.problem.pairs) + len(self.skipped)),
        )
