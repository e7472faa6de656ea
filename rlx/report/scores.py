"""The report's numbers: each setting's, its task's demonstrators', and each method's across tasks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from rlx.report import intervals, naming
from rlx.report.comparison import Setting

type Row = dict[str, Any]

AVERAGED = ("normalized_score", "steps", "seconds")
ALSO_AVERAGED = ("heldout_accuracy", "length_accuracy", "labels")


def by_task(settings: Sequence[Setting]) -> dict[str, list[Setting]]:
    return {task: list(group) for task, group in groupby(settings, key=lambda setting: setting.task)}


def compare(settings: Sequence[Setting]) -> dict[str, list[Row]]:
    demonstrators = {task: _demonstrators(task, group) for task, group in by_task(settings).items()}
    measures = [_measures(setting, demonstrators[setting.task]) for setting in settings]
    return {
        "settings": list(map(_row, settings, measures, strict=True)),
        "demonstrators": [row for rows in demonstrators.values() for row in rows],
        "across_tasks": list(_across_tasks(settings, measures)),
    }


def missing_controls(settings: Sequence[Setting]) -> list[str]:
    """A note for each control that some task calls for and lacks."""
    lacking = defaultdict(list)
    for task, group in by_task(settings).items():
        for each in group:
            given = each.runs[0].settings
            rewarded = given.get("reward") or given["algo.name"] == "prefs"
            control = naming.CONSTANT if rewarded else None if given["algo.name"] == "rl" else naming.CLONING
            measured = {"return_mean", "imitation_gap"} & {*each.runs[0].result}
            if control and measured and all(other.control != control for other in group):
                lacking[control].append(task)
    keys = {naming.CLONING: "algo=bc", naming.CONSTANT: "algo=rl reward=constant"}
    return [
        f"No control from {keys[control]} is among these runs of {', '.join(dict.fromkeys(tasks))}."
        for control, tasks in lacking.items()
    ]


def _mean(setting: Setting, key: str) -> float | None:
    return None if (values := setting.values(key)) is None else float(values.mean())


def _demonstrators(task: str, settings: Sequence[Setting]) -> list[Row]:
    """The best first, which gives the whole task its scale, so that a method and its controls share one."""
    scaled = [each for each in settings if each.values("normalized_score") is not None]
    pupils = defaultdict(list)
    for each in [each for each in scaled if _is_taught(each)] or scaled:
        pupils[float(f"{_mean(each, 'demo_return'):.9g}")].append(each)
    rows: list[Row] = []
    for returned, group in sorted(pupils.items(), reverse=True):
        whose = f" of {naming.shorten(', '.join(each.method for each in group))}" if len(pupils) > 1 else ""
        row = {"task": task, "method": naming.DEMONSTRATOR + whose, "control": True, "return_iqm": returned}
        rows.append(row | {"random_return": _mean(group[0], "random_return")})
    return [row | {"score_iqm": _score(row["return_iqm"], rows[0])} for row in rows]


def _is_taught(setting: Setting) -> bool:
    """To RL on the true reward or a constant one, demonstrations are only a yardstick."""
    given = setting.runs[0].settings
    return given["algo.name"] != "rl" or bool(given.get("reward") and not setting.control)


def _score(returns: Any, best: Row) -> Any:
    return (returns - best["random_return"]) / (best["return_iqm"] - best["random_return"])


def _measures(setting: Setting, demonstrators: list[Row]) -> dict[str, np.ndarray | None]:
    returns = setting.values("return_mean")
    scores = _score(returns, demonstrators[0]) if demonstrators and returns is not None else None
    return {"return": returns, "score": scores, "imitation_gap": setting.values("imitation_gap")}


def _estimate(measure: str, strata: Sequence[np.ndarray | None]) -> Row:
    known = [each for each in strata if each is not None]
    if len(known) < len(strata):
        return dict.fromkeys(f"{measure}_iqm{end}" for end in ("", "_low", "_high"))
    return {f"{measure}_iqm": float(intervals.interquartile_mean(known))} | _ends(
        f"{measure}_iqm", intervals.interval(known)
    )


def _ends(prefix: str, interval: np.ndarray | None) -> Row:
    low, high = (None, None) if interval is None else interval.tolist()
    return {f"{prefix}_low": low, f"{prefix}_high": high}


def _row(setting: Setting, measures: dict[str, np.ndarray | None]) -> Row:
    given, returns, suspects = setting.runs[0].settings, measures["return"], setting.values("suspect")
    row: Row = {"name": setting.name, "env": naming.env(given), "algo": given["algo.name"], "seeds": len(setting.runs)}
    row |= {"return_mean": _mean(setting, "return_mean"), "return_iqm": None}  # which keeps its place in the CSV
    row |= _ends("return", None if returns is None else intervals.interval([returns], intervals.mean))
    row |= {key: _mean(setting, key) for key in AVERAGED}
    row |= {"task": setting.task, "method": setting.method, "control": setting.control is not None}
    for measure, values in measures.items():
        row |= _estimate(measure, [values])
    row |= {key: _mean(setting, key) for key in ALSO_AVERAGED}
    return row | {"suspect_seeds": None if suspects is None else int(suspects.sum())}


def _across_tasks(settings: Sequence[Setting], measures: Sequence[dict[str, np.ndarray | None]]) -> Iterator[Row]:
    """Methods are compared only on the same tasks: on each one's own, and on those that it shares with a control."""
    controls = {each.method: each.control or "" for each in settings}
    for measure in ("score", "imitation_gap"):
        results: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for setting, own in zip(settings, measures, strict=True):
            if (values := own[measure]) is not None:
                results[setting.method][setting.task] = values
        learned = [own for method, own in results.items() if not controls[method]] or list(results.values())
        beside = [own for method, own in results.items() if controls[method]]
        shared = (tuple(task for task in own if task in other) for own in learned for other in (own, *beside))
        suites = {tasks for tasks in shared if len(tasks) > 1}
        for tasks in sorted(suites, key=lambda tasks: (-len(tasks), tasks)):
            for method in sorted(results, key=lambda method: (controls[method], method)):
                if {*tasks} <= {*results[method]}:
                    strata = [results[method][task] for task in tasks]
                    row = {"tasks": list(tasks), "method": method, "control": bool(controls[method])}
                    yield row | {"seeds": list(map(len, strata))} | _estimate(measure, strata)
