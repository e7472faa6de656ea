"""The report's figures: each as wide as a paper's column, or a phone, and with nothing told by colour alone."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, PercentFormatter

from rlx.report import intervals
from rlx.report.comparison import Run, Setting
from rlx.report.markup import MARK, spell_out
from rlx.report.naming import CLONING, DEMONSTRATOR, distinct, shorten

type Row = dict[str, Any]

WIDTH, LINE = 3.25, 0.125
"""In inches: of a figure, and of a line of its text."""
MOST_NAMED, TRACED_CHAINS, BAND_RESAMPLES = 200, 4, 2000
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS, GREY = "os^DvPX", "#666666"
CONTROL_DASHES = ((0, (5, 2)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 1.5)), (0, (8, 1.5, 1, 1.5, 1, 1.5)))
STYLE = {
    **dict.fromkeys(("font.size", "axes.titlesize", "axes.labelsize"), 8),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 7),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.handlelength": 2.8,
    "pdf.fonttype": 42,  # conferences refuse Type 3
    "svg.hashsalt": "rlx",
}
_styled = style.context(["default", STYLE])
"""Also keeps out a user's own style, which might hand names to TeX."""


@_styled
def render(figure: Figure, kind: str) -> bytes:
    """As png, svg or pdf. It holds no date, so the same runs give the same file."""
    metadata = {"png": {"Software": MARK}, "svg": {"Creator": MARK, "Date": None}}
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=300, metadata=metadata.get(kind, {"Creator": MARK, "CreationDate": None}))
    return image.getvalue()


def _figure(height: float, rows: int = 1, columns: int = 1) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(5 - columns, steps=[1, 2, 2.5, 5, 10]))
    return figure, panels


def _label(text: str, width: int) -> str:
    """A user's text, which matplotlib must not take for mathematics."""
    font = get_font(findfont("DejaVu Sans"))
    lines = textwrap.wrap(spell_out(text, lambda each: font.get_char_index(ord(each))), width, break_on_hyphens=False)
    return "\n".join(lines).replace("$", r"\$")


def _title(figure: Figure, text: str) -> None:
    figure.suptitle(label := _label(shorten(text, 200), 46), fontsize=8)
    figure.set_figheight(figure.get_figheight() + LINE * (label.count("\n") + 1.3))


