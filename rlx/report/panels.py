"""Which figures a report has. Each is drawn only when it is asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rlx.core.errors import InputError, reading
from rlx.inference.posterior import Posterior
from rlx.report import plots, summaries, tables
from rlx.report.comparison import Run, Setting
from rlx.report.naming import CLONING, DEMONSTRATOR
from rlx.report.returns import return_draws
from rlx.report.scores import by_task
from rlx.store.feature_cache import FeatureCache
from rlx.store.files import read_json
from rlx.store.runs import POSTERIOR, superseded
from rlx.store.tensors import load_state

CURVES_PER_PLOT = len(plots.COLOURS)
CURVES = {"eval_return": "return_iqm", "imitation_gap": "imitation_gap_iqm"}
MEASURES = {"score_iqm": "score", "return_iqm": "return", "imitation_gap_iqm": "gap", "heldout_accuracy": "ranking"}
AXES = {"score": "normalised score", "return": "true return", "gap": "imitation gap"}
FAMILIES = {
    "discriminator/": ("Discriminator", "Accuracies stuck near 1 mean that the policy is not catching up."),
    "pretrain/": ("Pre-training", ""),
    "eval_learned": ("Learned return", "If this rises while the true return falls, the policy exploits the reward."),
}


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[], Figure]
    name: str = ""
    """For its own file. Without one, it is only on the page."""
    note: str = ""
    photographic: bool = False


def comparisons(settings: Sequence[Setting], compared: dict[str, Any], notes: list[str]) -> dict[str, list[Panel]]:
    """Across tasks, and then on each."""
    sections: dict[str, list[Panel]] = {"Across tasks": []}
    readable = [each for each in settings if _readable(each, notes)]
    plotted = sorted({each.method for each in readable if not each.control and any(map(partial(_has, each), CURVES))})
    for task in by_task(settings):
        rows = [row for row in (*compared["settings"], *compared["demonstrators"]) if row["task"] == task]
        sections[task] = list(_curves([each for each in readable if each.task == task], rows, plotted))
    for table in tables.results(compared):
        measure = MEASURES[table.key]
        for task, rows in table.groups.items():
            draw = (
                partial(plots.estimates, task, rows, table.key, AXES[measure])
                if measure in AXES
                else partial(plots.accuracies, task, rows)
            )
            pooled = "tasks" in rows[0]
            panel = Panel(table.title, draw, measure if pooled else f"{task}-{measure}")
            sections["Across tasks" if pooled else task].append(panel)
    return sections


def _readable(setting: Setting, notes: list[str]) -> bool:
    try:
        return all([run.rows for run in setting.runs])  # noqa: C419 (every run must be read)
    except InputError as error:
        notes.append(f"No curves for {setting.name}: {error}")
        return False


def _has(setting: Setting, metric: str) -> bool:
    return all(run.series(metric).size for run in setting.runs)


def _curves(settings: Sequence[Setting], rows: Sequence[dict[str, Any]], plotted: list[str]) -> Iterator[Panel]:
    """`plotted` are the methods of all tasks. If they are few enough, each looks the same on every task."""
    for metric, key in CURVES.items():
        curves = [each for each in settings if _has(each, metric)]
        # Cloning takes no steps in the environment, so beside other curves it is a level.
        curves = [each for each in curves if each.control != CLONING] or curves
        drawn, methods = {each.method for each in curves}, [each for each in curves if not each.control]
        controls = [row for row in rows if row["control"] and row["method"] not in drawn and row.get(key) is not None]
        levels = {row["method"]: row[key] for row in controls[-CURVES_PER_PLOT:]}
        beside = [each for each in curves if each.control][:CURVES_PER_PLOT] if methods else []
        for batch in batched(methods or curves, CURVES_PER_PLOT, strict=False):
            order = plotted if methods and len(plotted) <= CURVES_PER_PLOT else [each.method for each in batch]
            greys = [*(name for name in levels if DEMONSTRATOR not in name), *(each.method for each in beside)]
            looks = {name: plots.look(index) for index, name in enumerate(order)}
            looks |= {name: plots.look(index, control=True) for index, name in enumerate(greys)}
            for along, unit in (("step", "steps"), ("seconds", "seconds")):
                draw = partial(plots.learning_curves, [*batch, *beside], levels, looks, metric, along)
                title = f"{AXES[MEASURES[key]].capitalize()} by {unit}"
                yield Panel(title, draw, f"{batch[0].task}-{MEASURES[key]}-{unit}")


def diagnostics(setting: Setting) -> Iterator[Panel]:
    logged = dict.fromkeys(name for run in setting.runs for row in run.rows for name in row if row[name] is not None)
    for prefix, (title, note) in FAMILIES.items():
        if metrics := [name for name in logged if name.startswith(prefix)]:
            beside = ["eval_return"] if prefix == "eval_learned" and "eval_return" in logged else []
            yield Panel(title, partial(plots.metric_curves, setting, [*metrics, *beside]), note=note)
    first = setting.runs[0]
    if (first.path / "reconstructions.safetensors").exists():
        state = load_state(first.path / "reconstructions.safetensors")
        draw = partial(plots.reconstructions, **state)
        yield Panel(f"Reconstructions, seed {first.seed}", draw, photographic=state["inputs"].ndim > 2)


def posteriors(setting: Setting, run: Run) -> Iterator[Panel]:
    """What is superseded, or has not converged, gets no file of its own."""
    subject = f"{setting.method}, {setting.task}, seed {run.seed}"

    def panel(kind: str, title: str, draw: Callable[[], Figure], path: Path, sound: bool, note: str = "") -> Panel:
        if why := superseded(path.parent.parent.parent, path.parent.name):
            return Panel(f"{title}, seed {run.seed} (superseded)", draw, note=f"Superseded: {why}. {note}")
        name = f"{setting.task}-{setting.method}-{kind}" if sound else ""
        return Panel(f"{title}, seed {run.seed}", draw, name, note)

    for folder in run.later("evaluate"):
        if "posterior" in (result := read_json(folder / "result.json")):
            path = Path(result["posterior"])
            if not run.settings.get("reward") and (own := run.path.joinpath(*path.parts[-3:])).exists():
                path = own  # the run may have moved
            converged = result["policies"][0]["lower_bound"] is not None
            note = "" if converged else "This posterior has not converged, so it gives no bound."
            draw = partial(bounds, run.path, path, result, subject)
            yield panel("bounds", f"Bounds under {path.parent.name}", draw, path, converged, note)
    for folder in run.later("mcmc"):
        with reading(folder / "result.json"):
            result, path = read_json(folder / "result.json"), folder / POSTERIOR
            note = f"{summaries.mcmc(result)[0]}. Evidence: {result['evidence']}."
        draw = partial(_weights, path, subject)
        yield panel("weights", f"Posterior {folder.name}", draw, path, result["converged"], note)
        yield Panel(f"Traces of {folder.name}", partial(lambda path: plots.traces(Posterior.load(path).weights), path))


def bounds(run: Path, posterior: Path, result: dict[str, Any], title: str = "") -> Figure:
    policies, delta = result["policies"], result["delta"]
    return plots.bounds(policies, delta, return_draws(run, posterior, policies, delta), title)


def _weights(path: Path, title: str) -> Figure:
    posterior, cache = Posterior.load(path), FeatureCache(path.parents[2])
    names = cache.demonstrations().columns if cache.digest() == posterior.features_digest else None
    states = [f"state {each}" for each in range(len(posterior.mean))] if posterior.per_state else None
    return plots.weights(title, posterior.weights, states or names)
