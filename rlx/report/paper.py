"""The report's figures as files of their own."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.core.errors import InputError
from rlx.report import panels, plots
from rlx.report.comparison import Setting
from rlx.report.naming import distinct


def figures(out: Path, settings: Sequence[Setting], compared: dict[str, Any], notes: list[str]) -> dict[Path, bytes]:
    """The first is `out`, and the rest are named after it. Of a setting's posteriors, the first seed's are drawn."""
    chosen = [panel for each in panels.comparisons(settings, compared, notes).values() for panel in each]
    drawn = [(panel.name, panel.draw()) for panel in chosen]
    for setting in settings:
        try:
            by_seed = ([panel for panel in panels.posteriors(setting, run) if panel.name] for run in setting.runs)
            drawn += [(panel.name, panel.draw()) for panel in next(filter(None, by_seed), [])]
        except InputError as error:
            notes.append(f"No figures for {setting.name}: {error}")
    if not drawn:
        raise InputError("these runs have no return, gap, ranking or current posterior to draw. Leave out out=.")
    names = distinct([re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[-120:] for name, _ in drawn])
    paths = [out, *(out.with_stem(f"{out.stem}-{name.replace(' #', '_')}") for name in names[1:])]
    return {path: plots.render(figure, out.suffix[1:].lower()) for path, (_, figure) in zip(paths, drawn, strict=True)}
