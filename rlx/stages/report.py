"""`rlx report`: compare finished runs, in a table, a CSV file and a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.config.identity import OUTPUTS
from rlx.config.job import Job
from rlx.config.options import FILE_KEYS
from rlx.core.errors import InputError
from rlx.report import comparison, summaries
from rlx.store.files import write_text
from rlx.store.sheets import as_csv

OWN_KEYS = ("run", "runs", "out", "json", "threads", "device", "wandb.mode", "plugins")


def run(job: Job, alternatives: Sequence[Job] = ()) -> dict[str, Any]:
    """A run is reported if it has the typed settings of `job`, or of one of its `alternatives`."""
    jobs = [job, *alternatives]
    named = [
        Path(path).expanduser() for each in jobs for path in (*(each.options.runs or []), each.options.run) if path
    ]
    for root in named:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Give run folders, or folders that hold them.")
    page = Path(job.options.out or OUTPUTS)
    page = page if page.suffix.lower() == ".html" else page / "report.html"
    runs, notes = comparison.read_runs(named or [OUTPUTS])
    chosen = [found for found in runs if any(_matches(found.settings, each) for each in jobs)]
    if not chosen:
        which = "has those settings" if runs else "has finished"
        raise InputError(f"no run under {', '.join(map(str, named or [OUTPUTS]))} {which}. Name others with runs=.")
    _check_own(page)
    settings = comparison.fold_seeds(chosen)
    rows = [comparison.summarize(setting) for setting in settings]
    from rlx.report.page import write_page

    write_page(page, settings, summaries.report_cells(rows), notes)
    write_text(page.with_suffix(".csv"), as_csv([list(rows[0]), *(list(row.values()) for row in rows)]))
    return {"settings": rows, "page": str(page), "csv": str(page.with_suffix(".csv")), "notes": notes}


def _matches(settings: dict[str, Any], job: Job) -> bool:
    def same(key: str) -> bool:
        theirs, ours = settings.get(key), job.values.get(key)
        return (
            Path(theirs).resolve() == Path(ours).resolve() if key in FILE_KEYS and theirs and ours else theirs == ours
        )

    return all(same(key) for key in job.typed if key not in OWN_KEYS)


def _check_own(page: Path) -> None:
    """An earlier report is replaced, and nothing else is."""
    for path, mark in ((page, b"<title>rlx report</title>"), (page.with_suffix(".csv"), b"return_iqm")):
        if path.exists() and not (path.is_file() and mark in path.read_bytes()[:1024]):
            raise InputError(f"{path} exists and is not a report of rlx's, so it is left alone. Choose another out=.")
