"""The desk of `rlx rank`. Answers are saved at once; a thread samples the posterior and chooses questions ahead."""

import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rlx.core.errors import InputError
from rlx.core.seeding import stream
from rlx.data.questions import Choice, Progress, Question
from rlx.data.record import Footage
from rlx.inference.problem import Problem
from rlx.inference.settings import Mcmc
from rlx.labeling.estimates import Estimate
from rlx.labeling.queries import next_in_sort
from rlx.labeling.sheet import Sheet
from rlx.methods.base.bayesian import Bayesian, Sampler
from rlx.methods.base.run import Run
from rlx.store.feature_cache import Measured

type Pair = tuple[int, int]

QUICK: dict[str, Any] = {"sampler": "hmc", "chains": 32, "ess": 400, "rhat": 1.1}
LONGEST_WAIT = 30
"""Seconds for a posterior that newer answers have outdated, or that the end of the command waits for."""
QUEUED, DRAWN_AHEAD, KEPT_ESTIMATES = 2, 24, 16
LAST_CHANCE = 5
"""Seconds in which the last answer can still be undone."""
log = logging.getLogger(__name__)


@dataclass
class Attempt:
    problem: Problem
    sampler: Sampler
    began: float = field(default_factory=time.monotonic)


@dataclass
class Interview:
    method: Bayesian
    run: Run
    sheet: Sheet
    items: Sequence[Measured]
    """All that may be asked about: the demonstrations first, and then policies."""
    footage: Sequence[Footage | None]
    mcmc: Mcmc
    seed: int
    delta: float
    most: int | None

    def __post_init__(self) -> None:
        self.problem = self.sheet.problem()
        count, behaviours = self.problem.demonstrations, Counter(each.name for _, each in self.run.cache.remembered())
        self.written = [item.name for item in self.items[:count]]
        self.written += [each.label if behaviours[each.name] > 1 else each.name for each in self.items[count:]]
        """As the file names them. Where a name has stood for several behaviours, it says which one was shown."""
        self.history: list[tuple[list[Pair], Choice]] = []
        """The queue as it stood at each answer."""
        self.queue: list[Pair] = []
        self.estimates: dict[str, Estimate] = {}
        self.latest: Estimate | None = None
        self.attempt: Attempt | None = self._attempt(self.problem)  # which refuses bad settings before any question
        self.order = stream(self.seed, "order").permutation(len(self.items)).tolist()
        self.sorting = not self.problem.own_pairs and bool(next_in_sort(self.order, self._pairs(self.problem), ()))
        self.exhausted = self.finished = self.closed = False
        self.failure: Exception | None = None
        self.changed = threading.Condition()
        self._continue_sort()

    def __enter__(self) -> Interview:
        self.worker = threading.Thread(target=self._work, daemon=True)
        self.worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self.changed:
            self.closed = self.finished = True
            self.changed.notify_all()
        self.worker.join()

    def questions(self) -> list[Question]:
        with self.changed:
            if self._done or not self.queue:
                return []
            # Any episode may come up, and a robot's clip takes seconds to draw.
            likely = itertools.pairwise(self.order[:DRAWN_AHEAD])
            return [self._question(*pair) for pair in (*self.queue, *likely)]

    def answer(self, id: str, choice: Choice) -> bool:
        """A tie is saved as a preference each way."""
        with self.changed:
            if self._done or not self.queue or id != self._question(*self.queue[0]).id:
                return False
            left, right = (self.written[index] for index in self.queue[0])
            rows = [(left, right)] * (choice in ("left", "tie")) + [(right, left)] * (choice in ("right", "tie"))
            if rows:
                self.sheet.add(rows)
            self.history.append((self.queue, choice))
            self.queue = [] if self.sorting else self.queue[1:]
            self._follow_file()
            return True

    def undo(self) -> bool:
        with self.changed:
            if self.finished or not self.history:
                return False
            if self.history[-1][1] != "skip":
                self.sheet.undo()
            self.queue, self.exhausted = self.history.pop()[0], False
            self._follow_file()
            return True

    def finish(self) -> None:
        with self.changed:
            self.finished = True
            self.changed.notify_all()

    def progress(self) -> Progress:
        with self.changed:
            answered, note = len(self.sheet.changes), f"Answers are saved at once to {self.sheet.path}."
            if self.sorting:
                total = np.ceil(np.log2(np.arange(1, len(self.items) + 1))).sum()
                ongoing = f"Sorting {len(self.items):,} episodes takes at most {total:,.0f} answers in all."
                note = f"{'The sort is complete.' if self.exhausted else ongoing} {note}"
            wanted = self.most and self.most - len(self._skipped)
            return Progress(answered, wanted, self._done, None, note, *self._bounds())

    def wait(self) -> None:
        """Until the questions are over."""
        with self.changed:
            while not self.finished:
                if not self.changed.wait_for(lambda: self.finished or not self._done, LAST_CHANCE):
                    return
                self.changed.wait_for(lambda: self._done)

    def conclude(self) -> None:
        """Ask no more, and wait for the bounds that follow from all the answers."""
        self.finish()
        with self.changed:
            self._follow_file()
            if not self._up_to_date:
                log.info("Sampling the posterior for the last answers. Ctrl-C skips this.")
            self.changed.wait_for(lambda: self._up_to_date or self.failure)
        if self.failure:
            raise self.failure

    @property
    def _done(self) -> bool:
        return self.finished or len(self.history) == self.most or (self.exhausted and not self.queue)

    @property
    def _up_to_date(self) -> bool:
        return not len(self.problem.pairs) or self.problem.digest in self.estimates

    @property
    def _skipped(self) -> set[Pair]:
        return {queue[0] for queue, choice in self.history if choice == "skip"}

    def _bounds(self) -> tuple[list[dict[str, Any]], str]:
        estimate = self.estimates.get(self.problem.digest)
        if not len(self.problem.pairs):
            return [], "There are no bounds yet, since nothing is ranked."
        if estimate is None and self.closed:
            return [], "There are no bounds, since sampling was stopped. `rlx mcmc` gives them."
        if estimate is None and self.latest and self.latest.converged:
            return self.latest.rows, "These are out of date: the posterior is being sampled again."
        if estimate is None:
            return [], "There are no bounds yet: the posterior is being sampled."
        unconverged = "There are no bounds, since the posterior did not converge in time. `rlx mcmc` allows more."
        return estimate.rows, "" if estimate.converged else unconverged

    def _question(self, left: int, right: int) -> Question:
        shown, names = (self.footage[left], self.footage[right]), (self.items[left].name, self.items[right].name)
        return Question(f"{left}-{right}", *shown, None if all(shown) else names)

    def _pairs(self, problem: Problem) -> np.ndarray:
        """Those among the items."""
        place = {name: index for index, name in enumerate(self.written)}
        rows = np.array([place.get(name, -1) for name in problem.names])[problem.pairs]
        return rows[(rows >= 0).all(axis=1)]

    def _follow_file(self) -> None:
        with suppress(InputError, OSError):  # it may be half edited; the next answer reports it if it stays so
            self.problem = self.sheet.problem()
        self.sorting |= not len(self.problem.pairs)
        self._continue_sort()
        self.changed.notify_all()

    def _continue_sort(self) -> None:
        """Its queue is the question, and those that follow from either answer."""
        if not self.sorting or self.queue or self.exhausted:
            return
        pairs = self._pairs(self.problem)
        pair = next_in_sort(self.order, pairs, self._skipped)
        self.exhausted = pair is None
        if pair:
            sides = pair, pair[::-1]
            following = (next_in_sort(self.order, np.vstack([pairs, each]), self._skipped) for each in sides)
            self.queue = [sides[stream(self.seed, "side", len(pairs)).integers(2)], *filter(None, following)]

    def _attempt(self, problem: Problem) -> Attempt:
        return Attempt(problem, self.method.sampler(self.run, problem, replace(self.mcmc, **QUICK), self.seed))

    def _work(self) -> None:
        try:
            while not self.closed:
                with self.changed:
                    self._follow_file()
                    choosing = self.latest and not (self.sorting or self.exhausted or self._done)
                    choosing = choosing and len(self.queue) < QUEUED
                    if self._up_to_date and not choosing:
                        self.attempt = None
                        self.changed.wait(0.5)
                        continue
                self._choose() if choosing else self._sample()
        except Exception as error:  # `conclude` raises it in the main thread
            self.failure = error
            self.finish()

    def _choose(self) -> None:
        """It is chosen before the answer to the one in front, so that its clips are ready."""
        with self.changed:
            problem, queue, skipped = self.problem, self.queue, self._skipped
            estimate = self.estimates.get(problem.digest, self.latest)
        assert estimate
        rng = stream(self.seed, "question", len(problem.pairs) + len(skipped) + len(queue))
        pair = estimate.best_question(self._pairs(problem), [*skipped, *queue], rng)
        with self.changed:
            if self.queue is queue:
                self.queue, self.exhausted = [*queue, pair] if pair else queue, pair is None

    def _sample(self) -> None:
        """One round. A posterior that is under way is seen through, or quick answers would never let one finish."""
        wanted = self.problem
        outdated = self.attempt is not None and self.attempt.problem.digest != wanted.digest
        if self.attempt is None or (outdated and (self.finished or not len(self.attempt.problem.pairs))):
            self.attempt, outdated = self._attempt(wanted), False
        problem, sampler = self.attempt.problem, self.attempt.sampler
        sampler.advance()
        allowed = min(self.mcmc.max_seconds, LONGEST_WAIT if outdated or self.finished else np.inf)
        over = sampler.done or time.monotonic() - self.attempt.began > allowed
        # The first few draws are good enough for the first question.
        if over or (self.latest is None and getattr(sampler, "blocks", None)):
            posterior = self.method.posterior(self.run, problem, sampler, sampler.done, climb=False)
            beta, pairs = self.method.settings.beta, self._pairs(problem)
            estimate = Estimate.of(posterior, problem, self.items, pairs, beta, self.delta)
            with self.changed:
                self.latest = estimate
                if over:
                    self.attempt = None
                if over and (sampler.done or not outdated):
                    self.estimates = dict([*self.estimates.items(), (problem.digest, estimate)][-KEPT_ESTIMATES:])
