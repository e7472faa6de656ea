"""The report's tables, which the terminal, the page, the figures and the files for a paper all show."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rlx.report.naming import DEMONSTRATOR

type Row = dict[str, Any]

SPREAD = "the interquartile mean (IQM) over seeds, with its 95% bootstrap interval"
POOLED = "the interquartile mean (IQM) over tasks and seeds, with its 95% stratified bootstrap interval"
SCALE = "A score is 0 for random actions and 1 for the task's best demonstrator."


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3}f}"


def _cell(key: str, form: str) -> Callable[[Row], str]:
    return lambda row: "-" if row.get(key) is None else format(row[key], form)


def _seeds(row: Row) -> str:
    counts = row.get("seeds") or ["-"]
    return " to ".join(map(str, sorted({min(counts), max(counts)}))) if isinstance(counts, list) else str(counts)


def _estimate(key: str, write: Callable[[float], str] = number) -> dict[str, Callable[[Row], str]]:
    def interval(row: Row) -> str:
        return "-" if row.get(f"{key}_low") is None else f"{write(row[f'{key}_low'])} to {write(row[f'{key}_high'])}"

    return {"IQM": lambda row: write(row[key]), "95% interval": interval}


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    key: str
    """The field of its rows that it is about."""
    columns: dict[str, Callable[[Row], str]]
    groups: dict[str, list[Row]]
    """By task, or by several."""

    @property
    def header(self) -> list[str]:
        """A column with nothing in it is left out."""
        rows = [row for group in self.groups.values() for row in group]
        return ["method", *(title for title, cell in self.columns.items() if any(cell(row) != "-" for row in rows))]

    def body(self) -> Iterator[tuple[str, list[tuple[Row, list[str]]]]]:
        """Each task, and each of its rows beside its cells."""
        titles = self.header[1:]
        for task, rows in self.groups.items():
            yield task, [(row, [row["method"], *(self.columns[title](row) for title in titles)]) for row in rows]


def results(compared: dict[str, Any]) -> list[Table]:
    """`compared` holds what `scores.compare` gives."""
    pooled = [row | {"task": ", ".join(row["tasks"])} for row in compared["across_tasks"]]
    suites = dict.fromkeys(row["task"] for row in pooled if "score_iqm" in row)
    pooled += [{"task": task, "method": DEMONSTRATOR, "control": True, "score_iqm": 1} for task in suites]
    rows, gap = [*compared["settings"], *compared["demonstrators"]], "imitation_gap_iqm"
    labels = {"labels": _cell("labels", ",.0f")}
    suspects = {"suspect": lambda row: f"{row['suspect_seeds']} of {row['seeds']}" if row.get("suspect_seeds") else "-"}
    returns = _estimate("return_iqm") | {"score": _cell("score_iqm", "z.2f")} | labels | suspects
    accuracies = {"held out": _cell("heldout_accuracy", ".0%"), "by length": _cell("length_accuracy", ".0%")}
    ranked = "The mean share of pairs in the right order, by rewards that never saw them and by length alone."
    scores = _estimate("score_iqm", "{:z.2f}".format)
    tables = [
        _table("Score across tasks", f"Normalised score: {POOLED}. {SCALE}", "score_iqm", scores, pooled),
        _table("True return", f"True return: {SPREAD}; a demonstrator's mean. {SCALE}", "return_iqm", returns, rows),
        _table("Imitation gap across tasks", f"Imitation gap, lower is better: {POOLED}.", gap, _estimate(gap), pooled),
        _table("Imitation gap", f"Imitation gap, lower is better: {SPREAD}.", gap, _estimate(gap), rows),
        _table("Ranking accuracy", ranked, "heldout_accuracy", accuracies, rows),
    ]
    return [table for table in tables if table.groups]


def budgets(compared: dict[str, Any]) -> Table:
    columns = {key: _cell(key, ",.0f") for key in ("steps", "labels", "seconds")}
    return _table("Runs", "The mean over seeds.", "name", columns, compared["settings"])


def _table(title: str, caption: str, key: str, columns: dict[str, Callable[[Row], str]], rows: list[Row]) -> Table:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row.get(key) is not None:
            groups.setdefault(row["task"], []).append(row)
    return Table(title, caption, key, {"seeds": _seeds} | columns, groups)
