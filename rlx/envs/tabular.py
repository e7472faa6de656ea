"""A tabular MDP as an ordinary environment."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from gymnasium import spaces
from scipy.special import softmax

from rlx.core.errors import InputError
from rlx.core.protocols import Policy
from rlx.envs.mdp import TabularMdp
from rlx.envs.planning import Planner, TablePolicy, greedy
from rlx.envs.settings import TabularEnv
from rlx.envs.task import Outcome, Task


class TabularEngine:
    def __init__(self, mdp: TabularMdp, count: int) -> None:
        self.mdp = mdp
        self.rewards = np.zeros(mdp.states) if mdp.true_weights is None else mdp.features @ mdp.true_weights
        self.states = np.zeros(count, np.int64)
        self.rngs: dict[int, np.random.Generator] = {}

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self.states = self.states.copy()
        for slot, seed in zip(slots.tolist(), seeds, strict=True):
            self.rngs[slot] = np.random.default_rng(seed)
            self.states[slot] = self.rngs[slot].choice(self.mdp.states, p=self.mdp.start)
        return self.states[slots]

    def step(self, actions: np.ndarray) -> Outcome:
        reward = self.rewards[self.states]
        self.states = self.mdp.next_states(self.states, actions, np.array([rng.random() for rng in self.rngs.values()]))
        return Outcome(self.states, reward, self.states == self.mdp.sink, np.zeros(len(actions), bool))

    def close(self) -> None:
        """There is nothing to release."""


def paint_grid(mdp: TabularMdp, states: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Cells are coloured by their strongest feature, and the agent is black."""
    from matplotlib import colormaps

    assert mdp.grid_size is not None
    size, zoom = mdp.grid_size, max(1, 400 // mdp.grid_size)
    kinds = mdp.features[: size**2].argmax(axis=1).reshape(size, size)
    grid = colormaps["Set3"](kinds % 12, bytes=True)[..., :3].repeat(zoom, axis=0).repeat(zoom, axis=1)
    for row in rows:
        image, (top, left) = grid.copy(), zoom * np.array(divmod(states[row], size)) + zoom // 4
        image[top : top + (zoom + 1) // 2, left : left + (zoom + 1) // 2] = 0
        yield image


@dataclass(frozen=True, kw_only=True)
class TabularTask(Task):
    mdp: TabularMdp
    settings: TabularEnv

    def demonstrator(self, ranked: bool) -> tuple[Policy, int]:
        """One who knows the true reward: by default optimal, or random where the episodes get ranked."""
        mdp, settings = self.mdp, self.settings
        if mdp.true_weights is None:
            raise InputError("this MDP has no true_weights to demonstrate. Give demos=FILE, with columns state,action.")
        q = Planner(mdp).optimal_q((mdp.features @ mdp.true_weights)[:, None])[..., 0]
        tables = {
            "optimal": greedy(q),
            "boltzmann": softmax(settings.demonstrator_beta * q, 1),
            "random": greedy(0 * q),
        }
        tables["auto"] = tables["random" if ranked else "optimal"]
        return TablePolicy(tables[settings.demonstrator]), settings.demonstrations


def tabular_task(settings: TabularEnv, mdp: TabularMdp) -> Task:
    def true_reward(obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        return mdp.features[obs] @ mdp.true_weights

    return TabularTask(
        name=settings.kind,
        observation_space=spaces.Discrete(mdp.states),
        action_space=spaces.Discrete(mdp.actions),
        horizon=settings.horizon,
        make_engine=partial(TabularEngine, mdp),
        terminates=mdp.sink is not None,
        mdp=mdp,
        settings=settings,
        paint=partial(paint_grid, mdp) if mdp.grid_size else None,
        reward_plot="grid" if mdp.grid_size else None,
        true_reward=None if mdp.true_weights is None else true_reward,
    )
