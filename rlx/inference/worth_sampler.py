"""Sampling Bayesian REX's default model. Given the worths all is Gaussian, so only they need Hamiltonian moves."""

import numpy as np

from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.inference.answers import LAPSE_SHAPE, NOISE_RANGE, Answers, net_wins
from rlx.inference.columns import Columns
from rlx.inference.sampler import ROUND, Sampler
from rlx.inference.settings import Mcmc
from rlx.inference.worth_prior import TERMS, Precision, Structure, WorthPrior, accepts
from rlx.inference.worths import Worths

CHAINS, FEW_ITEMS = 96, 64
"""More chains share the cost of each call to NumPy, which counts only on small problems."""
WARM_UP = 10
"""Rounds."""
ACCEPTANCE, TRAVEL, MOST_STEPS = 0.75, 4.5, 24
TERM_MOVES, NOISE_MOVES, LAPSE_MOVES = 2, 2, 3
SCALARS = ("offset", "residual", "noise", "lapse")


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
        self.step_size, self.sweeps, self.slack = 0.5, 0, max(0.1, 0.7 / np.sqrt(ranked))
        """Comparisons give the worths no scale, so the log of their SD is held at 0, give or take the slack."""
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
        """Find the directions along which both the prior and the answers are, over all chains, about independent."""
        from scipy.linalg import eigh

        axes, precision = self.prior.axes, self.prior.precision(self.structure)
        stiffness = axes @ self.answers.stiffness(self._worths(self.contrasts), self.noise, self.lapse) @ axes.T
        self.stiffness = stiffness if self.step < WARM_UP // 2 else (self.stiffness + stiffness) / 2
        factor = precision.factor.reshape(-1, self.prior.size)
        prior = (np.diag(precision.diagonal.sum(axis=0)) - factor.T @ factor) / self.chain_count
        self.curvatures, self.directions = eigh(self.stiffness, prior)
        self.holds = (axes.T @ self.directions)[: self.ranked].var(axis=0) / (4 * self.slack**2)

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
        accepted = self._move_worths(precision, likelihood, rng)
        self._move_residuals(precision, rng)
        return accepted

    def _move_residuals(self, precision: Precision, rng: np.random.Generator) -> None:
        """Halve or double them and keep the weights, which the prior does not notice. Gibbs steps are slow at this."""
        residuals = self.prior.residuals(self.structure, precision, self.contrasts, self.residual, rng)
        times = rng.choice([-2, -1, -1, 1, 1, 2], self.chain_count)
        allowed, contrasts = (
            self.prior.doubled(self.structure, times)[1],
            self.contrasts + (0.5**times - 1)[:, None] * residuals,
        )

        def log_density(contrasts: np.ndarray) -> np.ndarray:
            worths = self._worths(contrasts)
            likelihood = self.answers.log_likelihood(self.answers.agreement(worths, self.noise), self.lapse)
            return likelihood - (np.log(worths[: self.ranked].std(axis=0)) / self.slack) ** 2 / 2

        moved = allowed & accepts(log_density(contrasts) - log_density(self.contrasts), rng)
        self.contrasts = np.where(moved[:, None], contrasts, self.contrasts)
        self.residual, self.structure = (
            self.residual * 0.5 ** (moved * times),
            self.prior.doubled(self.structure, moved * times)[0],
        )

    def _move_answerer(self, rng: np.random.Generator) -> np.ndarray:
        """Metropolis on the sign of all worths, the noise and the lapse rate. Returns the log likelihood."""
        answers, worths, count = self.answers, self._worths(self.contrasts), self.chain_count
        agreement = answers.agreement(worths, self.noise)
        current = answers.log_likelihood(agreement, self.lapse)

        def stride(widest: float) -> np.ndarray:
            """Steps of many lengths suit few answers and many."""
            return np.exp(rng.standard_normal(count) * widest * len(answers.pairs) ** -rng.uniform(0, 0.4, count))

        for sign in (-1,) * (self.sweeps % 4 == 0) + (1,) * NOISE_MOVES:
            noise = self.noise * stride(1.5) if sign > 0 else self.noise
            other = answers.agreement(sign * worths, noise)
            proposed = answers.log_likelihood(other, self.lapse)
            moved = accepts(proposed - current, rng) & (noise == noise.clip(*NOISE_RANGE))
            self.noise, agreement = np.where(moved, noise, self.noise), np.where(moved, other, agreement)
            current, signs = np.where(moved, proposed, current), np.where(moved, sign, 1)
            self.contrasts, worths = self.contrasts * signs[:, None], worths * signs
        for _ in range(LAPSE_MOVES):
            lapse = self.lapse * stride(5)
            proposed = answers.log_likelihood(agreement, lapse)
            prior = np.log(lapse / self.lapse) + (LAPSE_SHAPE - 1) * np.log((1 - lapse) / (1 - self.lapse))
            moved = accepts(proposed - current + prior, rng)
            self.lapse, current = np.where(moved, lapse, self.lapse), np.where(moved, proposed, current)
        return current

    def _move_worths(self, precision: Precision, likelihood: np.ndarray, rng: np.random.Generator) -> float:
        """Each chain's masses follow its own residual, noise and terms."""
        variance, axes, directions = self.residual[:, None] ** 2, self.prior.axes, self.directions
        turned = (precision.factor.reshape(-1, self.prior.size) @ directions).reshape(precision.factor.shape)
        prior = precision.diagonal @ directions**2 - np.vecdot(turned, turned, axis=1)
        masses = prior / variance + self.curvatures.clip(0) / self.noise[:, None] + self.holds
        # Some steps are much shorter, or a chain in a tight corner would stay there.
        size = self.step_size * 1.3 * np.sqrt(rng.random((self.chain_count, 1)) / masses)

        def forces(contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The worths, the prior's energy, and what a step adds to the momentum."""
            worths, pull = self._worths(contrasts), precision @ contrasts / variance
            centred = worths[: self.ranked] - worths[: self.ranked].sum(axis=0) / self.ranked
            squares = np.vecdot(centred, centred, axis=0)
            log_spread = np.log(squares / self.ranked) / 2
            gradient = self.answers.gradient(worths, self.noise, self.lapse)
            gradient[: self.ranked] -= centred * (log_spread / self.slack**2 / squares)
            energy = (np.vecdot(contrasts, pull) + (log_spread / self.slack) ** 2) / 2
            return worths, energy, (gradient.T @ axes.T - pull) @ directions * size

        contrasts, momentum = self.contrasts, rng.standard_normal(self.contrasts.shape)
        worths, energy, push = forces(contrasts)
        before = energy - likelihood + np.vecdot(momentum, momentum) / 2
        momentum += push / 2
        for _ in range(int(np.clip(TRAVEL / self.step_size, 2, MOST_STEPS))):
            contrasts = contrasts + (size * momentum) @ directions.T
            worths, energy, push = forces(contrasts)
            momentum += push
        momentum -= push / 2
        likelihood = self.answers.log_likelihood(self.answers.agreement(worths, self.noise), self.lapse)
        moved = accepts(before - energy + likelihood - np.vecdot(momentum, momentum) / 2, rng)
        self.contrasts = np.where(moved[:, None], contrasts, self.contrasts)
        return float(moved.mean())

    def position(self, rng: np.random.Generator) -> np.ndarray:
        precision, worths = self.prior.precision(self.structure), self._worths(self.contrasts).T
        worths -= worths[:, : self.ranked].mean(axis=1, keepdims=True)
        weights = self.prior.weights(self.structure, precision, self.contrasts, self.residual, rng)
        offset = worths.mean(axis=1) - weights @ self.standardized.mean(axis=0)
        offset += self.residual / np.sqrt(self.items) * rng.standard_normal(self.chain_count)
        spread = worths[:, : self.ranked].std(axis=1)
        parts = [worths, offset, self.residual, self.noise, self.lapse * spread, weights]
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
        names = (
            "contrasts",
            "noise",
            "lapse",
            "residual",
            "step_size",
            "sweeps",
            "stiffness",
            "curvatures",
            "holds",
            "directions",
        )
        return super().state() | {
            "chains": {name: getattr(self, name) for name in names},
            "structure": vars(self.structure),
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        vars(self).update(state["chains"], structure=Structure(**state["structure"]))
