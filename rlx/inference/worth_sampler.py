"""Sampling Bayesian REX's default model. Given the worths all is Gaussian, so only they need Hamiltonian moves."""

from dataclasses import dataclass

import numpy as np

from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.inference.answers import Answers, net_wins
from rlx.inference.columns import Columns
from rlx.inference.sampler import ROUND, Sampler
from rlx.inference.settings import Mcmc
from rlx.inference.worth_chains import WorthChains
from rlx.inference.worth_frame import Frame
from rlx.inference.worth_prior import WorthPrior
from rlx.inference.worths import Worths

CHAINS, FEW_ITEMS = 96, 128
"""More chains share the cost of each call to NumPy, which counts only on small problems."""
WARM_UP, OPENING = 10, 2
"""Rounds. In the opening ones every transition makes every move."""
ACCEPTANCE, MOST_TRAVEL, MOST_STEPS = 0.85, 4.5, 24
MEMORY = -0.25
"""The correlation between a trajectory's ends that is aimed for. Below 0, it makes up for what the Gibbs steps keep."""
MANY_PAIRS, MANY_EACH = 1000, 5
"""In all, and for each item."""
SCALARS = ("offset", "residual", "noise", "lapse")
SAVED = ("step_size", "travel", "sweeps", "stiffness", "pulls", "steering")


@dataclass(frozen=True)
class Pace:
    period: int
    """Transitions from one round of the dearer moves to the next."""
    refits: tuple[int, ...]
    """The rounds of warm-up after which the frame is fitted again."""
    power: int
    """The answers' information falls as this power of the noise."""
    jitter: float
    """A step is a uniform draw to this power. Some are much shorter, or a chain in a tight corner would stay there."""
    travel: float
    """To begin with."""


FEW = Pace(period=1, refits=tuple(range(WARM_UP)), power=1, jitter=0.5, travel=MOST_TRAVEL)
MANY = Pace(period=4, refits=(1, 3, 6), power=2, jitter=0.2, travel=2.0)
"""Many answers leave the worths nearly Gaussian, and the noise nothing to vary in but its units."""


