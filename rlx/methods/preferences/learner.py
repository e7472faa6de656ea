"""The loop of `algo=prefs`: ask about the policy's latest clips, refit the reward, and train until the next round."""

import hashlib
import logging
import math
import time
from itertools import zip_longest
from typing import Any

import numpy as np

from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.errors import InputError
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import derive_seed, stream
from rlx.data.feature_sums import feature_sums
from rlx.data.questions import Question
from rlx.data.record import Footage, record_briefly
from rlx.inference.posterior import Posterior
from rlx.inference.risk import Risk
from rlx.methods.base.setup import Setup
from rlx.methods.preferences.belief import Comparisons
from rlx.methods.preferences.clips import Clip, clip_lengths, cut_clips
from rlx.methods.preferences.desk import Answer, ClipDesk, Pair
from rlx.methods.preferences.restarts import Restarts
from rlx.methods.preferences.teachers import Teacher
from rlx.rl.caution import CautiousReward
from rlx.rl.optimizer import PolicyOptimizer
from rlx.rl.reinforcement import ReinforcementLearner

ROUNDS, ASKING_SHARE, CROWDING = 12, 0.8, 1.5
"""The rounds fall in that share of training, closer together at first, when the policy changes fastest."""
FEWEST_STEPS_TO_RESTART = 300_000
CANDIDATES, GIVEN_PAIRS, IN_HAND = 160, 12, 8
ANSWERS = "answers"
log = logging.getLogger(__name__)