def _legend(figure: Figure, entries: Mapping[str, Any]) -> None:
    columns = 2 if max(map(len, entries)) <= 21 else 1
    labels = [_label(name, 44) for name in entries]
    figure.legend(entries.values(), labels, loc="outside lower center", ncols=columns, labelspacing=0.3, borderpad=0)
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + LINE * -(-lines // columns))


def _named_rows(names: Sequence[str]) -> tuple[Figure, Axes]:
    """A row for each name, from the top. Of very many, only some are written."""
    places = range(0, len(names), -(-len(names) // MOST_NAMED))
    labels = [_label(names[place], 24) for place in places]
    counts = [label.count("\n") + 1 for label in labels]
    lines = max(map(sum, pairwise([counts[0] - 1, *counts, counts[-1] - 1]))) / 2
    figure, (axes,) = _figure(0.45 + len(labels) * LINE * max(1.5, lines + 0.25))
    axes.set_yticks(places, labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    axes.grid(axis="x", color="#dddddd", linewidth=0.5)
    axes.set_axisbelow(True)
    return figure, axes


def look(index: int, control: bool = False) -> Row:
    """How a method's line is drawn. Controls are grey, with dashes."""
    if control:
        return {"color": GREY, "linestyle": CONTROL_DASHES[index % len(CONTROL_DASHES)]}
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def _band(axes: Axes, runs: Sequence[Run], metric: str, along: str, drawn: Row) -> None:
    """The IQM and its interval where every seed has data. Elsewhere, each seed's own thin line."""
    curves = [curve for run in runs if (curve := run.series(metric, along)).size]
    if along == "step":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    for x, y in curves:
        for side in (np.minimum(x, start), np.maximum(x, end)) if start <= end else (x,):
            if len(own := np.unique(side)) > 1 or start > end:
                marker = drawn.get("marker", "." if len(own) == 1 else None)
                thin: Row = {
                    "linewidth": 0.5,
                    "marker": marker,
                    "markersize": 2,
                    "markevery": [-1 if own[-1] > end else 0],
                }
                axes.plot(own, np.interp(own, x, y), **drawn | thin)
    if start <= end:
        x = np.unique(curves[0][0].clip(start, end))
        values = [np.column_stack([np.interp(x, *curve) for curve in curves])]
        if (band := intervals.interval(values, resamples=BAND_RESAMPLES)) is not None:
            axes.fill_between(x, *band, color=drawn["color"], alpha=0.18, linewidth=0)
        marks = {"markevery": (0.05, 0.15)} if len(x) > 1 else {"marker": drawn.get("marker", "o")}
        axes.plot(x, intervals.interquartile_mean(values), **drawn | marks)


@_styled
def learning_curves(
    settings: Sequence[Setting], levels: Mapping[str, float], looks: Mapping[str, Row], metric: str, along: str
) -> Figure:
    """`levels` are the controls that have no curve on this axis."""
    figure, (axes,) = _figure(1.9)
    for setting in settings:
        _band(axes, setting.runs, metric, along, looks[setting.method])
    entries = {f"{each.method} (n={len(each.runs)})": Line2D([], [], **looks[each.method]) for each in settings}
    for name, level in levels.items():
        dots = {"color": "black", "linestyle": (0, (1, 1.5 * (1 + sum(DEMONSTRATOR in each for each in entries))))}
        entries[name] = axes.axhline(level, **looks.get(name, dots))
    steps = "updates" if all(each.control == CLONING for each in settings) else "environment steps"
    measure = "true return" if metric == "eval_return" else "imitation gap"
    axes.set(xlabel=steps if along == "step" else along, ylabel=measure)
    _title(figure, settings[0].task)
    _legend(figure, entries)
    return figure


@_styled
def estimates(task: str, rows: Sequence[Row], key: str, measure: str) -> Figure:
    """Each method's IQM within its interval, with the number of its seeds. Controls are hollow."""
    counts = [sorted(set(np.atleast_1d(row.get("seeds", [])).tolist())) for row in rows]
    seeds = [f" (n={each[0]}{f'-{each[-1]}' * (len(each) > 1)})" if each else "" for each in counts]
    figure, axes = _named_rows([row["method"] + own for row, own in zip(rows, seeds, strict=True)])
    for place, row in enumerate(rows):
        colour = GREY if row["control"] else COLOURS[0]
        if row.get(f"{key}_low") is not None:
            axes.plot([row[f"{key}_low"], row[f"{key}_high"]], [place] * 2, "|-", color=colour, markersize=5)
        axes.plot(row[key], place, "o", color=colour, markerfacecolor="white" if row["control"] else colour)
    figure.supxlabel(f"{measure}: IQM and 95% interval", fontsize=8)
    _title(figure, task)
    return figure


@_styled
def accuracies(task: str, rows: Sequence[Row]) -> Figure:
    figure, axes = _named_rows([f"{row['method']} (n={row['seeds']})" for row in rows])
    places, lengths = range(len(rows)), np.array([row["length_accuracy"] for row in rows], float)
    entries = {"chance": axes.axvline(0.5, color="black", linestyle=":")}
    if not np.isnan(lengths).all():
        (entries["by length"],) = axes.plot(lengths, places, "s", color=GREY, markerfacecolor="white", markersize=5.5)
    (entries["held out"],) = axes.plot([row["heldout_accuracy"] for row in rows], places, "o", color=COLOURS[0])
    axes.set(xlabel="pairs in the right order", xlim=(min(0.45, axes.get_xlim()[0]), 1.04))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _title(figure, task)
    _legend(figure, dict(reversed(entries.items())))
    return figure


@_styled
def metric_curves(setting: Setting, metrics: Sequence[str]) -> Figure:
    rows = -(-len(metrics) // 2)
    figure, panels = _figure(0.2 + 1.15 * rows, rows, min(2, len(metrics)))
    for axes, metric in zip(panels, metrics, strict=False):
        _band(axes, setting.runs, metric, "step", {"color": COLOURS[0]})
        name = metric.split("/")[-1].replace("eval_return", "true return").removeprefix("eval_")
        is_loss = metric.startswith("pretrain/") and "accuracy" not in name
        axes.set_title(_label(name.replace("_", " ") + " loss" * is_loss, 20))
    for unused in panels[len(metrics) :]:
        unused.remove()
    figure.supxlabel("snippet pairs" if metrics[0].startswith("pretrain/") else "environment steps", fontsize=8)
    return figure


@_styled
def reconstructions(inputs: np.ndarray, decoded: np.ndarray) -> Figure:
    """Images above their reconstructions; for vectors, both as lines over the standardised values."""
    if inputs.ndim > 2:
        figure, panels = _figure(0.1 + 6 / len(inputs), 2, len(inputs))
        for axes, image in zip(panels, np.concatenate([inputs, decoded]), strict=True):
            axes.imshow(image[-1], cmap="gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
        panels[0].set_ylabel("observed", fontsize=7)
        panels[len(inputs)].set_ylabel("decoded", fontsize=7)
        return figure
    rows = -(-len(inputs) // 2)
    figure, panels = _figure(0.3 + 0.8 * rows, rows, 2)
    for axes, observed, own in zip(panels, inputs, decoded, strict=False):
        entries = {"observed": axes.plot(observed, color=COLOURS[0])[0], "decoded": axes.plot(own, **look(0, True))[0]}
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    for axes in panels[-2:]:
        axes.set_xlabel("component", fontsize=7)
    figure.supylabel("standardised value", fontsize=8)
    _legend(figure, entries)
    return figure


@_styled
def weights(title: str, draws: np.ndarray, names: Sequence[str] | None) -> Figure:
    """The posterior of the largest weights, each with its central 90%."""
    draws = draws.reshape(-1, draws.shape[-1])
    largest = np.argsort(-np.abs(draws.mean(axis=0)))[:10]
    figure, axes = _named_rows(distinct([shorten(names[each], 44) if names else f"feature {each}" for each in largest]))
    axes.axvline(0, color="black", linewidth=0.6)
    for place, feature in enumerate(largest):
        _density(axes, draws[:, feature], place, COLOURS[0])
        axes.plot(np.quantile(draws[:, feature], [0.05, 0.95]), [place] * 2, "|-", color=COLOURS[0], markersize=5)
        axes.plot(draws[:, feature].mean(), place, "o", color=COLOURS[0])
    some = f" ({len(largest)} largest of {draws.shape[1]:,})" * (len(largest) < draws.shape[1])
    figure.supxlabel(f"weight{some}: mean and central 90%", fontsize=8)
    _title(figure, title)
    return figure


@_styled
def traces(draws: np.ndarray) -> Figure:
    """A few chains of the two weights with the largest means."""
    largest = np.argsort(-np.abs(draws.mean(axis=(0, 1))))[:2]
    figure, panels = _figure(0.4 + 0.8 * len(largest), len(largest))
    shown = np.arange(0, draws.shape[1], max(1, draws.shape[1] // 300))
    for axes, feature in zip(panels, largest, strict=True):
        axes.plot(shown, draws[:TRACED_CHAINS, shown, feature].T, linewidth=0.5)
        axes.set_ylabel(f"weight {feature}")
    panels[-1].set_xlabel(f"draw, in each of {min(TRACED_CHAINS, len(draws))} chains")
    return figure


def _density(axes: Axes, draws: np.ndarray, place: int, colour: str) -> Any:
    low, high = np.quantile(draws.astype(float), [0.005, 0.995])
    if np.isclose(low, high, atol=0):
        return None
    counts, edges = np.histogram(draws.astype(float), 24, (low, high))
    smooth = np.convolve(counts, [1, 2, 1], "same")
    height = 0.45 * smooth / smooth.max()
    x = (edges[1:] + edges[:-1]) / 2
    return axes.fill_between(x, place - height, place + height, color=colour, alpha=0.25, linewidth=0)


@_styled
def bounds(policies: Sequence[Row], delta: float, draws: Mapping[int, np.ndarray] = {}, title: str = "") -> Figure:
    """Each policy's posterior return, where its `draws` are known, with its mean and a line back to its bound."""
    names = distinct([shorten(row["name"], 38) for row in policies])
    figure, axes = _named_rows(
        [name + " (suspect)" * row["suspect"] for name, row in zip(names, policies, strict=True)]
    )
    places, means = np.arange(len(policies)), np.array([row["mean"] for row in policies])
    suspect, crowded = np.array([row["suspect"] for row in policies]), len(policies) > MOST_NAMED
    colours, size = [COLOURS[each] for each in suspect.tolist()], 12 * min(1, MOST_NAMED / len(policies))
    entries: Row = {"posterior mean": Line2D([], [], color=COLOURS[0], marker="o", linestyle="")}
    if policies[0]["lower_bound"] is not None:
        lows = [row["lower_bound"] for row in policies]
        axes.hlines(places, lows, means, colours, rasterized=crowded)
        axes.scatter(lows, places, 3 * size, colours, marker="|", rasterized=crowded)
        entries[f"{100 * delta:g}% bound"] = Line2D([], [], color=COLOURS[0], marker="|", markersize=6, linestyle="")
    axes.scatter(means[~suspect], places[~suspect], size, COLOURS[0], rasterized=crowded, zorder=3)
    if suspect.any():
        entries["suspect"] = axes.scatter(means[suspect], places[suspect], 18, COLOURS[1], marker="x", zorder=3)
    for place, own in draws.items():
        if shape := _density(axes, own, place, colours[place]):
            entries.setdefault("posterior", shape)
    typical = np.median(np.abs(means))
    if (
        uneven := np.abs(means).max() > 20 * typical > 0
    ):  # one policy that exploits the reward must not flatten the rest
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)), linscale=2)
        axes.locator_params("x", numticks=4)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: EngFormatter(sep="")(value)))
    axes.set_xlabel("learned return" + " (log scale)" * bool(uneven))
    if title:
        _title(figure, title)
    _legend(figure, entries)
    return figure
