"""The report as one HTML file that needs nothing else."""

import base64
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import jinja2

from rlx.core.errors import InputError
from rlx.report import panels, plots, tables
from rlx.report.comparison import Setting

MOST_DETAILED = 100


def _drawn(each: Iterable[panels.Panel]) -> list[tuple[panels.Panel, str]]:
    return [(panel, base64.b64encode(plots.render(panel.draw(), "svg")).decode()) for panel in each]


def page(settings: Sequence[Setting], compared: dict[str, Any], notes: list[str]) -> str:
    """What cannot be drawn is added to `notes`."""
    sections: list[tuple[str, list[str], list[Any]]]
    sections = [(title, [], _drawn(each)) for title, each in panels.comparisons(settings, compared, notes).items()]
    details = []
    for setting in settings[:MOST_DETAILED]:
        stops = [f"Seed {run.seed}: {_ending(run.result)}" for run in setting.runs if _ending(run.result)]
        try:
            own = chain(panels.diagnostics(setting), *(panels.posteriors(setting, run) for run in setting.runs))
            details.append((f"{setting.task}: {setting.method}", [setting.name, *stops], _drawn(own)))
        except InputError as error:
            notes.append(f"No figures for {setting.name}: {error}")
    if len(settings) > MOST_DETAILED:
        notes.append(f"Only the first {MOST_DETAILED} settings have figures of their own. Choose others with runs=.")
    templates = jinja2.Environment(loader=jinja2.PackageLoader("rlx.report", "pages"), autoescape=True)
    return templates.get_template("report.html").render(
        tables=[*tables.results(compared), tables.budgets(compared)],
        notes=notes,
        sections=[each for each in (*sections, *details) if each[2] or len(each[1]) > 1],
    )


def _ending(result: dict[str, Any]) -> str:
    kept = result.get("kept_step")
    earlier = f"The policy is that of step {kept:,}." if kept not in (None, result.get("steps")) else ""
    return f"{result.get('stopped') or ''} {earlier}".strip()
