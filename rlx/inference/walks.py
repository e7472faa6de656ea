"""The papers' own samplers: a random walk on the sphere, and PolicyWalk. They run a fixed length."""

import numpy as np

from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.inference.diagnostics import Diagnostics, diagnose
from rlx.inference.model import Chains, Model
from rlx.inference.priors import Sphere
from rlx.inference.settings import Mcmc

CHAINS = 4
ROUND = 500
STEPS = {"walk": 0.005, "policy_walk": 0.1}


def gaussian_proposal(model: Model, z: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
    """Perturb every coordinate, and return to the sphere if there is one."""
    return model.prior.project(rng.normal(z, scale))


def grid_proposal(model: Model, z: np.ndarray, spacing: float, rng: np.random.Generator) -> np.ndarray:
    """Move one coordinate to a neighbouring point of the grid."""
    count, size = z.shape
    spacing *= 5 if isinstance(model.prior, Sphere) else 1  # a sphere's free coordinates lie about this far out
    moved = z.copy()
    moved[np.arange(count), rng.integers(size, size=count)] += spacing * rng.choice([-1, 1], count)
    return moved


class WalkSampler:
    def __init__(self, model: Model, settings: Mcmc, seed: int) -> None:
        self.model, self.settings, self.seed = model, settings, seed
        self.step = 0
        self.propose = gaussian_proposal if settings.sampler == "walk" else grid_proposal
        self.scale = settings.walk_step or STEPS[settings.sampler]
        z = model.sample_prior(stream(seed, "prior"), settings.chains or CHAINS)
        self.chains = Chains.at(model, model.prior.project(z) if settings.sampler == "walk" else z)
        self.kept: list[np.ndarray] = []

    @property
    def draws(self) -> np.ndarray:
        return np.stack(self.kept or [self.chains.z], axis=1)

    @property
    def progress(self) -> float:
        return self.step / self.settings.walk_length

    @property
    def done(self) -> bool:
        return self.step >= self.settings.walk_length

    def advance(self) -> Metrics:
        settings, rng, moved = self.settings, stream(self.seed, "walk", self.step), []
        # Planning then starts from the policies of recent draws, and goes on only where an action beats them.
        self.model.adapt(np.vstack([self.chains.z, *self.kept[:-64:-1]]))
        for _ in range(min(ROUND, settings.walk_length - self.step)):
            before = self.chains
            proposal = Chains.at(self.model, self.propose(self.model, before.z, self.scale, rng))
            self.chains = before.accept(proposal, before.log_ratio(proposal), rng)
            moved.append(self.chains.z == proposal.z)
            self.step += 1
            if self.step > settings.walk_burn_in and self.step % settings.walk_thin == 0:
                self.kept.append(self.chains.z)
        return {"mcmc/acceptance": float(np.all(moved, axis=2).mean())}

    def diagnose(self) -> Diagnostics:
        return diagnose(self.weights())

    def weights(self) -> np.ndarray:
        return self.model.weights(self.draws, stream(self.seed, "unseen directions")).astype(np.float32)

    def state(self) -> State:
        return {"step": self.step, "chains": vars(self.chains), "kept": np.array(self.kept)}

    def restore(self, state: State) -> None:
        self.step, self.chains, self.kept = state["step"], Chains(**state["chains"]), list(state["kept"])
