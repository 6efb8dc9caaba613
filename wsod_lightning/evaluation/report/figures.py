"""The figures, sized for a paper's page. Draw and save them within `matplotlib.rc_context(STYLE)`."""

import io
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from wsod_lightning.evaluation.metrics import LEVELS
from wsod_lightning.evaluation.report.formats import heading
from wsod_lightning.evaluation.report.pictures import GAP, TILE, Comparison, Results
from wsod_lightning.evaluation.report.rounds import ROUND_METRICS, Rounds
from wsod_lightning.evaluation.report.table import Method

DPI = 240
STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "figure.constrained_layout.wspace": 0.06,
    "figure.constrained_layout.hspace": 0.06,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
}

# Okabe and Ito's colours, which colour-blind readers can tell apart, without the pale yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)))
_PANEL_WIDTH, _PANEL_HEIGHT, _PANELS_ACROSS = 3.2, 2.6, 3  # inches, and a count
_LETTER, _LINE = 0.068, 0.17  # inches that a legend's letter and line take

Styles = Mapping[Method, dict[str, Any]]


def line_styles(methods: Sequence[Method]) -> Styles:
    """A method looks the same in every figure. The first 35 all differ, and neighbours do in grey print too."""
    tested_first = sorted(methods, key=lambda method: not method.trials)  # they share the most figures
    return {
        method: {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}
        for number, method in enumerate(tested_first)
    }


def pr_curves(results: Results, styles: Styles) -> Figure:
    figure, panels = _panels(len(results), _drawn(results, styles))
    for axes, (dataset, methods) in zip(panels, results.items(), strict=True):
        for method, measured in methods.items():
            axes.plot(measured.curves[1], measured.curves[0], **styles[method])
        limits = _upper_range([measured.curves[0] for measured in methods.values()])
        axes.set(title=_wrapped(dataset.title, 40), xlabel="Recall", ylabel="Precision", ylim=limits)
        least = min(measured.curves[1].min() for measured in methods.values())
        axes.set_xlim(min(0.9, math.floor(10 * least) / 10), 1)
    return figure


def f_curves(results: Results, styles: Styles) -> Figure:
    figure, panels = _panels(len(results), _drawn(results, styles))
    for axes, (dataset, methods) in zip(panels, results.items(), strict=True):
        for method, measured in methods.items():
            axes.plot(measured.curves[2], **styles[method])
        limits = _upper_range([measured.curves[2] for measured in methods.values()])
        axes.set(title=_wrapped(dataset.title, 40), xlabel="Threshold", ylabel="F-measure", ylim=limits)
        axes.set_xlim(0, LEVELS - 1)
    return figure


def label_curves(rounds: Rounds, styles: Styles) -> Figure:
    figure, panels = _panels(len(ROUND_METRICS), {method: styles[method] for method in rounds})
    last = max(map(len, rounds.values())) - 1
    for axes, metric in zip(panels, ROUND_METRICS, strict=True):
        for method, history in rounds.items():
            # Labels that are never refreshed stay as they began.
            cells = [each[metric] for each in history] * (last + 1 if len(history) == 1 else 1)
            mean, deviation = np.array([(cell.mean, cell.deviation or 0) for cell in cells]).T
            axes.plot(mean, marker="o", markersize=3, markevery=list(range(len(history))), **styles[method])
            band = {"color": styles[method]["color"], "alpha": 0.15, "linewidth": 0}
            axes.fill_between(range(len(cells)), mean - deviation, mean + deviation, **band)
        axes.set(xlabel="Round", ylabel=f"{heading(metric)} of the pseudo labels")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def side_by_side(comparison: Comparison) -> Figure:
    """One picture, so that many methods cost no more to draw than a few, with captions that stay text."""
    padded = [np.pad(row, ((0, GAP), (0, 0), (0, 0)), constant_values=255) for row in comparison.rows.values()]
    mosaic = np.vstack(padded)
    figure = Figure((mosaic.shape[1] / DPI, mosaic.shape[0] / DPI))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(mosaic, interpolation="none")
    axes.set_axis_off()
    for column, name in enumerate(comparison.columns):
        middle = column * (TILE + GAP) + TILE / 2
        axes.text(middle, len(mosaic) + GAP, _wrapped(name, 17), ha="center", va="top", fontsize=7)
    top = 0
    for dataset, rows in groupby(zip(comparison.rows, padded, strict=True), lambda pair: pair[0].dataset):
        height = sum(len(row) for _, row in rows)
        title = _wrapped(dataset.title, max(8, round(height / DPI / _LETTER)))
        axes.text(-3 * GAP, top + height / 2, title, ha="right", va="center", rotation=90, multialignment="center")
        axes.plot([-2 * GAP] * 2, [top, top + height - 2 * GAP], "0.5", linewidth=0.6, clip_on=False, scalex=False)
        top += height
    return figure


def rendered(figure: Figure, suffix: str) -> bytes:
    file = io.BytesIO()
    undated = {"CreationDate": None} if suffix == "pdf" else None
    figure.savefig(file, format=suffix, dpi=DPI, bbox_inches="tight", pad_inches=0.04, metadata=undated)
    return file.getvalue()


def _drawn(results: Results, styles: Styles) -> Styles:
    return {method: style for method, style in styles.items() if any(method in each for each in results.values())}


def _panels(count: int, styles: Styles) -> tuple[Figure, list[Axes]]:
    """A grid of panels above one legend."""
    down = math.ceil(count / _PANELS_ACROSS)
    across = math.ceil(count / down)
    width = across * _PANEL_WIDTH
    labels = [textwrap.fill(method.name, round((width - 0.6) / _LETTER)) for method in styles]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(labels), int(width / (longest * _LETTER + 0.6))))
    columns = math.ceil(len(labels) / math.ceil(len(labels) / columns))  # as few as fill the same rows
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure = Figure((width, down * _PANEL_HEIGHT + lines * _LINE), layout="constrained")
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, handlelength=2.8, columnspacing=1.2)
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)]


def _upper_range(curves: Sequence[np.ndarray]) -> tuple[float, float]:
    """Where the curves differ. They all plunge at the lowest thresholds, which would squeeze the rest."""
    low, high = min(np.median(curve) for curve in curves), max(curve.max() for curve in curves)
    return max(0, math.floor(10 * low - 2) / 10), min(1.005, math.ceil(20 * high + 0.5) / 20)


def _wrapped(name: str, width: int) -> str:
    """Broken between settings, or else after an `=`, before it is within a word."""
    parts = [name] if len(name) <= width else re.split(r"(?<=[,:]) ", name)
    parts = [
        piece for part in parts for piece in ([part] if len(part) <= width else re.split(r"(?<=[=.])(?!\d)", part))
    ]
    return "\n".join(line for part in parts for line in textwrap.wrap(part, width))
