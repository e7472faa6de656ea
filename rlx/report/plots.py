"""The report's figures."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlx.report.comparison import Run, Setting

WIDTH, MOST_NAMED, TRACED_CHAINS = 11, 200, 4
COLOURS = colormaps["tab10"]


def as_png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _figure(columns: int, height: float = 2.6, rows: int = 1) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _label(text: str) -> str:
    """A user's text, which matplotlib must not take for mathematics."""
    return (text if len(text) <= 60 else f"...{text[-57:]}").replace("$", r"\$")


def _band(axes: Axes, runs: Sequence[Run], metric: str, along: str, colour: Any) -> Any:
    """The mean over seeds as far as all of them got, within their range. Returns the line."""
    curves = [curve for run in runs if (curve := run.series(metric, along)).size]
    if not curves:
        return None
    x = min(curves, key=lambda curve: curve[0, -1])[0]
    values = np.array([np.interp(x, *curve) for curve in curves])
    axes.fill_between(x, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.2, linewidth=0)
    axes.set_xlabel("steps" if along == "step" else along)
    if along == "step":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes.plot(x, values.mean(axis=0), color=colour, marker="o" if len(x) == 1 else None)[0]


def learning_curves(settings: Sequence[Setting]) -> Figure:
    figure, panels = _figure(2, 3.4 + 0.12 * len(settings))
    for axes, along in zip(panels, ("step", "seconds"), strict=True):
        lines = [_band(axes, each.runs, "eval_return", along, COLOURS(i)) for i, each in enumerate(settings)]
    panels[0].set_ylabel("true return")
    figure.legend(lines, [_label(each.name) for each in settings], loc="outside lower center", ncols=2, frameon=False)
    return figure


def metric_curves(setting: Setting, metrics: Sequence[str]) -> Figure:
    rows = -(-len(metrics) // 4)
    figure, panels = _figure(-(-len(metrics) // rows), 2.4 * rows, rows)
    for axes, metric in zip(panels, metrics, strict=False):
        _band(axes, setting.runs, metric, "step", COLOURS(0))
        axes.set_title(metric.split("/")[-1].replace("_", " "), fontsize=10)
    for unused in panels[len(metrics) :]:
        unused.remove()
    return figure


def reconstructions(inputs: np.ndarray, decoded: np.ndarray) -> Figure:
    """Images above their reconstructions; for vectors, both as lines over the standardised values."""
    pixels = inputs.ndim > 2
    figure, panels = _figure(len(inputs), 3.8 if pixels else 2.2, 1 + pixels)
    for index, axes in enumerate(panels):
        if pixels:
            axes.imshow(np.concatenate([inputs, decoded])[index, -1], cmap="gray", vmin=0, vmax=1)
            axes.set_axis_off()
        else:
            axes.plot(np.column_stack([inputs[index], decoded[index]]), label=["observed", "decoded"])
    if not pixels:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def traces(weights: np.ndarray) -> Figure:
    """A few chains of the three weights with the largest means, and the spread of all the weights."""
    figure, (*panels, overview) = _figure(4)
    mean = weights.mean(axis=(0, 1))
    for axes, feature in zip(panels, np.argsort(-np.abs(mean)), strict=False):
        axes.plot(weights[:TRACED_CHAINS, :: max(1, weights.shape[1] // 500), feature].T, linewidth=0.6)
        axes.set(title=f"weight {feature}", xlabel="draw")
    for unused in panels[len(mean) :]:
        unused.remove()
    overview.errorbar(range(len(mean)), mean, weights.std(axis=(0, 1)), fmt=".", linewidth=0.6)
    overview.set(title="mean and SD", xlabel="weight")
    return figure


def bounds(policies: Sequence[dict[str, Any]], delta: float) -> Figure:
    """Each policy's posterior mean, with a line back to its lower bound."""
    figure, (axes,) = _figure(1, 1 + 0.24 * min(len(policies), MOST_NAMED))
    places, means = np.arange(len(policies)), [row["mean"] for row in policies]
    colours = [COLOURS(3 if row["suspect"] else 0) for row in policies]
    axes.scatter(means, places, color=colours, s=36 * min(1, MOST_NAMED / len(policies)))
    if policies[0]["lower_bound"] is not None:
        lows = [row["lower_bound"] for row in policies]
        axes.hlines(places, lows, means, colours)
        axes.scatter(lows, places, color=colours, marker="|")
    named = places[:: -(-len(policies) // MOST_NAMED)].tolist()
    axes.set_yticks(named, [_label(policies[i]["name"]) + " (suspect)" * policies[i]["suspect"] for i in named])
    sizes = np.abs([row["mean"] for row in policies])
    if sizes.max() > 20 * np.median(sizes) > 0:  # one policy that exploits the reward must not flatten the rest
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(np.median(sizes))), linscale=2)
    axes.set_ylim(len(policies) - 0.5, -0.5)
    axes.set_xlabel(f"learned return: posterior mean (dot) and {100 * delta:g}% bound (bar)")
    return figure
