"""Fitting a policy to demonstrated actions, by maximum likelihood."""

from dataclasses import replace

import numpy as np

from rlx.core.episodes import Episodes
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.nets.actor import Actor
from rlx.nets.adam import Adam
from rlx.nets.networks import device_of, load_weights, to_tensor
from rlx.rl.settings import Cloning

UPDATES_PER_ROUND = 25
QUICK_CLONING = Cloning(
    name="clone", hidden=[64, 64], activation="SiLU", log_std=-1, batch=256, lr=2e-3, weight_decay=0.01
)
"""For a clone that is only a starting point."""


class CloningLearner:
    """Its steps are gradient updates; it never touches the environment."""

    def __init__(
        self, actor: Actor, episodes: Episodes, rows: np.ndarray, settings: Cloning, seed: int, fit_noise: bool = True
    ) -> None:
        self.actor, self.episodes, self.rows, self.settings, self.seed = actor, episodes, rows, settings, seed
        trained = (each for name, each in actor.named_parameters() if fit_noise or name != "log_std")
        self.adam = Adam(trained, settings.lr, settings.weight_decay)
        self.step = 0

    def advance(self, updates: int = UPDATES_PER_ROUND, lr: float | None = None) -> Metrics:
        assert self.episodes.actions is not None
        rng, device = stream(self.seed, "round", self.step), device_of(self.actor)
        self.adam.param_groups[0]["lr"] = self.settings.lr if lr is None else lr
        for rows in rng.choice(self.rows, (updates, self.settings.batch)):
            obs = to_tensor(self.episodes.observations[rows], device)
            loss = -self.actor.log_prob(obs, to_tensor(self.episodes.actions[rows], device)).mean()
            self.adam.minimize(loss)
        self.step += updates
        return {"bc/loss": loss.item()}

    def converge(self, updates: int) -> None:
        """So many updates in one go, at a learning rate that falls to nothing."""
        for done in range(0, updates, UPDATES_PER_ROUND):
            self.advance(min(UPDATES_PER_ROUND, updates - done), 2 * self.settings.lr * (1 - done / updates))

    def state(self) -> State:
        return {"step": self.step, "weights": self.actor.state_dict(), "adam": self.adam.state()}

    def restore(self, state: State) -> None:
        self.step = state["step"]
        load_weights(self.actor, state["weights"])
        self.adam.restore(state["adam"])


def cloner(actor: Actor, episodes: Episodes, rows: np.ndarray, seed: int) -> CloningLearner:
    """For a policy that goes on to explore, and so keeps its noise."""
    settings = replace(QUICK_CLONING, batch=32, lr=3e-4) if actor.inputs.pixels else QUICK_CLONING
    return CloningLearner(actor, episodes, rows, settings, seed, fit_noise=False)