class WorthSampler(Sampler):
    """A draw holds the worths, the SCALARS and the weights, all in SDs of the ranked episodes' worths."""

    most_growth = 1.5

    def __init__(
        self,
        sums: np.ndarray,
        ranked: int,
        pairs: np.ndarray,
        shares: np.ndarray,
        settings: Mcmc,
        seed: int,
        threads: int = 1,
    ) -> None:
        """The first `ranked` rows of `sums` are episodes, and any others policies that `pairs` name."""
        most = CHAINS if len(sums) <= FEW_ITEMS else CHAINS // 3
        super().__init__(settings, seed, threads, int(np.clip(settings.ess // 100, 16, most)))
        self.items, self.ranked, self.columns = len(sums), ranked, Columns.of(sums, ranked)
        self.sums, self.shares = sums, shares
        self.standardized, shares = self.columns.standardized(sums)[:, self.columns.varied], shares[self.columns.varied]
        prior = WorthPrior(self.standardized, shares / (shares.sum() or 1))
        answers = Answers(pairs, len(sums), prior.far)
        self.pace = MANY if len(answers.pairs) > max(MANY_PAIRS, MANY_EACH * self.items) else FEW
        self.step_size, self.travel, self.sweeps = 0.5, self.pace.travel, 0
        self.stiffness, self.pulls, self.steering = np.zeros(0), np.zeros(0), np.arange(len(answers.pairs))
        rng, wins = stream(seed, "prior"), net_wins(pairs, self.items)
        worths = wins / max(wins.std(), 1) + 0.3 * rng.standard_normal((self.chain_count, self.items))
        with np.errstate(all="ignore"):
            self.chains = WorthChains(prior, answers, ranked, worths, rng)
            for _ in range(ROUND):
                self.chains.move_answerer(rng)
        self.chains.move_structure(rng)
        self.chains.draw_residual(rng)
        self._refit()

    def advance(self) -> Metrics:
        rng = stream(self.seed, "worths", self.step)
        self.step += 1
        with np.errstate(all="ignore"):  # a trajectory that diverges is simply rejected
            return self.draw(rng) if self.step > WARM_UP else self._warm_up(rng)

    def _warm_up(self, rng: np.random.Generator) -> Metrics:
        trail = []
        for _ in range(ROUND):
            change = np.exp((self.transition(rng) - ACCEPTANCE) / np.sqrt(self.step))
            self.step_size = min(self.step_size * change, 1.0)
            worths = self.chains.worths / self.chains.worths[: self.ranked].std(axis=0)
            trail.append(worths - worths.mean(axis=1, keepdims=True))
        if self.step >= WARM_UP // 2:
            memory = float(np.vdot(trail[1:], trail[:-1]) / np.vdot(trail[1:], trail[1:]))
            self.travel = min(self.travel * np.exp((memory - MEMORY) / 3), MOST_TRAVEL)
        if self.step in self.pace.refits:
            self._refit()
        return {"mcmc/step_size": self.step_size}

    def _refit(self) -> None:
        """Learn from all chains how the answers bear on the worths."""
        chains, power = self.chains, self.pace.power
        axes, answers, answered = chains.prior.axes, chains.answers, (chains.worths, chains.noise, chains.lapse)
        stiffness = axes @ (answers.stiffness(*answered, power).astype(axes.dtype) @ axes.T)
        self.stiffness = stiffness if self.step < WARM_UP // 2 else (self.stiffness + stiffness) / 2
        usual = np.median(chains.residual) / np.median(chains.noise) ** (power / 2)
        precision = chains.precision.over_square(np.full(self.chain_count, usual))
        self.frame = Frame.fit(chains.prior, precision, self.stiffness, power, self.ranked)
        if self.pace is MANY:
            self.steering = answers.in_doubt(chains.worths, chains.noise)
            answers.steer_by(self.steering)
            slopes, places = axes @ answers.gradient(*answered) * chains.noise, chains.contrasts.T / chains.noise
            self.pulls = slopes.mean(axis=1) + self.stiffness.diagonal() * places.mean(axis=1)

    def transition(self, rng: np.random.Generator) -> float:
        chains, pace = self.chains, self.pace
        self.sweeps += 1
        everything = self.step <= OPENING or self.sweeps % pace.period == 0
        if everything:
            chains.move_structure(rng)
        chains.draw_residual(rng)
        if everything:
            chains.move_answerer(rng)
            chains.move_scale(rng)
        else:
            chains.move_terms(rng)
        angles = 1.3 * self.step_size * rng.random(self.chain_count) ** pace.jitter
        steps = int(np.clip(self.travel / self.step_size + rng.random(), 2, MOST_STEPS))
        accepted = chains.move_worths(self.frame, angles, steps, rng)
        if everything and pace is MANY and rng.random() < 0.75:
            chains.refit_residuals(self.stiffness.diagonal(), self.pulls, rng)
        elif everything:
            chains.stretch_residuals(rng)
        return accepted

    def position(self, rng: np.random.Generator) -> np.ndarray:
        chains = self.chains
        weights, worths = chains.weights(rng), chains.worths.T.astype(float)
        worths -= worths[:, : self.ranked].mean(axis=1, keepdims=True)
        offset = worths.mean(axis=1) - weights @ self.standardized.mean(axis=0)
        offset += chains.residual / np.sqrt(self.items) * rng.standard_normal(self.chain_count)
        spread = worths[:, : self.ranked].std(axis=1)
        parts = [worths, offset, chains.residual, chains.noise, chains.lapse * spread, weights]
        return (np.column_stack(parts) / spread[:, None]).astype(np.float32)

    def watched(self, draws: np.ndarray) -> np.ndarray:
        """The worths and the offset."""
        return draws[..., : self.items + 1]

    def expand(self, draws: np.ndarray) -> np.ndarray:
        """On the standardised features that varied."""
        return draws[..., self.items + len(SCALARS) :]

    def result(self) -> tuple[np.ndarray, Worths]:
        """The draws of the weights, on the sums as they were given, and of all else."""
        draws, varied = self.draws, self.columns.varied
        weights = np.zeros((*draws.shape[:2], len(varied)), np.float32)
        weights[..., varied] = self.expand(draws) / self.columns.scale[varied].astype(np.float32)
        scalars = (draws[..., self.items + index].copy() for index in range(len(SCALARS)))
        offset, residual, noise, lapse = scalars
        worths = draws[..., : self.items].copy()
        return weights, Worths(worths, residual, noise, lapse, offset, self.sums, self.shares, self.ranked)

    def state(self) -> State:
        own = {name: getattr(self, name) for name in SAVED}
        return super().state() | own | {"chains": self.chains.state(), "frame": vars(self.frame)}

    def restore(self, state: State) -> None:
        super().restore(state)
        vars(self).update({name: state[name] for name in SAVED}, frame=Frame(**state["frame"]))
        self.chains.restore(state["chains"])
        self.chains.answers.steer_by(self.steering)
