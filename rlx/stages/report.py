"""`rlx report`: compare finished runs, in tables, a page, or files for a paper."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.config.identity import OUTPUTS
from rlx.config.job import Job
from rlx.config.options import FILE_KEYS
from rlx.core.errors import InputError
from rlx.report import comparison, markup, scores, tables
from rlx.store.files import atomic_write
from rlx.store.sheets import as_csv

OWN_KEYS = ("run", "runs", "out", "json", "threads", "device", "wandb.mode", "plugins")
MARK = markup.MARK.encode()
OWN_FILES = {
    ".html": rb".{0,1024}<title>rlx report</title>",
    ".csv": rb".{0,1024}return_iqm",
    ".tex": rb"% " + MARK,
    ".md": rb"<!-- " + MARK,
    ".svg": rb".{0,1024}" + MARK,
    ".png": rb".{0,1024}" + MARK,
    ".pdf": rb"(?>.*/Creator ?)\(" + MARK,  # the last one, since a paper also holds those of its figures
}
"""What rlx's file of each kind starts with."""


def run(job: Job, alternatives: Sequence[Job] = ()) -> dict[str, Any]:
    """A run is reported if it has the typed settings of `job`, or of one of its `alternatives`."""
    jobs = [job, *alternatives]
    named = [
        Path(path).expanduser() for each in jobs for path in (*(each.options.runs or []), each.options.run) if path
    ]
    for root in named:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Give run folders, or folders that hold them.")
    out = _destination(job.options.out or str(OUTPUTS))
    _check_own(out)
    runs, notes = comparison.read_runs(named or [OUTPUTS])
    chosen = [found for found in runs if any(_matches(found.settings, each) for each in jobs)]
    if not chosen:
        which = "has those settings" if runs else "has finished"
        raise InputError(f"no run under {', '.join(map(str, named or [OUTPUTS]))} {which}. Name others with runs=.")
    settings = comparison.fold_seeds(chosen)
    compared = scores.compare(settings)
    notes += scores.missing_controls(settings)
    files = _contents(out, settings, compared, notes)
    for path in files:
        _check_own(path)
    for path, content in files.items():
        with atomic_write(path) as file:
            file.write(content)
    kinds = {path.suffix.lower(): str(path) for path in files}
    written = {"page": kinds.get(".html"), "csv": kinds.get(".csv"), "files": list(map(str, files))}
    return compared | written | {"notes": notes}


def _destination(typed: str) -> Path:
    out = Path(typed).expanduser()
    if out.suffix.lower() in OWN_FILES and not typed.endswith("/"):
        return out
    if re.fullmatch(r"\.[A-Za-z]{2,4}", out.suffix) and not typed.endswith("/") and not out.is_dir():
        raise InputError(f"out={typed} must end in one of {', '.join(OWN_FILES)}, or in / if it is a folder.")
    return out / "report.html"


def _contents(
    out: Path, settings: list[comparison.Setting], compared: dict[str, Any], notes: list[str]
) -> dict[Path, bytes]:
    rows = compared["settings"]
    sheet = as_csv([list(rows[0]), *(list(row.values()) for row in rows)]).encode()
    match out.suffix.lower():
        case ".csv":
            return {out: sheet}
        case ".html":
            from rlx.report.page import page

            _check_own(out.with_suffix(".csv"))
            return {out: page(settings, compared, notes).encode(), out.with_suffix(".csv"): sheet}
        case ".tex" | ".md" as kind:
            write = markup.latex if kind == ".tex" else markup.markdown
            return {out: write(tables.results(compared) or [tables.budgets(compared)]).encode()}
    from rlx.report.paper import figures

    return figures(out, settings, compared, notes)


def _matches(settings: dict[str, Any], job: Job) -> bool:
    def same(key: str) -> bool:
        theirs, ours = settings.get(key), job.values.get(key)
        return (
            Path(theirs).resolve() == Path(ours).resolve() if key in FILE_KEYS and theirs and ours else theirs == ours
        )

    return all(same(key) for key in job.typed if key not in OWN_KEYS)


def _check_own(path: Path) -> None:
    """An earlier report is replaced, and nothing else is."""
    if blocking := next((each for each in path.parents if each.is_file()), None):
        raise InputError(f"{blocking} is a file, so {path} cannot be written. Choose another out=.")
    if path.exists() and not (path.is_file() and re.match(OWN_FILES[path.suffix.lower()], path.read_bytes(), re.S)):
        raise InputError(f"{path} exists and is not a report of rlx's, so it is left alone. Choose another out=.")
