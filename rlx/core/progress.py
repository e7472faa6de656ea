"""Progress on standard error: a bar in a terminal, and an occasional line in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LINE_SECONDS = 10
log = logging.getLogger(__name__)


@contextmanager
def progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yields a function of the fraction done and a remark."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def write_line(fraction: float, remark: str) -> None:
            nonlocal last
            if time.monotonic() - last > LINE_SECONDS:
                last = time.monotonic()
                log.info(f"{title} {min(fraction, 1):4.0%}  {remark}")

        yield write_line
        return

    from rich import progress as bars
    from rich.console import Console

    columns = (bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn())
    texts = [bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[remark]}")]
    with bars.Progress(texts[0], *columns, texts[1], console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=1, remark="")
        yield lambda fraction, remark: bar.update(task, completed=fraction, remark=remark)
