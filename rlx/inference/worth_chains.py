"""The chains of Bayesian REX's default model, and their moves. Each move leaves the posterior as it is."""

import numpy as np

from rlx.core.protocols import State
from rlx.inference.answers import LAPSE_SHAPE, NOISE_RANGE, Answers
from rlx.inference.worth_frame import Frame
from rlx.inference.worth_prior import NOTCH, TERMS, Precision, Structure, WorthPrior, accepts, notches

TERM_MOVES, NOISE_MOVES, LAPSE_MOVES, STRETCHES = 2, 2, 3, 4
SAVED = ("contrasts", "worths", "noise", "lapse", "residual", "likelihood", "term")


class WorthChains:
    """`contrasts[chain, axis]` are the prior's coordinates for `worths[item, chain]`."""

    def __init__(
        self, prior: WorthPrior, answers: Answers, ranked: int, worths: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.prior, self.answers, self.ranked, self.count = prior, answers, ranked, len(worths)
        self.slack = max(0.1, 0.7 / ranked**0.5)
        """Comparisons give the worths no scale, so the log of their SD is held at 0, give or take the slack."""
        self.contrasts = worths / worths[:, :ranked].std(axis=1, keepdims=True) @ prior.axes.T
        self.worths, self.term = self._worths(self.contrasts), 0
        self.noise, self.lapse, self.residual = rng.uniform(0.1, 0.5, (3, self.count))
        self.likelihood = answers.log_likelihood(self.worths, self.noise, self.lapse)
        self._restructure(prior.sample(rng, self.count))
        self._curvatures_in: Frame | None = None

    def _restructure(self, structure: Structure, precision: Precision | None = None) -> None:
        self.structure, self.precision = structure, precision or self.prior.precision(structure)
        self._curvatures_in = None

    def _worths(self, contrasts: np.ndarray) -> np.ndarray:
        return self.prior.axes.T @ contrasts.T.astype(self.prior.dtype, copy=False)

    def _strain(self, worths: np.ndarray) -> np.ndarray:
        """The log of their SD, in slacks. Its prior is a standard Gaussian."""
        return np.log(worths[: self.ranked].std(axis=0, dtype=float)) / self.slack

    def _offer(
        self,
        contrasts: np.ndarray,
        worths: np.ndarray,
        log_ratio: np.ndarray | float,
        rng: np.random.Generator,
        noise: np.ndarray | None = None,
    ) -> np.ndarray:
        """The Metropolis test of new worths. `log_ratio` is all but the answers' and the slack's part in it."""
        noise = self.noise if noise is None else noise
        likelihood = self.answers.log_likelihood(worths, noise, self.lapse)
        relief = (self._strain(self.worths) ** 2 - self._strain(worths) ** 2) / 2
        moved = accepts(log_ratio + relief + likelihood - self.likelihood, rng)
        self.contrasts = np.where(moved[:, None], contrasts, self.contrasts)
        self.worths = np.where(moved, worths, self.worths)
        self.noise, self.likelihood = np.where(moved, (noise, likelihood), (self.noise, self.likelihood))
        return moved

    def weights(self, rng: np.random.Generator) -> np.ndarray:
        return self.prior.weights(self.structure, self.precision, self.contrasts, self.residual, rng)

    def move_structure(self, rng: np.random.Generator) -> None:
        """With the residual summed out, so that `draw_residual` must follow."""
        structure = self.structure
        for _ in range(TERM_MOVES):
            self.term = (self.term + 1) % TERMS
            structure = self.prior.move_term(structure, self.term, self.contrasts, rng)
        self._restructure(*self.prior.move_common(structure, self.contrasts, rng))

    def move_scale(self, rng: np.random.Generator) -> None:
        """Stretch the worths, the noise and the residual alike, which only the slack and the noise's range notice."""
        strain, change = self._strain(self.worths), 2 * rng.standard_normal(self.count)
        factor = np.exp(self.slack * change)
        factor[~(accepts(-change * (strain + change / 2), rng) & _possible(self.noise * factor))] = 1
        self.contrasts, self.worths = self.contrasts * factor[:, None], self.worths * factor.astype(self.prior.dtype)
        self.noise, self.residual = self.noise * factor, self.residual * factor

    def draw_residual(self, rng: np.random.Generator) -> None:
        squares = np.vecdot(self.contrasts, self.precision @ self.contrasts)
        self.residual = np.sqrt(squares / rng.chisquare(self.prior.size, self.count))

    def move_terms(self, rng: np.random.Generator) -> None:
        self._restructure(self.prior.move_terms(self.structure, self.weights(rng) / self.residual[:, None], rng))

    def move_answerer(self, rng: np.random.Generator) -> None:
        """Metropolis on the sign of all worths, the noise and the lapse rate."""
        answers, count = self.answers, self.count

        def stride(widest: float) -> np.ndarray:
            """Steps of many lengths suit few answers and many."""
            return np.exp(rng.standard_normal(count) * widest * len(answers.pairs) ** -rng.uniform(0, 0.4, count))

        def offer(noise: np.ndarray, lapse: np.ndarray) -> None:
            likelihood = answers.log_likelihood(self.worths, noise, lapse)
            prior = np.log(lapse / self.lapse) + (LAPSE_SHAPE - 1) * np.log((1 - lapse) / (1 - self.lapse))
            moved = accepts(likelihood - self.likelihood + prior, rng) & _possible(noise)
            old = self.noise, self.lapse, self.likelihood
            self.noise, self.lapse, self.likelihood = np.where(moved, (noise, lapse, likelihood), old)

        if rng.random() < 0.25:
            self._offer(-self.contrasts, -self.worths, 0, rng)
        for _ in range(NOISE_MOVES):
            offer(self.noise * stride(1.5), self.lapse)
        for trade in np.linspace(0, 2, LAPSE_MOVES):
            # Lapses and noise can stand in for each other, so that more of one may go with less of the other.
            lapse = self.lapse * stride(5)
            offer(self.noise * ((1 - lapse) / (1 - self.lapse)) ** trade, lapse)

    def _shrinkings(self, made: np.ndarray | int, rng: np.random.Generator) -> np.ndarray:
        """By how many more notches to shrink the residual, and to raise the scales that are multiples of it."""
        times = notches(self.count, rng)
        return times * self.prior.raised(self.structure, made + times)[1]

    def _shrink(self, times: np.ndarray) -> None:
        if times.any():
            self.residual = self.residual / NOTCH**times
            self._restructure(self.prior.raised(self.structure, times)[0])

    def stretch_residuals(self, rng: np.random.Generator) -> None:
        """Scale them and keep the weights, which the prior does not notice. Gibbs steps are slow at this.

        Residuals and noise can each explain a surprising answer, so the noise takes up part of the variance shed.
        """
        residuals = self.prior.residuals(self.structure, self.precision, self.contrasts, self.residual, rng)
        made = np.zeros(self.count, int)
        for _ in range(STRETCHES):
            times = self._shrinkings(made, rng)
            old, new = NOTCH**-made, NOTCH ** -(made + times)
            noise = np.sqrt(self.noise**2 + rng.uniform(0, 0.8, self.count) * self.residual**2 * (old**2 - new**2))
            jacobian = np.where(_possible(noise), 2 * np.log(self.noise / noise), -np.inf)
            contrasts = self.contrasts + (new - old)[:, None] * residuals
            made += times * self._offer(contrasts, self._worths(contrasts), jacobian, rng, noise)
        self._shrink(made)

    def refit_residuals(self, information: np.ndarray, pulls: np.ndarray, rng: np.random.Generator) -> None:
        """The same where many answers would refuse that. Each contrast keeps its place in a rough posterior.

        That takes the answers for a Gaussian, in units of the noise, with this `information` and slope at 0.
        """
        times, noise = self._shrinkings(0, rng), self.noise[:, None]
        precision = self.prior.precision(self.prior.raised(self.structure, times)[0])
        residual = self.residual / NOTCH**times
        old = self.precision.diagonal / self.residual[:, None] ** 2 + information / noise**2
        new = precision.diagonal / residual[:, None] ** 2 + information / noise**2
        contrasts = pulls / noise / new + (self.contrasts - pulls / noise / old) * np.sqrt(old / new)
        prior = precision.log_density(contrasts, residual) - self.precision.log_density(self.contrasts, self.residual)
        self._shrink(times * self._offer(contrasts, self._worths(contrasts), prior + np.log(old / new).sum(1) / 2, rng))

    def _masses(self, frame: Frame) -> np.ndarray:
        """Each chain's follow its own residual, noise and terms."""
        if self._curvatures_in is not frame:
            self._curvatures_in, self._curvatures = frame, frame.prior_curvatures(self.structure, self.precision)
        answers = frame.curvatures / self.noise[:, None] ** frame.power
        return self._curvatures / self.residual[:, None] ** 2 + answers + frame.spreads / (4 * self.slack**2)

    def move_worths(self, frame: Frame, angles: np.ndarray, steps: int, rng: np.random.Generator) -> float:
        """Hamiltonian Monte Carlo. Returns the share of chains that moved, of those that met no cliff.

        Unlike a leapfrog's, these drifts and kicks turn a Gaussian whose precision is the masses through each chain's
        angle without error. So only what departs from that limits the step, which in many dimensions is twice as long.
        """
        lengths = np.stack([np.sin(angles), 2 * np.tan(angles / 2)])[..., None]
        drift, kick = (lengths / np.sqrt(self._masses(frame))).astype(self.prior.dtype)
        precision = self.precision.over_square(self.residual, self.prior.dtype)

        def push(contrasts: np.ndarray, worths: np.ndarray) -> np.ndarray:
            centred = worths[: self.ranked] - worths[: self.ranked].sum(axis=0) / self.ranked
            squares = np.einsum("ic,ic->c", centred, centred)
            gradient = self.answers.gradient(worths, self.noise, self.lapse)
            gradient[: self.ranked] -= centred * (np.log(squares / self.ranked) / (2 * self.slack**2) / squares)
            return frame.along((self.prior.axes @ gradient).T - precision @ contrasts) * kick

        def log_density(contrasts: np.ndarray, momentum: np.ndarray) -> np.ndarray:
            return self.precision.log_density(contrasts, self.residual) - np.vecdot(momentum, momentum, dtype=float) / 2

        contrasts: np.ndarray = self.contrasts.astype(self.prior.dtype)
        momentum: np.ndarray = rng.standard_normal(size=contrasts.shape, dtype=contrasts.dtype)
        before = log_density(self.contrasts, momentum)
        momentum += push(contrasts, self.worths) / 2
        for _ in range(steps):
            contrasts += frame.displacement(drift * momentum)
            worths = self._worths(contrasts)
            momentum += (last := push(contrasts, worths))
        reached = contrasts.astype(float)
        moved = self._offer(reached, worths, log_density(reached, momentum - last / 2) - before, rng)
        return float(moved.sum() / max(1, np.sum(moved | ~self.answers.over_a_cliff(worths))))

    def state(self) -> State:
        return {name: getattr(self, name) for name in SAVED} | {"structure": vars(self.structure)}

    def restore(self, state: State) -> None:
        vars(self).update({name: state[name] for name in SAVED})
        self._restructure(Structure(**state["structure"]))


def _possible(noise: np.ndarray) -> np.ndarray:
    return noise == noise.clip(*NOISE_RANGE)
