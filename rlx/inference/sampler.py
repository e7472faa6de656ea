"""What the default samplers share: they keep draws until the diagnostics are met."""

from dataclasses import asdict, replace
from itertools import chain

import numpy as np

from rlx.core.protocols import Metrics, State
from rlx.inference.diagnostics import Diagnostics, diagnose, slowest_first
from rlx.inference.settings import Mcmc

CHAINS = 64
"""R-hat under 1.01 needs about 100 effective draws a chain, so more chains may overshoot an ESS of 10,000."""
ROUND = 8
MARGIN = 1.12


class Sampler:
    """A learner whose steps are rounds. `draws[chain, draw, coordinate]` is valid once `done`."""

    most_growth: float = 4
    """Of the draws, from one check to the next."""

    def __init__(self, settings: Mcmc, seed: int, threads: int, chains: int = CHAINS) -> None:
        self.settings, self.seed, self.threads, self.chain_count = settings, seed, threads, settings.chains or chains
        self.step, self.thinning, self.done = 0, 1, False
        self.next_check = int(1.35 * settings.ess / self.chain_count) + ROUND
        self.blocks: list[np.ndarray] = []
        self.passed: np.ndarray | None = None
        """The weights that met the diagnostics, so that the result need not expand the draws again."""
        self.diagnostics = Diagnostics(0.0, np.inf)

    def transition(self, rng: np.random.Generator) -> float:
        """Move every chain, and return the share of proposals that were accepted."""
        raise NotImplementedError

    def position(self, rng: np.random.Generator) -> np.ndarray:
        """[chain, coordinate]"""
        raise NotImplementedError

    def watched(self, draws: np.ndarray) -> np.ndarray:
        """The coordinates that are diagnosed besides the weights."""
        return draws

    def expand(self, draws: np.ndarray) -> np.ndarray:
        """Their weights."""
        raise NotImplementedError

    @property
    def draws(self) -> np.ndarray:
        if len(self.blocks) == 1:
            return self.blocks[0]
        return np.concatenate(self.blocks or [self.position(np.random.default_rng(0))[:, None]], axis=1)

    @property
    def progress(self) -> float:
        return min(self.diagnostics.ess_min / self.settings.ess, 1)

    def draw(self, rng: np.random.Generator) -> Metrics:
        kept, accepted = [], []
        for _ in range(max(1, ROUND // self.thinning)):
            accepted += [self.transition(rng) for _ in range(self.thinning)]
            kept.append(self.position(rng))
        self.blocks.append(np.stack(kept, axis=1))
        metrics = {"mcmc/acceptance": float(np.mean(accepted))}
        if sum(block.shape[1] for block in self.blocks) >= self.next_check:
            self._check()
            metrics |= {f"mcmc/{name}": value for name, value in asdict(self.diagnostics).items()}
        return metrics

    def _judge(self, draws: np.ndarray) -> Diagnostics:
        """A pass takes every quantity, but a failure only one, so those that are likely to fail come first."""
        settings, watched = self.settings, slowest_first(self.watched(draws))
        found = diagnose(next(watched), self.threads)
        if not found.meets(settings.ess, settings.rhat):
            return found
        weights = self.expand(draws)
        expanded = slowest_first(weights)
        for part in chain([next(expanded)], watched, expanded):
            found = found.worst(diagnose(part, self.threads))
            if not found.meets(settings.ess, settings.rhat):
                return found
        self.passed = weights
        return found

    def _check(self) -> None:
        """Stop, or plan how far to go before the next check, thinning so that memory stays bounded."""
        draws, settings = self.draws, self.settings
        found = self.diagnostics = self._judge(draws)
        self.done = self.passed is not None
        shortfall = max(settings.ess / max(found.ess_min, 1), (found.rhat_max - 1) / (settings.rhat - 1))
        self.next_check = int(draws.shape[1] * min(MARGIN * shortfall, self.most_growth))
        while not self.done and self.next_check > 4 * max(settings.ess / self.chain_count, 1 / (settings.rhat - 1)):
            draws, self.thinning, self.next_check = draws[:, 1::2], 2 * self.thinning, self.next_check // 2
        self.blocks = [draws]

    def diagnose(self) -> Diagnostics:
        return self.diagnostics if self.passed is not None else diagnose(self.weights(), self.threads)

    def weights(self) -> np.ndarray:
        return self.expand(self.draws) if self.passed is None else self.passed

    def state(self) -> State:
        plain = {name: getattr(self, name) for name in ("step", "thinning", "next_check", "done")}
        return plain | {"ess": self.diagnostics.ess_min} | ({"draws": self.draws} if self.blocks else {})

    def restore(self, state: State) -> None:
        for name in ("step", "thinning", "next_check", "done"):
            setattr(self, name, state[name])
        self.blocks = [state["draws"]] if "draws" in state else []
        self.diagnostics = replace(self.diagnostics, ess_min=state["ess"])
