"""The default sampler: tempered warm-up, then Hamiltonian Monte Carlo until the diagnostics are met."""

from dataclasses import asdict, replace

import numpy as np

from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.inference import warmup
from rlx.inference.diagnostics import Diagnostics, diagnose
from rlx.inference.hamiltonian import Kernel, mirror
from rlx.inference.model import Chains, Model
from rlx.inference.settings import Mcmc

CHAINS, CHEAP_CHAINS = 64, 128
"""R-hat under 1.01 needs about 100 effective draws a chain, so more chains may overshoot an ESS of 10,000."""
ROUND = 8
MARGIN = 1.12


def _decorrelating_lag(trial: np.ndarray) -> int:
    """How many transitions leave a draw[time, chain, coordinate] nearly independent, in place and in spread.

    Keeping only such draws makes the diagnostics, which cost more than small problems' sampling, several times cheaper.
    """
    centred = trial - trial.mean(axis=(0, 1))
    series = np.concatenate([centred, np.abs(centred) - np.abs(centred).mean(axis=(0, 1))], axis=2)
    # The spread need only satisfy R-hat, which asks for less than the ESS does.
    allowed = series.var(axis=(0, 1)) * np.repeat([0.15, 0.4], trial.shape[2])
    for lag in range(1, ROUND):
        if ((series[lag:] * series[:-lag]).mean(axis=(0, 1)) < allowed).all():
            return lag
    return ROUND


class HmcSampler:
    """A learner whose steps are rounds. `draws[chain, draw, coordinate]` is valid once `converged`."""

    def __init__(self, model: Model, settings: Mcmc, seed: int, threads: int = 1) -> None:
        self.model, self.settings, self.seed, self.threads = model, settings, seed, threads
        self.step = 0
        self.chain_count = settings.chains or (CHEAP_CHAINS if model.cheap else CHAINS)
        size = model.prior.size
        population = max(warmup.population_size(size), self.chain_count)
        self.chains = Chains.at(model, model.sample_prior(stream(seed, "prior"), population))
        self.kernel = Kernel(np.eye(size), step_size=size**-0.25, steps=2, temperature=0.0)
        self.anchors: np.ndarray | None = None
        """The population at the end of warm-up, which the model stays adapted to from then on."""
        self.normal: np.ndarray | None = None
        self.blocks: list[np.ndarray] = []
        self.passed: np.ndarray | None = None
        """The weights that met the diagnostics, so that the result need not expand the draws again."""
        self.thinning, self.next_check, self.done = 1, int(1.35 * settings.ess / self.chain_count) + ROUND, False
        self.diagnostics = Diagnostics(0.0, np.inf)

    @property
    def draws(self) -> np.ndarray:
        return np.concatenate(self.blocks, axis=1) if self.blocks else self.chains.z[: self.chain_count, None]

    @property
    def progress(self) -> float:
        return 0.1 * self.kernel.temperature + 0.9 * min(self.diagnostics.ess_min / self.settings.ess, 1)

    def advance(self) -> Metrics:
        rng = stream(self.seed, "hmc", self.step)
        self.step += 1
        with np.errstate(all="ignore"):  # a trajectory that diverges is simply rejected
            if self.kernel.temperature < 1:
                self.chains, self.kernel = warmup.temper(self.model, self.chains, self.kernel, rng)
                return {"mcmc/temperature": self.kernel.temperature, "mcmc/step_size": self.kernel.step_size}
            if self.anchors is None:
                return self._finish_warm_up(rng)
            return self._draw(rng)

    def _finish_warm_up(self, rng: np.random.Generator) -> Metrics:
        model = self.model
        chains, kernel = warmup.scatter(model, self.chains, warmup.fit_kernel(model, self.chains, self.kernel), rng)
        self.anchors = chains.z
        self.kernel = warmup.tune(model, chains, warmup.fit_kernel(model, chains, kernel), rng)
        normal = warmup.widest_direction(model, chains.z)
        self.normal = normal if warmup.separation(chains.z, normal) > warmup.SOME_GAP else None
        self.chains = chains[np.arange(self.chain_count)]
        trial = []
        for _ in range(2 * ROUND):
            self._transition(rng)
            trial.append(self.chains.z)
        self.thinning = _decorrelating_lag(np.stack(trial))
        return {"mcmc/step_size": self.kernel.step_size, "mcmc/leapfrog_steps": self.kernel.steps}

    def _transition(self, rng: np.random.Generator) -> float:
        self.chains, accepted = self.kernel.move(self.model, self.chains, rng)
        if self.normal is not None:
            self.chains = mirror(self.model, self.chains, self.normal, 1.0, rng)
        return accepted

    def _draw(self, rng: np.random.Generator) -> Metrics:
        kept, accepted = [], []
        for _ in range(max(1, ROUND // self.thinning)):
            accepted += [self._transition(rng) for _ in range(self.thinning)]
            kept.append(self.chains.z)
        self.blocks.append(np.stack(kept, axis=1))
        metrics = {"mcmc/acceptance": float(np.mean(accepted))}
        if sum(block.shape[1] for block in self.blocks) >= self.next_check:
            self._check()
            metrics |= {f"mcmc/{name}": value for name, value in asdict(self.diagnostics).items()}
        return metrics

    def _check(self) -> None:
        """Stop, or plan how far to go before the next check, thinning so that memory stays bounded."""
        draws, settings = self.draws, self.settings
        self.diagnostics = found = diagnose(draws, self.threads)
        if found.meets(settings.ess, settings.rhat):
            weights = self.weights()
            self.diagnostics = found = found.worst(diagnose(weights, self.threads))
            self.done = found.meets(settings.ess, settings.rhat)
            self.passed = weights if self.done else None
        shortfall = max(settings.ess / max(found.ess_min, 1), (found.rhat_max - 1) / (settings.rhat - 1))
        self.next_check = int(draws.shape[1] * min(MARGIN * shortfall, 4))
        while not self.done and self.next_check > 4 * max(settings.ess / self.chain_count, 1 / (settings.rhat - 1)):
            draws, self.thinning, self.next_check = draws[:, 1::2], 2 * self.thinning, self.next_check // 2
        self.blocks = [draws]

    def diagnose(self) -> Diagnostics:
        return self.diagnostics if self.passed is not None else diagnose(self.weights(), self.threads)

    def weights(self) -> np.ndarray:
        if self.passed is not None:
            return self.passed
        return self.model.weights(self.draws, stream(self.seed, "unseen directions")).astype(np.float32)

    def state(self) -> State:
        plain = {name: getattr(self, name) for name in ("step", "anchors", "normal", "thinning", "next_check", "done")}
        blocks = {"draws": self.draws} if self.blocks else {}
        return {
            **plain,
            **blocks,
            "chains": vars(self.chains),
            "kernel": vars(self.kernel),
            "ess": self.diagnostics.ess_min,
        }

    def restore(self, state: State) -> None:
        for name in ("step", "anchors", "normal", "thinning", "next_check", "done"):
            setattr(self, name, state[name])
        self.chains, self.kernel = Chains(**state["chains"]), Kernel(**state["kernel"])
        self.blocks = [state["draws"]] if "draws" in state else []
        self.diagnostics = replace(self.diagnostics, ess_min=state["ess"])
        if self.anchors is not None:
            self.model.adapt(self.anchors)
