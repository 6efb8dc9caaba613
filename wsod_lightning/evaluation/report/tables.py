"""A comparison's figures over its seeds. A frame of cells has one row for each figure that a table shows."""

from statistics import fmean

import pandas as pd

from wsod_lightning.data.tables import escape_formula
from wsod_lightning.evaluation.metrics import HEADINGS, METRICS
from wsod_lightning.evaluation.report.comparison import Comparison
from wsod_lightning.evaluation.report.names import differing_settings, one_line

ROUND_METRICS = ("s_measure", "mae")
_ERROR = "mae"  # the one metric where lower is better


def heading(metric: str) -> str:
    return f"{HEADINGS[metric]} {'↓' if metric == _ERROR else '↑'}"


def score_cells(comparison: Comparison) -> pd.DataFrame:
    """By method, dataset and metric. All that tie as printed are the `best`; a lone one is not."""
    trials = sorted(comparison.trials, key=lambda trial: comparison.datasets.index(trial.dataset))
    rows = [
        (trial.method, trial.dataset.title, metric, trial.seed, trial.metrics.get(metric))
        for trial in trials
        for metric in METRICS
    ]
    cells = _over_seeds(pd.DataFrame(rows, columns=["method", "dataset", "metric", "seed", "value"]))
    printed = cells["mean"].map(lambda mean: round(mean, 3))
    merit = printed.where(cells.index.get_level_values("metric") != _ERROR, -printed)
    rivals = merit.groupby(["dataset", "metric"])
    return cells.assign(best=(merit == rivals.transform("max")) & (rivals.transform("size") > 1))


def round_cells(comparison: Comparison) -> pd.DataFrame:
    """How good the pseudo labels were, by method, round and metric, for the runs that had audit masks."""
    rows = [
        (method, number, metric, run.seed, scores[metric])
        for method, runs in comparison.methods.items()
        for run in runs
        for number, scores in enumerate(run.rounds)
        for metric in ROUND_METRICS
    ]
    return _over_seeds(pd.DataFrame(rows, columns=["method", "round", "metric", "seed", "value"]))


def costs(comparison: Comparison) -> pd.DataFrame:
    """By method, the mean over its seeds. Saved maps have none, and a column that no method needs is left out."""
    rows = {}
    for method, runs in comparison.methods.items():
        seeds = {run.seed: run for run in reversed(runs)}.values()  # of two with one seed, the first
        columns: dict[str, list[float | None]] = {
            "parameters": [run.parameters for run in seeds],
            "training seconds": [run.seconds for run in seeds],
            "corrections": [sum(run.corrections.values()) for run in seeds],
        }
        rows[method] = {
            key: fmean(known)
            for key, values in columns.items()
            if (known := [each for each in values if each is not None])
        }
    frame = pd.DataFrame(list(rows.values()), list(rows))
    return frame.loc[:, frame.any()]


def cost_texts(comparison: Comparison) -> dict[str, dict[str, str]]:
    """By heading and method."""
    forms = {
        "parameters": ("Parameters", lambda count: f"{count / 1e6:.1f} M" if count >= 1e6 else f"{count / 1e3:.1f} k"),
        "training seconds": ("Training time", lambda time: f"{time / 60:.1f} min" if time >= 60 else f"{time:.0f} s"),
        "corrections": ("Corrections", lambda count: f"{count:.0f}"),
    }
    return {forms[key][0]: column.dropna().map(forms[key][1]).to_dict() for key, column in costs(comparison).items()}


def settings(comparison: Comparison) -> dict[str, dict[str, str]]:
    """Those that differ, by key and method. A method that lacks one has no entry."""
    runs = {method: runs[0] for method, runs in comparison.methods.items() if runs}
    return {
        one_line(key): {
            method: one_line(value) for method, value in zip(runs, values, strict=True) if value is not None
        }
        for key, values in differing_settings(list(runs.values())).items()
    }


def scores_csv(comparison: Comparison, cells: pd.DataFrame) -> str:
    """Every metric, unrounded; then the costs, and the settings that differ."""
    columns = pd.MultiIndex.from_product([[dataset.title for dataset in comparison.datasets], METRICS])
    seeds = pd.Series({method: comparison.seeds[method] for method in comparison.methods}, name="seeds")
    frame = seeds.rename_axis("method").to_frame().join(_wide(cells, columns)).join(costs(comparison))
    differing = pd.DataFrame(settings(comparison), dtype=object).map(escape_formula, na_action="ignore")
    return _csv(frame.join(differing.add_prefix("setting ")))


def rounds_csv(cells: pd.DataFrame) -> str:
    return _csv(_wide(cells, pd.MultiIndex.from_product([ROUND_METRICS])))


def _over_seeds(values: pd.DataFrame) -> pd.DataFrame:
    """Each cell's `mean`, sample `deviation`, `seeds` and `text`. A figure that one of its seeds lacks has no cell."""
    keys = list(values.columns.drop(["seed", "value"]))
    groups = values.drop_duplicates([*keys, "seed"]).astype({"value": float}).groupby(keys, sort=False)["value"]
    cells = groups.agg(mean="mean", deviation="std", seeds="count")[groups.count() == groups.size()]
    texts = [f"{mean:.3f} ± {deviation:.3f}" if seeds > 1 else f"{mean:.3f}" for mean, deviation, seeds in cells.values]
    return cells.assign(text=texts)


def _wide(cells: pd.DataFrame, columns: pd.MultiIndex) -> pd.DataFrame:
    """The last levels of the index become these columns, each with its deviation beside it."""
    levels = list(range(-columns.nlevels, 0))
    wide = cells[["mean", "deviation"]].unstack(levels).reindex(cells.index.droplevel(levels).unique())
    suffixes = {"mean": "", "deviation": " deviation"}
    return pd.DataFrame(
        {" ".join(key) + suffixes[kind]: wide.get((kind, *key)) for key in columns for kind in suffixes}
    )


def _csv(frame: pd.DataFrame) -> str:
    frame = frame.rename(columns=escape_formula).rename(index=escape_formula, level="method")
    return "\ufeff" + frame.to_csv(lineterminator="\r\n")  # without the BOM, Excel shows accented names garbled
