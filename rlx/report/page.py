"""The report as one HTML file that needs nothing else."""

import base64
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from rlx.core.errors import InputError
from rlx.inference.posterior import Posterior
from rlx.report import plots, summaries
from rlx.report.comparison import Run, Setting
from rlx.store.files import read_json, write_text
from rlx.store.runs import superseded
from rlx.store.tensors import load_state

CURVES_PER_PLOT, MOST_DETAILED = 10, 100
FAMILIES = {
    "discriminator/": ("Discriminator", "Accuracies stuck near 1 mean that the policy is not catching up."),
    "pretrain/": ("Pre-training", ""),
    "eval_learned": ("Learned return", "If this rises while the true return falls, the policy exploits the reward."),
}


@dataclass(frozen=True)
class Panel:
    title: str
    png: str
    note: str = ""


def _panel(title: str, figure: Figure, note: str = "") -> Panel:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a name may hold glyphs that the font lacks
        return Panel(title, base64.b64encode(plots.as_png(figure)).decode(), note)


def write_page(path: Path, settings: Sequence[Setting], table: list[list[str]], notes: list[str]) -> None:
    """What cannot be drawn is added to `notes`."""
    curves, details = [], []
    for setting in settings[:MOST_DETAILED]:
        try:
            details.append((setting.name, list(_details(setting))))
        except InputError as error:
            notes.append(f"No figures for {setting.name}: {error}")
    if len(settings) > MOST_DETAILED:
        notes.append(f"Only the first {MOST_DETAILED} settings have figures of their own. Choose others with runs=.")
    for env, group in groupby(filter(_has_curve, settings), key=lambda setting: setting.env):
        for shown in batched(group, CURVES_PER_PLOT, strict=False):
            figure = plots.learning_curves(shown)
            curves.append(_panel(env, figure, "The mean over seeds, within their range."))
    sections = [each for each in (("Learning curves", curves), *details) if each[1]]
    templates = jinja2.Environment(loader=jinja2.PackageLoader("rlx.report", "pages"), autoescape=True)
    write_text(path, templates.get_template("report.html").render(table=table, notes=notes, sections=sections))


def _has_curve(setting: Setting) -> bool:
    try:
        return any([run.series("eval_return").size for run in setting.runs])  # noqa: C419 (every run must be readable)
    except InputError:
        return False


def _details(setting: Setting) -> Iterator[Panel]:
    logged = dict.fromkeys(name for run in setting.runs for row in run.rows for name in row)
    for prefix, (title, note) in FAMILIES.items():
        if metrics := [name for name in logged if name.startswith(prefix)]:
            beside = ["eval_return"] if prefix == "eval_learned" else []
            yield _panel(title, plots.metric_curves(setting, [*metrics, *beside]), note)
    first = setting.runs[0]
    if (first.path / "reconstructions.safetensors").exists():
        figure = plots.reconstructions(**load_state(first.path / "reconstructions.safetensors"))
        yield _panel(f"Reconstructions, seed {first.seed}", figure)
    for run in setting.runs:
        yield from _posteriors(run)


def _posteriors(run: Run) -> Iterator[Panel]:
    for folder in run.later("mcmc"):
        figure = plots.traces(Posterior.load(folder / "posterior.npz").weights)
        result = read_json(folder / "result.json")
        note = f"{summaries.mcmc(result)[0]}. Evidence: {result['evidence']}."
        yield _marked(_panel(f"Posterior {folder.name}, seed {run.seed}", figure, note), run.path, folder.name)
    for folder in run.later("evaluate"):
        result = read_json(folder / "result.json")
        if "posterior" in result:
            posterior = Path(result["posterior"]).parent
            panel = _panel(
                f"Bounds under {posterior.name}, seed {run.seed}", plots.bounds(result["policies"], result["delta"])
            )
            yield _marked(panel, posterior.parents[1] if run.settings.get("reward") else run.path, posterior.name)


def _marked(panel: Panel, run: Path, posterior: str) -> Panel:
    why = superseded(run, posterior)
    return Panel(f"{panel.title} (superseded)", panel.png, f"Superseded: {why}. {panel.note}") if why else panel
