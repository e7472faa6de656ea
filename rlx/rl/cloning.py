"""Fitting a policy to demonstrated actions, by maximum likelihood."""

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

    def __init__(self, actor: Actor, episodes: Episodes, rows: np.ndarray, settings: Cloning, seed: int) -> None:
        self.actor, self.episodes, self.rows, self.settings, self.seed = actor, episodes, rows, settings, seed
        self.adam = Adam(actor.parameters(), settings.lr, settings.weight_decay)
        self.step = 0

    def advance(self) -> Metrics:
        assert self.episodes.actions is not None
        rng, device = stream(self.seed, "round", self.step), device_of(self.actor)
        for _ in range(UPDATES_PER_ROUND):
            rows = rng.choice(self.rows, self.settings.batch)
            obs = to_tensor(self.episodes.observations[rows], device)
            loss = -self.actor.log_prob(obs, to_tensor(self.episodes.actions[rows], device)).mean()
            self.adam.minimize(loss)
        self.step += UPDATES_PER_ROUND
        return {"bc/loss": loss.item()}

    def state(self) -> State:
        return {"step": self.step, "weights": self.actor.state_dict(), "adam": self.adam.state()}

    def restore(self, state: State) -> None:
        self.step = state["step"]
        load_weights(self.actor, state["weights"])
        self.adam.restore(state["adam"])


def warm_start(actor: Actor, episodes: Episodes, updates: int, seed: int) -> None:
    """Clone the actions, and keep the noise that the actor is to explore with."""
    noise = None if actor.choices else actor.log_std.detach().clone()
    learner = CloningLearner(actor, episodes, episodes.rows(), QUICK_CLONING, seed)
    while learner.step < updates:
        learner.advance()
    if noise is not None:
        actor.log_std.detach().copy_(noise)
