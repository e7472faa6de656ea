"""The manual's plot of mean against CVaR as `algo.mean_weight` varies, in a gridworld.

usage: python scripts/caution_example.py [ENV_SEED]
"""

import sys

import numpy as np
from harness import fresh_folder, print_table
from matplotlib.figure import Figure

import rlx
from rlx.envs.planning import Planner
from rlx.inference.risk import Risk, tail_shares
from rlx.methods.base.run import Run
from rlx.rl.policies import load_actor

MEAN_WEIGHTS, DELTA = (0, 0.5, 0.7, 0.8, 0.9, 1), 0.05


def main(world: str = "12") -> None:
    folder, grid = fresh_folder("caution"), {"env": "gridworld", "env.features": 8, "env.seed": int(world)}
    rlx.mcmc(algo="brex", run=folder / "reward", **grid, **{"env.demonstrations": 6})
    run, rows = Run(folder / "reward"), []
    mdp, risk = run.task.mdp, Risk.of(rlx.load_posterior(run.path), 1, DELTA)
    for weight in MEAN_WEIGHTS:
        policy = folder / f"policy_{weight}"
        rlx.train(algo="rl", reward=run.path, run=policy, **grid, **{"algo.mean_weight": weight})
        table = load_actor(Run(policy).policy_file(), run.task).table(np.arange(mdp.states))
        sums = mdp.start @ Planner(mdp).evaluate(table, mdp.features)
        leads = risk.leads(sums)
        rows.append((weight, tail_shares(leads, DELTA) @ leads, leads.mean(), sums @ mdp.true_weights))
    print_table(["algo.mean_weight", "CVaR", "mean", "true return"], np.round(rows, 2))
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes, (_, tails, means, _) = figure.subplots(), np.transpose(rows)
    axes.plot(tails, means, marker="o")
    for weight, tail, mean, true in rows:
        axes.annotate(f"λ = {weight:g}, true return {true:.1f}", (tail, mean), (7, 4), textcoords="offset points")
    axes.set(xlabel="CVaR of the lead over the best demonstration", ylabel="mean lead")
    axes.set_xlim(right=tails.max() + 0.6 * np.ptp(tails))
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(folder / "caution.png")
    print(f"Plot: {folder / 'caution.png'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
