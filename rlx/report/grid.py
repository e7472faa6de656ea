"""A gridworld's true reward, posterior and policy, side by side."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlx.envs.worlds import MOVES
from rlx.store.files import atomic_write


def draw(path: Path, measurer: Any) -> None:
    """Only a reward with a posterior is drawn. The policy is optimal for its mean."""
    mdp, posterior = measurer.task.mdp, measurer.reward.posterior
    if posterior is None:
        return
    draws = posterior.weights.reshape(-1, len(posterior.mean))
    spread = np.std(measurer.state_rewards(draws[:: max(1, len(draws) // 1000)]), axis=0)
    mean, policy = measurer.state_rewards(posterior.mean), measurer.planned("mean")
    size, cells = mdp.grid_size, mdp.grid_size**2
    panels = {
        "True reward": mdp.features @ mdp.true_weights,
        "Posterior mean": mean,
        "Posterior SD": spread,
        "Policy for the mean": mean,
    }
    figure = Figure(figsize=(14, 3.4), layout="constrained", dpi=100 if size <= 16 else 200)
    for axes, (title, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        top = np.abs(values).max()
        colours = {"cmap": "Greys", "vmin": 0} if values is spread else {"cmap": "RdBu", "vmin": -top, "vmax": top}
        image = axes.imshow(values[:cells].reshape(size, size), alpha=0.4 if "Policy" in title else 1, **colours)
        axes.set(title=title, xticks=[], yticks=[])
        if "Policy" not in title:
            figure.colorbar(image, shrink=0.85)
    terminal = (
        np.zeros(cells, bool) if mdp.sink is None else mdp.transitions[:: mdp.actions][:cells, mdp.sink].toarray() > 0
    )
    states, actions = np.nonzero((policy[:cells] > 0) & ~terminal[:, None])
    rows, columns = np.divmod(states, size)
    down, right = 0.42 * MOVES[actions].T
    axes.quiver(columns, rows, right, down, angles="xy", scale_units="xy", scale=1, width=0.06 / size)
    axes.scatter(*np.divmod(np.flatnonzero(terminal), size)[::-1], marker="s", color="black", s=1500 / cells)
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
