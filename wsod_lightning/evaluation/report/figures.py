"""The figures, sized for a paper's page."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from wsod_lightning.evaluation.report.comparison import Comparison
from wsod_lightning.evaluation.report.pictures import GAP, TILE, Example, Tiles
from wsod_lightning.evaluation.report.tables import ROUND_METRICS, heading

_DPI = 240
_STYLE = Path(__file__).with_name("templates") / "paper.mplstyle"

# Okabe and Ito's colours, which colour-blind readers can tell apart, without the pale yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)))
_PANEL_WIDTH, _PANEL_HEIGHT, _PANELS_ACROSS = 3.2, 2.6, 3  # inches, and a count
_LETTER, _LINE = 0.068, 0.17  # inches that a legend's letter and line take


def draw(
    comparison: Comparison, rounds: pd.DataFrame, examples: Sequence[Example], tiles: Tiles
) -> tuple[dict[str, bytes], list[str]]:
    """The figures' files by name, and what matplotlib warned of."""
    drawn = {}
    with matplotlib.rc_context(fname=_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        if comparison.measured():
            drawn["pr_curves"], drawn["f_curves"] = curves(comparison)
        if not rounds.empty:
            drawn["pseudo_labels"] = label_curves(comparison, rounds)
        if examples:
            drawn["comparison"] = side_by_side(comparison, examples, tiles)
        files = {f"{name}.{suffix}": content for name in drawn for suffix, content in _rendered(drawn[name])}
    font = "The figures' font lacks letters of a name. Give another with NAME=PATH, or set font.family in matplotlibrc."
    return files, [font if str(each.message).startswith("Glyph") else str(each.message) for each in caught]


def curves(comparison: Comparison) -> tuple[Figure, Figure]:
    """Precision against recall, and F against the threshold."""
    measurements = comparison.measured()
    styles = _styles(comparison, {trial.method for trial in comparison.trials if trial.maps})
    (pr_figure, pr_panels), (f_figure, f_panels) = (_panels(len(measurements), styles) for _ in range(2))
    for pr_axes, f_axes, (dataset, measured) in zip(pr_panels, f_panels, measurements.items(), strict=True):
        means = [np.mean([seed.curves for seed in seeds], axis=0) for seeds in measured.values()]
        precision, recall, f_measure = np.stack(means, axis=1)
        for row, method in enumerate(measured):
            pr_axes.plot(recall[row], precision[row], **styles[method])
            f_axes.plot(f_measure[row], **styles[method])
        title, recalls = _wrapped(dataset.title, 40), (min(0.9, math.floor(10 * recall.min()) / 10), 1)
        pr_axes.set(title=title, xlabel="Recall", ylabel="Precision", xlim=recalls, ylim=_upper_range(precision))
        f_axes.set(title=title, xlabel="Threshold", ylabel="F-measure", xlim=(0, 255), ylim=_upper_range(f_measure))
    return pr_figure, f_figure


def label_curves(comparison: Comparison, rounds: pd.DataFrame) -> Figure:
    styles = _styles(comparison, rounds.index.unique("method"))
    figure, panels = _panels(len(ROUND_METRICS), styles)
    for axes, metric in zip(panels, ROUND_METRICS, strict=True):
        for name, style in styles.items():
            mean, deviation = rounds.xs((name, metric), level=("method", "metric"))[["mean", "deviation"]].to_numpy().T
            # Labels that are never refreshed stay as they began.
            numbers = rounds.index.unique("round") if len(mean) == 1 else range(len(mean))
            line = np.resize(mean, len(numbers))
            axes.plot(line, marker="o", markersize=3, markevery=slice(len(mean)), **style)
            axes.fill_between(numbers, line - deviation, line + deviation, color=style["color"], alpha=0.15, lw=0)
        axes.set(xlabel="Round", ylabel=f"{heading(metric)} of the pseudo labels")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def side_by_side(comparison: Comparison, examples: Sequence[Example], tiles: Tiles) -> Figure:
    """One picture, so that many methods cost no more to draw than a few, with captions that stay text."""
    measured, kinds, rows = comparison.measured(), tiles.kinds(examples), {}
    methods = [each for each in comparison.methods if any(each in measured.get(dataset, {}) for dataset, _ in examples)]
    for example in examples:
        seeds = measured.get(example.dataset, {})
        maps = [seeds[method][0].maps[example.name] if method in seeds else None for method in methods]
        rows[example] = np.pad(tiles.row(example, kinds, maps), ((0, GAP), (0, 0), (0, 0)), constant_values=255)
    mosaic = np.vstack(list(rows.values()))

    figure = Figure((mosaic.shape[1] / _DPI, mosaic.shape[0] / _DPI))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(mosaic, interpolation="none")
    axes.set_axis_off()
    for column, name in enumerate([*kinds, *methods]):
        middle = column * (TILE + GAP) + TILE / 2
        axes.text(middle, len(mosaic) + GAP, _wrapped(name, 17), ha="center", va="top", fontsize=7)
    top = 0
    for dataset, shown in groupby(examples, lambda example: example.dataset):
        height = sum(len(rows[example]) for example in shown)
        title = _wrapped(dataset.title, max(8, round(height / _DPI / _LETTER)))
        axes.text(-3 * GAP, top + height / 2, title, ha="right", va="center", rotation=90, multialignment="center")
        axes.plot([-2 * GAP] * 2, [top, top + height - 2 * GAP], "0.5", linewidth=0.6, clip_on=False, scalex=False)
        top += height
    return figure


def _rendered(figure: Figure) -> Iterator[tuple[str, bytes]]:
    """As a PDF without a date, and as a PNG. The layout is slow to find, so it is found once."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    box = figure.get_tightbbox().padded(0.04)
    for suffix in "pdf", "png":
        file, undated = io.BytesIO(), {"CreationDate": None} if suffix == "pdf" else None
        figure.savefig(file, format=suffix, dpi=_DPI, bbox_inches=box, metadata=undated)
        yield suffix, file.getvalue()


def _styles(comparison: Comparison, drawn: Collection[str]) -> dict[str, dict]:
    """A method looks the same in every figure. The first 35 all differ, and neighbours do in grey print too."""
    return {
        method: {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}
        for number, method in enumerate(comparison.methods)
        if method in drawn
    }


def _panels(count: int, styles: dict[str, dict]) -> tuple[Figure, list[Axes]]:
    """A grid of panels above one legend."""
    down = math.ceil(count / _PANELS_ACROSS)
    across = math.ceil(count / down)
    width = across * _PANEL_WIDTH
    labels = [textwrap.fill(name, round((width - 0.6) / _LETTER)) for name in styles]
    lines = "\n".join(labels).splitlines()
    columns = max(1, min(len(labels), int(width / (max(map(len, lines)) * _LETTER + 0.6))))
    figure = Figure((width, down * _PANEL_HEIGHT + math.ceil(len(lines) / columns) * _LINE), layout="constrained")
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, handlelength=2.8, columnspacing=1.2)
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)]


def _upper_range(curves: np.ndarray) -> tuple[float, float]:
    """Where the curves differ. They all plunge at the lowest thresholds, which would squeeze the rest."""
    low, high = np.median(curves, axis=1).min(), curves.max()
    return max(0, math.floor(10 * low - 2) / 10), min(1.005, math.ceil(20 * high + 0.5) / 20)


def _wrapped(name: str, width: int) -> str:
    """Broken between settings, or else after an `=`, before it is within a word."""
    pieces = [name]
    for seam in r"(?<=[,:]) ", r"(?<=[=.])(?!\d)":
        pieces = [part for piece in pieces for part in (re.split(seam, piece) if len(piece) > width else [piece])]
    return "\n".join(line for piece in pieces for line in textwrap.wrap(piece, width))
