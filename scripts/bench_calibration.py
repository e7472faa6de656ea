"""Whether Bayesian REX's probabilities are true, on twelve tasks that rlx has no tuned settings for.

For each, 24 mediocre episodes are ranked, and 80 new ones, from poor to expert, are compared with each of them.
A claim is a pair with a probability over 0.95 or under 0.05. The lander needs RLX_TEST_DATA and gymnasium[box2d].

usage: bench_calibration.py [claims] [timing] [lander] [--tasks NAME ...] [--seeds N ...]
"""

import argparse
import os
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from demonstrators import TASKS, returns_of, save
from harness import OUTPUTS, fresh_folder, print_table, report_target, run_parts, run_rlx, side_by_side, test_data
from matplotlib.figure import Figure

NEW_EPISODES, POLICY_EPISODES, COMPARISONS, REVERSED = 80, 20, 100, 0.1
CONDITIONS = {"ranking": "a whole ranking", "noisy": "100 noisy comparisons", "paper": "algo.beta=1"}
BINS = np.array([0, 0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.99, 1.001])
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*")
parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
parser.add_argument("--seeds", nargs="+", type=int, default=[0])
parser.add_argument("--conditions", nargs="+", default=list(CONDITIONS), choices=list(CONDITIONS))


def write_comparisons(path: Path, returns: np.ndarray, seed: int) -> Path:
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(np.argwhere(returns[:, None] > returns))[:COMPARISONS]
    wrong = slice(round(REVERSED * len(pairs)))
    pairs[wrong] = pairs[wrong, ::-1].copy()
    np.savetxt(path, rng.permutation(pairs), "%d", ",", header="better,worse", comments="")
    return path


def trial(home: Path, case: tuple[str, str, int]) -> dict[str, Any]:
    """Each pair's probability and truth, and the verdicts on three policies."""
    condition, name, seed = case
    task, folder = TASKS[name], home / f"{condition}-{name}-{seed}"
    folder.mkdir()
    ranked, new = task.ranked(seed), task.record(np.linspace(0, 1, NEW_EPISODES).tolist(), seed + 1000)
    keys = [f"demos={save(folder / 'ranked.npz', ranked, rewards=condition != 'noisy')}", f"seed={seed}"]
    if condition == "noisy":
        keys.append(f"preferences={write_comparisons(folder / 'answers.csv', returns_of(ranked), seed)}")
    run = (f"run={folder / 'run'}", "threads=1", *["algo.beta=1"] * (condition == "paper"))
    trained = run_rlx("train", "algo=brex", "env=gym", f"env.id={task.env_id}", *keys, *run)
    sampled = run_rlx("mcmc", *run)
    sets = [[each] for each in new]
    sets += [task.record([skill] * POLICY_EPISODES, seed + 2000) for skill in (1, task.mediocre[0], None)]
    files = [str(save(folder / f"{index}.npz", each, rewards=False)) for index, each in enumerate(sets)]
    *rows, expert, novice, staller = run_rlx("evaluate", *run, f"policies=[{','.join(files)}]")["policies"]
    gaps = returns_of(new)[:, None] - returns_of(ranked)
    chances = np.array([row["prob_beats_demos"] or [0.5] * len(ranked) for row in rows])
    longer = np.subtract.outer(*([len(each["rewards"]) for each in group] for group in (new, ranked)))
    by_length = np.mean(np.sign(longer * gaps)[gaps != 0] + 1) / 2
    caught = staller["suspect"] or (sampled["converged"] and staller["lower_bound"] < expert["lower_bound"])
    return {
        **{"chances": chances[gaps != 0], "truths": gaps[gaps != 0] > 0, "length": max(by_length, 1 - by_length)},
        **{"policies": caught and expert["mean"] > novice["mean"], "heldout": trained["heldout_accuracy"]},
        "seconds": trained["wall_seconds"] + sampled["wall_seconds"],
    }


def truth_and_share(trials: list[dict[str, Any]]) -> tuple[float, float]:
    chances, truths = (np.concatenate([each[key] for each in trials]) for key in ("chances", "truths"))
    claimed = np.abs(chances - 0.5) > 0.45
    return np.mean(((chances > 0.5) == truths)[claimed]) if claimed.any() else 1.0, claimed.mean()