class PreferenceLearner(ReinforcementLearner):
    def __init__(self, setup: Setup, settings: Any, optimizer: PolicyOptimizer, teacher: Teacher | None) -> None:
        """With no `teacher`, a person answers at `desk`."""
        shown = setup.demonstrations.episodes if setup.sources.demos else None
        super().__init__(optimizer, setup.seed, not (setup.start or shown), _indifferent, settings.novelty)
        self.task, self.settings, self.delta, self.teacher = setup.task, settings, setup.delta, teacher
        falls = setup.random_episodes is not None and bool(setup.random_episodes.terminated.any())
        self.clips = [settings.clip] if settings.clip else clip_lengths(setup.task, falls)
        # Where a clumsy policy ends its episodes, learning is slow to begin, and no poor gait can last.
        self.crowding = 1 if falls else CROWDING
        self.desk = ClipDesk(setup.folder / ANSWERS, settings.labels)
        self.given = self._over_random(shown, setup.random_episodes) if shown and setup.random_episodes else []
        self.span = ASKING_SHARE * min(setup.steps or math.inf, optimizer.settings.decay_steps)
        self.round, self.used, self.episode_length = -1, list[Answer](), float(self.clips[0])
        restarts = self.adapt_inputs and not (optimizer.replays or falls) and self.span >= FEWEST_STEPS_TO_RESTART
        self.restarts = Restarts(self) if restarts else None
        self.belief: tuple[Comparisons, Posterior] | None = None
        self.waiting, self.fitted_length = False, self.episode_length

    def _over_random(self, shown: Episodes, random: Episodes) -> list[Answer]:
        """Demonstrations count as a few answers: that their clips are better than random ones."""
        rng = stream(self.seed, "given")
        sides = (cut_clips(each, GIVEN_PAIRS, self.clips[0], rng, None) for each in (shown, random))
        return [Answer("", left.steps, right.steps, "left", -1) for left, right in zip(*sides, strict=False)]

    def advance(self) -> Metrics:
        desk, rl = self.desk, self.optimizer.settings
        reached = min((self.step + rl.envs * rl.rollout) / self.span, 1) ** (1 / self.crowding)
        desk.round = due = max(int(reached * (ROUNDS - 1)), self.round)
        quota = math.ceil(desk.wanted * (due + 2) / (ROUNDS + 1))
        if self.teacher and due > self.round:
            self._ask(self.teacher, quota)
        elif not self.teacher and self._awaits_person(quota, fresh=due > self.round):
            return {}
        # A program's later answers, left by a run that was killed, wait their turn, so that it resumes exactly.
        answers = [each for each in desk.answers if each.round <= due or not self.teacher]
        if due > self.round or (desk.left_to_ask <= 0 and _told(answers) != _told(self.used)):
            last, self.round, self.waiting = self.round, due, False
            self._refit(answers)
            if self.restarts and self.belief:
                self.restarts.between(last, due, self._learned_return)
        return super().advance() | {"labels": self.labels}

    @property
    def labels(self) -> int:
        return sum(each.choice != "skip" for each in self.used)

    def _ask(self, teacher: Teacher, quota: int) -> None:
        desk, earlier = self.desk, sum(each.round < self.desk.round for each in self.desk.answers)
        pairs, recorded = self._choose(quota - earlier)
        for index, (left, right) in list(enumerate(pairs))[len(desk.answers) - earlier :]:
            pair = _pair(left, right)
            desk.pose([pair])
            if desk.questions():
                rng = stream(self.seed, "teacher", earlier + index)
                desk.answer(pair.question.id, teacher(left, right, recorded, rng))

    def _awaits_person(self, quota: int, fresh: bool) -> bool:
        """There are always questions in hand, so it is training that waits, and never the person."""
        desk = self.desk
        if desk.left_to_ask > 0 and ((fresh and not self.waiting) or len(desk.waiting) < IN_HAND):
            desk.pose([_pair(*each) for each in self._choose(2 * IN_HAND + quota // ROUNDS, len(desk.answers))[0]])
        if desk.finished or len(desk.answers) >= quota:
            return False
        if not self.waiting:
            log.info(f"Waiting for answers on the page: training goes on after {quota - len(desk.answers)} more.")
        self.waiting = True
        time.sleep(0.2)
        return True

    def _choose(self, count: int, batch: int = 0) -> tuple[list[tuple[Clip, Clip]], Demonstrations]:
        """Pairs of clips from new episodes of the policy as it explores."""
        rng = stream(self.seed, f"questions {batch}", self.step)
        seed = int(rng.integers(2**30))
        recorded = record_briefly(self.actor, self.task, seed)
        episodes, replay = recorded.episodes, seed if self.task.make_screen and not self.task.paint else None
        self.episode_length, self.desk.policy = float(episodes.lengths.mean()), Footage(episodes.first(1), seed)
        shares = np.bincount(np.arange(count) % len(self.clips), minlength=len(self.clips)).tolist()
        kinds = [
            self._pairs_of(cut_clips(episodes, max(CANDIDATES, 4 * share), length, rng, replay), length, share, rng)
            for length, share in zip(self.clips, shares, strict=True)
        ]
        return [pair for turn in zip_longest(*kinds) for pair in turn if pair], recorded

    def _pairs_of(
        self, clips: list[Clip], length: int, count: int, rng: np.random.Generator
    ) -> list[tuple[Clip, Clip]]:
        if self.belief and self.settings.questions == "chosen":
            (comparisons, posterior), steps = self.belief, Episodes.join([each.steps for each in clips])
            pairs = comparisons.choose_pairs(posterior, steps, max(self.fitted_length / length, 1), count, rng)
        else:
            order = rng.permutation(len(clips)).tolist()
            pairs = list(zip(order[::2], order[1::2], strict=False))[:count]
        return [(clips[left], clips[right]) for left, right in pairs]

    def comparisons(self, answers: list[Answer]) -> Comparisons:
        answers = [each for each in (*self.given, *answers) if each.choice != "skip"]
        if not answers:
            raise InputError("no question was answered, so there is no reward to learn. Start again in another run=.")
        longer = np.array([max(each.left.steps, each.right.steps) for each in answers])
        lengths = np.where(longer <= self.clips[-1], self.clips[-1], self.clips[0])
        return Comparisons.of(answers, self.task, np.maximum(self.episode_length / lengths, 1), self.seed)

    def _refit(self, answers: list[Answer]) -> None:
        self.used, self.fitted_length = answers, self.episode_length
        if not (self.given or self.labels or self.desk.left_to_ask <= 0):
            return
        comparisons = self.comparisons(answers)
        self.belief = comparisons, (posterior := comparisons.posterior(self.seed))
        risk, length = Risk.of(posterior, self.settings.mean_weight, self.delta), self.episode_length
        self.reward = CautiousReward(
            comparisons.basis, lambda sums: length * risk.gradient(sums), self.task.horizon, 1, length
        )

    def _learned_return(self) -> float:
        assert self.belief is not None
        episodes = record_briefly(self.actor, self.task, derive_seed(self.seed, "restarts")).episodes
        return float(np.mean(feature_sums(self.belief[0].basis, episodes, 1) @ self.belief[1].mean))

    def state(self) -> State:
        own = {"round": self.round, "used": len(self.used), "span": self.span, "length": self.fitted_length}
        return super().state() | {"questions": own, "tried": self.restarts.tried if self.restarts else {}}

    def restore(self, state: State) -> None:
        own = state["questions"]
        self.round, self.span, self.episode_length = own["round"], own["span"], own["length"]
        if self.restarts:
            self.restarts.tried = dict(state.get("tried", {}))
        used = self.desk.answers[: own["used"]]
        if self.round >= 0:
            self._refit(used)
        # An answer that was taken back may have changed the features.
        super().restore(state | {"caution": state.get("caution", {}) if self.teacher else {}})


def _indifferent(steps: Any) -> np.ndarray:
    return np.zeros(len(steps))


def _told(answers: list[Answer]) -> list[tuple[str, str]]:
    return [(each.id, each.choice) for each in answers]


def _pair(left: Clip, right: Clip) -> Pair:
    sides = left.steps, right.steps
    content = b"".join(np.asarray(part).tobytes() for each in sides for part in (each.observations, each.actions))
    return Pair(Question(hashlib.sha256(content).hexdigest()[:16], left.footage, right.footage), *sides)
