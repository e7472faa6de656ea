"""The questions of `rlx rank`: which pair to show next, saving each answer, and the bounds that follow from it."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.seeding import stream
from rlx.data.preferences import write_preferences
from rlx.inference.bounds import Judge
from rlx.inference.problem import Problem
from rlx.inference.settings import Mcmc
from rlx.labeling.queries import most_informative
from rlx.methods.base.bayesian import Bayesian
from rlx.methods.base.run import Run
from rlx.store.feature_cache import Measured

CHOICES = ("left", "right", "equal", "skip")
QUICK: dict[str, Any] = {"sampler": "hmc", "chains": 32, "ess": 400, "rhat": 1.1}
LONGEST_WAIT = 20
"""Between two questions the posterior is sampled only this well, and for at most this many seconds."""


@dataclass
class Interview:
    method: Bayesian
    run: Run
    problem: Problem
    items: Sequence[Measured]
    """All that may be asked about: the demonstrations first, and then policies."""
    path: Path
    clip: Callable[[int], Path | None]
    mcmc: Mcmc
    seed: int
    delta: float
    most: int | None

    def __post_init__(self) -> None:
        self.names, count = [item.name for item in self.items], self.problem.demonstrations
        behaviours = Counter(policy.name for _, policy in self.run.cache.remembered())
        self.written = self.names[:count] + [p.label if behaviours[p.name] > 1 else p.name for p in self.items[count:]]
        """As the file names them. Where a name has stood for several behaviours, it says which one was shown."""
        self.answers, self.number, self.skipped = 0, 0, set[tuple[int, int]]()
        self._refresh()
        self._choose()

    def answer(self, choice: str) -> None:
        """`choice` is left, right, equal or skip. Equal is saved as a preference each way."""
        assert self.pair is not None
        left, right = (self.written[index] for index in self.pair)
        preferred = {"left": [(left, right)], "right": [(right, left)], "equal": [(left, right), (right, left)]}
        if choice in preferred:
            write_preferences(self.path, self.problem.given_preferences() + preferred[choice])
            self.problem = self.method.problem(self.run, self.path)
            self.answers += 1
            self._refresh()
        else:
            self.skipped.add(self.pair)
        self._choose()

    def _refresh(self) -> None:
        deadline = time.monotonic() + LONGEST_WAIT
        sampler = self.method.sampler(self.run, self.problem, replace(self.mcmc, **QUICK), self.seed)
        while not sampler.done and time.monotonic() < deadline:
            sampler.advance()
        self.posterior = self.method.posterior(self.run, self.problem, sampler, sampler.done, climb=False)
        count = self.problem.demonstrations
        judge = Judge(self.posterior, self.problem.sums[:count], self.delta)
        placed = [(item, row if row < count else None) for row, item in enumerate(self.items)]
        self.returns = np.array([judge.returns(*each)[0].ravel() for each in placed])
        self.rows: list[dict[str, Any]] = [
            {"name": item.name, "length_mean": item.length_mean} | vars(judge(item, row)) for item, row in placed
        ]

    def _choose(self) -> None:
        self.number += 1
        self.pair: tuple[int, int] | None = None
        if self.most is not None and self.number > self.most:
            return
        place = {name: index for index, name in enumerate(self.written)}
        rows = np.array([place.get(name, -1) for name in self.problem.names])[self.problem.pairs]
        worths = self.posterior.worths
        self.pair = most_informative(
            self.returns,
            worths.noise.ravel() if worths else 1 / self.method.settings.beta,
            worths.lapse.ravel() if worths else 0,
            [*rows[(rows >= 0).all(axis=1)].tolist(), *self.skipped],
            np.array([row["suspect"] for row in self.rows]),
            stream(self.seed, "question", len(self.problem.pairs) + len(self.skipped)),
        )