def plot_reliability(path: Path, groups: dict[str, list[dict[str, Any]]]) -> None:
    figure = Figure(figsize=(5.4, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for title, trials in groups.items():
        chances, truths = (np.concatenate([each[key] for each in trials]) for key in ("chances", "truths"))
        bins = np.digitize(chances, BINS)
        points = [(chances[bins == each].mean(), truths[bins == each].mean()) for each in np.unique(bins)]
        axes.plot(*np.transpose(points), marker="o", label=title)
    axes.set(xlabel="stated chance that the new episode is better", ylabel="share of those pairs in which it is")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path)
    print(f"Plot: {path}")


def claims() -> list[bool]:
    cases = list(product(arguments.conditions, arguments.tasks, arguments.seeds))
    done = dict(zip(cases, side_by_side(partial(trial, fresh_folder("calibration")), cases), strict=True))

    def of(condition: str, *names: str) -> list[dict[str, Any]]:
        return [done[condition, name, seed] for name in names for seed in arguments.seeds]

    rows = []
    for name in arguments.tasks:
        cells = ["{:.3f} ({:.2f})".format(*truth_and_share(of(each, name))) for each in arguments.conditions]
        first = of(arguments.conditions[0], name)
        means = [f"{np.mean([each[key] for each in first]):.2f}" for key in ("heldout", "length", "policies")]
        rows.append([name + " (set aside)" * TASKS[name].set_aside, *cells, *means, f"{first[0]['seconds']:.0f}"])
    titles = [CONDITIONS[each] for each in arguments.conditions]
    print_table(["task", *titles, "held out", "length alone", "policies in order", "seconds"], rows)
    judged = [name for name in arguments.tasks if TASKS[name].set_aside] or arguments.tasks
    plot_reliability(
        OUTPUTS / "calibration.png", {CONDITIONS[each]: of(each, *judged) for each in arguments.conditions}
    )
    met = []
    for condition in sorted({"ranking", "noisy"} & {*arguments.conditions}):
        truths, shares = np.transpose([truth_and_share(of(condition, name)) for name in judged])
        title, right = CONDITIONS[condition], np.mean([each["policies"] for each in of(condition, *judged)])
        met += [
            report_target(f"{title}: true claims", truths.mean(), 0.95),
            report_target(f"{title}: true claims on the worst task", truths.min(), 0.9),
            report_target(f"{title}: pairs with a claim", shares.mean(), 0.5 if condition == "ranking" else 0.25),
            report_target(f"{title}: staller, expert and novice in order", right, 1),
        ]
    return met


def timing() -> list[bool]:
    folder, seconds = fresh_folder("calibration_timing"), {}
    for name in (name for name in arguments.tasks if TASKS[name].set_aside):
        task, run = TASKS[name], f"run={folder / name}"
        demos = save(folder / f"{name}.npz", task.ranked(0))
        trained = run_rlx("train", "algo=brex", "env=gym", f"env.id={task.env_id}", f"demos={demos}", run)
        seconds[name] = trained["wall_seconds"], run_rlx("mcmc", run)["wall_seconds"]
    print_table(["task", "train", "mcmc"], [[name, *(f"{s:.1f}" for s in each)] for name, each in seconds.items()])
    return [report_target("seconds for train and mcmc", max(map(sum, seconds.values())), 30, at_most=True)]


def lander() -> list[bool]:
    data, folder, met = test_data("own/lander"), fresh_folder("lander"), []
    names = ("good", "shaky", "bad", "hover")
    policies = f"policies=[{','.join(os.path.relpath(data / f'cand_{name}.npz') for name in names)}]"
    for answers in ("prefs_all", "prefs_30"):
        run, given = f"run={folder / answers}", (f"demos={data / 'flights'}", f"preferences={data / answers}.csv")
        run_rlx("train", "algo=brex", "env=gym", "env.id=LunarLander-v3", *given, run)
        run_rlx("mcmc", run)
        rows = run_rlx("evaluate", run, policies)["policies"]
        keys = ("mean", "lower_bound", "prob_beats_best_demo")
        cells = [
            [name, *(f"{row[key]:.2f}" for key in keys), row["suspect"]] for name, row in zip(names, rows, strict=True)
        ]
        print_table([answers, *keys, "suspect"], cells)
        good, shaky, bad, hover = (row["lower_bound"] for row in rows)
        met.append(report_target("least gap between bounds", min(good - shaky, shaky - bad, good - hover), 0))
        met.append(report_target("P(hovering beats the best)", rows[-1]["prob_beats_best_demo"], 0.95, at_most=True))
    return met


if __name__ == "__main__":
    arguments = parser.parse_args()
    run_parts([claims, timing, lander], arguments.parts)
