"""The point maze's learned reward as a map, beside the true one."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlx.core.episodes import Transitions
from rlx.envs.transfer import ARENA, GOAL, START, maze_walls
from rlx.store.files import atomic_write

CELLS = 100


def draw(path: Path, measurer: Any) -> None:
    """Each reward is that of standing still."""
    task, maze = measurer.task, measurer.task.name
    x, y = np.meshgrid(*[np.linspace(*ARENA, CELLS)] * 2)
    obs = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]).astype(np.float32)
    standing = Transitions(obs, np.zeros((len(obs), 2), np.float32), obs, np.zeros(len(obs), bool))
    learned, true = measurer.reward.function(task)(standing), task.true_reward(obs, standing.actions, obs)
    rewards = {"Learned reward": learned, "True reward": true}
    figure = Figure(figsize=(4.4 * len(rewards), 3.8), layout="constrained")
    for axes, (title, reward) in zip(figure.subplots(1, len(rewards)), rewards.items(), strict=True):
        values = reward.reshape(x.shape)
        figure.colorbar(axes.contourf(x, y, values, 24), shrink=0.85)
        for wall in maze_walls(maze):
            axes.plot(wall[::2], wall[1::2], color="black", linewidth=5, solid_capstyle="round")
        for name, place in (("start", START), ("goal", GOAL)):
            axes.plot(*place, "o", color="white", markeredgecolor="black")
            axes.annotate(name, place, (7, -3), textcoords="offset points")
        axes.set(title=title, aspect="equal")
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
