"""Fitting a policy to demonstrated actions, by maximum likelihood."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlx.core.episodes import Episodes, spread_rows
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
FOLDS, MOST_NOISE = 5, -0.5
HOPELESS = 1.5
"""A held-out loss that has risen by this factor will not come back."""


class CloningLearner:
    """Its steps are gradient updates; it never touches the environment."""

    def __init__(
        self, actor: Actor, episodes: Episodes, rows: np.ndarray, settings: Cloning, seed: int, fit_noise: bool = True
    ) -> None:
        self.actor, self.episodes, self.rows, self.settings, self.seed = actor, episodes, rows, settings, seed
        trained = (each for name, each in actor.named_parameters() if fit_noise or name != "log_std")
        self.adam = Adam(trained, settings.lr, settings.weight_decay)
        self.step = 0

    def advance(self) -> Metrics:
        return self.fit(self.rows, UPDATES_PER_ROUND, self.settings.lr)

    def fit(self, rows: np.ndarray, updates: int, lr: float) -> Metrics:
        self.adam.param_groups[0]["lr"] = lr
        for batch in stream(self.seed, "round", self.step).choice(rows, (updates, self.settings.batch)):
            self.adam.minimize(loss := self.loss(batch))
        self.step += updates
        return {"bc/loss": loss.item()}

    def loss(self, rows: np.ndarray) -> Tensor:
        assert self.episodes.actions is not None
        obs, actions = self.episodes.observations[rows], self.episodes.actions[rows]
        return -self.actor.log_prob(*(to_tensor(each, device_of(self.actor)) for each in (obs, actions))).mean()

    def state(self) -> State:
        return {"step": self.step, "weights": self.actor.state_dict(), "adam": self.adam.state()}

    def restore(self, state: State) -> None:
        self.step = state["step"]
        load_weights(self.actor, state["weights"])
        self.adam.restore(state["adam"])


class WarmStart(CloningLearner):
    """Cloning for a policy that goes on to explore, and so keeps its noise."""

    def __init__(self, actor: Actor, episodes: Episodes, rows: np.ndarray, seed: int) -> None:
        settings = replace(QUICK_CLONING, batch=32, lr=3e-4) if actor.inputs.pixels else QUICK_CLONING
        super().__init__(actor, episodes, rows, settings, seed, fit_noise=False)

    def converge(self, updates: int, rows: np.ndarray | None = None) -> Iterator[int]:
        """At a learning rate that falls to nothing. It yields the updates so far."""
        for done in range(0, updates, UPDATES_PER_ROUND):
            count, lr = min(UPDATES_PER_ROUND, updates - done), 2 * self.settings.lr * (1 - done / updates)
            self.fit(self.rows if rows is None else rows, count, lr)
            yield done + count

    def clone(self, updates: int) -> None:
        for _ in self.converge(updates):
            pass

    def clone_while_it_helps(self, most: int) -> float:
        """Stop where held-out steps are predicted best, and return the share of the updates that took.

        A clone that has memorised a few episodes is sure of itself everywhere else, and never explores its way out.
        """
        folds = np.array_split(self.rows, FOLDS)
        held = folds.pop(0 if len(self.episodes) > 2 else FOLDS // 2)
        held = held[spread_rows(len(held), 8 * self.settings.batch)]
        best, needed, weights = np.inf, 0, self.actor.state_dict()
        for done in self.converge(most, np.concatenate(folds) if len(self.rows) >= FOLDS else None):
            if (loss := self._held_out_loss(held)) < best:
                best, needed, weights = loss, done, deepcopy(self.actor.state_dict())
            if loss > HOPELESS * best and done > max(4 * needed, most // 4):
                break
        self.actor.load_state_dict(weights)
        if not self.actor.choices:  # the noise grows to the size of the errors
            wanted = (1.5 * self._errors(held).sqrt()).log().clamp(max=MOST_NOISE)
            self.actor.log_std.detach().clamp_(min=wanted)
        self.fit(self.rows, needed // FOLDS + 1, self.settings.lr / 8)
        return needed / most

    @torch.no_grad()
    def _held_out_loss(self, rows: np.ndarray) -> float:
        return (self.loss(rows) if self.actor.choices else self._errors(rows).sum()).item()

    def _errors(self, rows: np.ndarray) -> Tensor:
        """Mean squares, of actions as they are clipped: to overshoot a bound that the demonstrator hit is no error."""
        actor, actions = self.actor, self.episodes.actions
        assert actions is not None
        errors = actor.act(self.episodes.observations[rows], np.random.default_rng(0), False) - actions[rows]
        return (to_tensor(errors, device_of(actor)) / actor.radius).square().mean(dim=0)
