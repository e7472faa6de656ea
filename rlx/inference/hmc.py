"""The sampler of the papers' models: tempered warm-up, then Hamiltonian Monte Carlo until the diagnostics are met."""

import numpy as np

from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.inference import warmup
from rlx.inference.hamiltonian import Kernel, mirror
from rlx.inference.model import Chains, Model
from rlx.inference.sampler import CHAINS, ROUND, Sampler
from rlx.inference.settings import Mcmc

CHEAP_CHAINS = 128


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


class HmcSampler(Sampler):
    def __init__(self, model: Model, settings: Mcmc, seed: int, threads: int = 1) -> None:
        super().__init__(settings, seed, threads, CHEAP_CHAINS if model.cheap else CHAINS)
        self.model = model
        size = model.prior.size
        population = max(warmup.population_size(size), self.chain_count)
        self.chains = Chains.at(model, model.sample_prior(stream(seed, "prior"), population))
        self.kernel = Kernel(np.eye(size), step_size=size**-0.25, steps=2, temperature=0.0)
        self.anchors: np.ndarray | None = None
        """The population at the end of warm-up, which the model stays adapted to from then on."""
        self.normal: np.ndarray | None = None

    def position(self, rng: np.random.Generator) -> np.ndarray:
        return self.chains.z[: self.chain_count]

    def expand(self, draws: np.ndarray) -> np.ndarray:
        return self.model.weights(draws, stream(self.seed, "unseen directions")).astype(np.float32)

    @property
    def progress(self) -> float:
        return 0.1 * self.kernel.temperature + 0.9 * super().progress

    def advance(self) -> Metrics:
        rng = stream(self.seed, "hmc", self.step)
        self.step += 1
        with np.errstate(all="ignore"):  # a trajectory that diverges is simply rejected
            if self.kernel.temperature < 1:
                self.chains, self.kernel = warmup.temper(self.model, self.chains, self.kernel, rng)
                return {"mcmc/temperature": self.kernel.temperature, "mcmc/step_size": self.kernel.step_size}
            if self.anchors is None:
                return self._finish_warm_up(rng)
            return self.draw(rng)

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
            self.transition(rng)
            trial.append(self.chains.z)
        self.thinning = _decorrelating_lag(np.stack(trial))
        return {"mcmc/step_size": self.kernel.step_size, "mcmc/leapfrog_steps": self.kernel.steps}

    def transition(self, rng: np.random.Generator) -> float:
        self.chains, accepted = self.kernel.move(self.model, self.chains, rng)
        if self.normal is not None:
            self.chains = mirror(self.model, self.chains, self.normal, 1.0, rng)
        return accepted

    def state(self) -> State:
        plain = {"anchors": self.anchors, "normal": self.normal}
        return super().state() | plain | {"chains": vars(self.chains), "kernel": vars(self.kernel)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.anchors, self.normal = state["anchors"], state["normal"]
        self.chains, self.kernel = Chains(**state["chains"]), Kernel(**state["kernel"])
        if self.anchors is not None:
            self.model.adapt(self.anchors)
