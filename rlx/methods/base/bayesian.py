"""What the methods with a posterior over linear rewards share."""

from pathlib import Path

import numpy as np

from rlx.inference.hmc import HmcSampler
from rlx.inference.model import Model
from rlx.inference.posterior import Posterior, find_map
from rlx.inference.problem import Problem
from rlx.inference.settings import Mcmc
from rlx.inference.walks import WalkSampler
from rlx.inference.worth_sampler import WorthSampler
from rlx.methods.base.method import Method
from rlx.methods.base.rewards import LinearReward
from rlx.methods.base.run import Run

type Sampler = HmcSampler | WalkSampler | WorthSampler


class Bayesian(Method):
    has_reward = has_posterior = True

    def check_evidence(self, run: Run, problem: Problem) -> None:
        """Refuse a problem whose posterior would be the prior."""

    def model(self, run: Run, problem: Problem, collapse: bool) -> Model:
        """With `collapse`, it may leave out the directions that can be drawn exactly."""
        raise NotImplementedError

    def sampler(self, run: Run, problem: Problem, settings: Mcmc, seed: int) -> Sampler:
        if settings.sampler == "hmc":
            return HmcSampler(self.model(run, problem, collapse=True), settings, seed, run.compute.threads)
        return WalkSampler(self.model(run, problem, collapse=False), settings, seed)

    def posterior(self, run: Run, problem: Problem, sampler: Sampler, converged: bool, climb: bool = True) -> Posterior:
        """Without `climb`, the mean stands in for the mode."""
        weights, worths = sampler.result() if isinstance(sampler, WorthSampler) else (sampler.weights(), None)
        mean = weights.mean(axis=(0, 1), dtype=np.float64)
        mode = find_map(sampler.model, sampler.draws) if climb and not isinstance(sampler, WorthSampler) else mean
        evidence = problem.evidence(worths.items.mean(axis=(0, 1)) if worths else problem.sums @ mean)
        per_state = getattr(self.settings, "per_state", False)
        return Posterior(weights, mean, mode, converged, evidence, per_state, str(run.cache.digest()), worths)

    def reward(self, run: Run, estimate: str = "mean", posterior: Path | None = None) -> LinearReward:
        run = run.sampled_for(posterior) if posterior else self.view(run)
        ranked = self.skill == "ranked"
        return LinearReward(run, run.cache.path, ranked=ranked, posterior_path=posterior, estimate=estimate)
