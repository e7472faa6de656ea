"""Sampling Bayesian REX's default model. Given the worths all is Gaussian, so only they need Hamiltonian moves."""

import numpy as np

from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.inference.answers import LAPSE_SHAPE, NOISE_RANGE, Answers, net_wins
from rlx.inference.columns import Columns
from rlx.inference.sampler import ROUND, Sampler
from rlx.inference.settings import Mcmc
from rlx.inference.worth_prior import TERMS, Precision, Structure, WorthPrior
from rlx.inference.worths import Worths

WARM_UP = 10
"""Rounds."""
SLACK = 0.1
"""Comparisons give the worths no scale, so the log of their SD is held at 0, give or take this."""
OWN_MASS_ITEMS = 64
"""Up to here each chain has a mass matrix that follows its prior. Beyond, that costs more than it saves."""
ACCEPTANCE, TRAVEL, MOST_STEPS = 0.75, 2.0, 24
TERM_MOVES = 3
SCALARS = ("residual", "noise", "lapse", "offset")


def _accepted(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Metropolis test. A NaN fails it."""
    return -rng.standard_exponential(len(log_ratio)) < log_ratio


class WorthSampler(Sampler):
    """A draw holds the worths, the SCALARS and the weights, all in SDs of the ranked episodes' worths."""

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
        super().__init__(settings, seed, threads)
        self.items, self.ranked, self.columns = len(sums), ranked, Columns.of(sums, ranked)
        self.sums, self.shares = sums, shares
        self.standardized, shares = self.columns.standardized(sums)[:, self.columns.varied], shares[self.columns.varied]
        self.prior, self.answers = (
            WorthPrior(self.standardized, shares / (shares.sum() or 1)),
            Answers(pairs, len(sums)),
        )
        rng, count = stream(seed, "prior"), self.chain_count
        wins = net_wins(pairs, self.items)
        worths = wins / max(wins.std(), 1) + 0.3 * rng.standard_normal((count, self.items))
        self.contrasts = worths / worths[:, :ranked].std(axis=1, keepdims=True) @ self.prior.axes.T
        self.structure = self.prior.sample(rng, count)
        self.noise, self.lapse, self.residual = rng.uniform(0.1, 0.5, (3, count))
        self.step_size, self.sweeps = 0.5, 0
        self.stiffness = np.zeros(0)
        self._adapt()

    def advance(self) -> Metrics:
        rng = stream(self.seed, "worths", self.step)
        self.step += 1
        with np.errstate(all="ignore"):  # a trajectory that diverges is simply rejected
            if self.step > WARM_UP:
                return self.draw(rng)
            for _ in range(ROUND):
                self.step_size *= np.exp((self.transition(rng) - ACCEPTANCE) / np.sqrt(self.step))
            if self.step < WARM_UP:
                self._adapt()
        return {"mcmc/step_size": self.step_size}

    def _adapt(self) -> None:
        """Measure how stiff the answers make the worths, over all chains."""
        axes, precision = self.prior.axes, self.prior.precision(self.structure)
        stiffness = axes @ self.answers.stiffness(self._worths(self.contrasts), self.noise, self.lapse) @ axes.T
        self.stiffness = stiffness if self.step < WARM_UP // 2 else (self.stiffness + stiffness) / 2
        self.shared_root = None
        if self.items > OWN_MASS_ITEMS:
            factor = (precision.factor / self.residual[:, None, None]).reshape(-1, self.prior.size)
            prior = np.diag(self.residual**-2 @ precision.diagonal) - factor.T @ factor
            self.shared_root = self._inverse_root(prior / self.chain_count + self.stiffness * np.mean(1 / self.noise))

    def _inverse_root(self, curvature: np.ndarray) -> np.ndarray:
        hold = np.eye(self.prior.size) / (self.ranked * SLACK**2 * 4)
        return np.linalg.inv(np.linalg.cholesky(curvature + hold))

    def _worths(self, contrasts: np.ndarray) -> np.ndarray:
        return self.prior.axes.T @ contrasts.T

    def transition(self, rng: np.random.Generator) -> float:
        for _ in range(TERM_MOVES):
            self.sweeps += 1
            self.structure = self.prior.move_term(self.structure, self.sweeps % TERMS, self.contrasts, rng)
        self.structure = self.prior.move_common(self.structure, self.contrasts, rng)
        precision = self.prior.precision(self.structure)
        squares = np.vecdot(self.contrasts, precision @ self.contrasts)
        self.residual = np.sqrt(squares / rng.chisquare(self.prior.size, self.chain_count))
        likelihood = self._move_answerer(rng)
        return self._move_worths(precision, likelihood, rng)

    def _move_answerer(self, rng: np.random.Generator) -> np.ndarray:
        """Metropolis on the noise, the lapse rate, and the sign of all worths. Returns the log likelihood."""
        worths, count = self._worths(self.contrasts), self.chain_count
        current = self.answers.log_likelihood(worths, self.noise, self.lapse)
        for moving in range(3):
            # Steps of many lengths suit few answers and many.
            stride = np.exp(rng.standard_normal(count) * 2 * len(self.answers.pairs) ** -rng.uniform(0, 0.5, count))
            noise, lapse = self.noise * stride ** (moving == 0), self.lapse * stride ** (moving == 1)
            sign = -1 if moving == 2 else 1
            proposed = self.answers.log_likelihood(sign * worths, noise, lapse)
            prior = np.log(lapse / self.lapse) + (LAPSE_SHAPE - 1) * np.log((1 - lapse) / (1 - self.lapse))
            moved = _accepted(proposed - current + prior, rng) & (noise == noise.clip(*NOISE_RANGE))
            self.noise, self.lapse = np.where(moved, noise, self.noise), np.where(moved, lapse, self.lapse)
            self.contrasts = self.contrasts * np.where(moved, sign, 1)[:, None]
            current = np.where(moved, proposed, current)
        return current

    def _move_worths(self, precision: Precision, likelihood: np.ndarray, rng: np.random.Generator) -> float:
        variance, axes, root = self.residual[:, None] ** 2, self.prior.axes, self.shared_root
        if root is None:
            prior = precision.diagonal[:, None] * np.eye(self.prior.size) - precision.factor.mT @ precision.factor
            root = self._inverse_root(prior / variance[..., None] + self.stiffness / self.noise[:, None, None])

        def forces(contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The worths, the prior's energy, and the whitened gradient of the log density."""
            worths, pull = self._worths(contrasts), precision @ contrasts / variance
            centred = worths[: self.ranked] - worths[: self.ranked].mean(axis=0)
            squares = np.vecdot(centred, centred, axis=0)
            log_spread = np.log(squares / self.ranked) / 2
            gradient = self.answers.gradient(worths, self.noise, self.lapse)
            gradient[: self.ranked] -= centred * (log_spread / SLACK**2 / squares)
            total = gradient.T @ axes.T - pull
            energy = (np.vecdot(contrasts, pull) + (log_spread / SLACK) ** 2) / 2
            return worths, energy, np.matvec(root, total) if root.ndim > 2 else total @ root.T

        contrasts, momentum = self.contrasts, rng.standard_normal(self.contrasts.shape)
        size = self.step_size * rng.uniform(0.5, 1.3, (self.chain_count, 1))
        worths, energy, force = forces(contrasts)
        before = energy - likelihood + np.vecdot(momentum, momentum) / 2
        for _ in range(int(np.clip(TRAVEL / self.step_size, 2, MOST_STEPS))):
            momentum = momentum + size / 2 * force
            contrasts = contrasts + size * (np.vecmat(momentum, root) if root.ndim > 2 else momentum @ root)
            worths, energy, force = forces(contrasts)
            momentum = momentum + size / 2 * force
        after = energy - self.answers.log_likelihood(worths, self.noise, self.lapse) + np.vecdot(momentum, momentum) / 2
        moved = _accepted(before - after, rng)
        self.contrasts = np.where(moved[:, None], contrasts, self.contrasts)
        return float(moved.mean())

    def position(self, rng: np.random.Generator) -> np.ndarray:
        precision, worths = self.prior.precision(self.structure), self._worths(self.contrasts).T
        worths -= worths[:, : self.ranked].mean(axis=1, keepdims=True)
        weights = self.prior.weights(self.structure, precision, self.contrasts, self.residual, rng)
        offset = worths.mean(axis=1) - weights @ self.standardized.mean(axis=0)
        offset += self.residual / np.sqrt(self.items) * rng.standard_normal(self.chain_count)
        spread = worths[:, : self.ranked].std(axis=1)
        parts = [worths, self.residual, self.noise, self.lapse * spread, offset, weights]
        return (np.column_stack(parts) / spread[:, None]).astype(np.float32)

    def watched(self, draws: np.ndarray) -> np.ndarray:
        return draws[..., : self.items + len(SCALARS)]

    def expand(self, draws: np.ndarray) -> np.ndarray:
        """On the standardised features that varied."""
        return draws[..., self.items + len(SCALARS) :]

    def result(self) -> tuple[np.ndarray, Worths]:
        """The draws of the weights, on the sums as they were given, and of all else."""
        draws, varied = self.draws, self.columns.varied
        weights = np.zeros((*draws.shape[:2], len(varied)), np.float32)
        weights[..., varied] = self.expand(draws) / self.columns.scale[varied].astype(np.float32)
        scalars = (draws[..., self.items + index].copy() for index in range(len(SCALARS)))
        residual, noise, lapse, offset = scalars
        worths = draws[..., : self.items].copy()
        return weights, Worths(worths, residual, noise, lapse, offset, self.sums, self.shares, self.ranked)

    def state(self) -> State:
        names = ("contrasts", "noise", "lapse", "residual", "step_size", "sweeps", "stiffness", "shared_root")
        return super().state() | {
            "chains": {name: getattr(self, name) for name in names},
            "structure": vars(self.structure),
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        vars(self).update(state["chains"], structure=Structure(**state["structure"]))
