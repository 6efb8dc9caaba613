"""One pass over a dataset gives every method's curves and each image's scores. Each file is read once."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from wsod_lightning.data.files import list_files, require
from wsod_lightning.data.masks import read_map_for, read_mask
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.metrics import LEVELS, STATISTICS, measure_with_curves, summarise
from wsod_lightning.evaluation.report.comparison import Comparison, Trial
from wsod_lightning.evaluation.report.datasets import Dataset
from wsod_lightning.threads import in_threads

_SAME = 1e-5  # above the rounding of single precision


def measure_maps(comparison: Comparison) -> None:
    """Also gives each trial the metrics that it lacks. A run keeps those that it recorded."""
    for dataset in (dataset for dataset in comparison.datasets if dataset.masks):
        trials = [trial for trial in comparison.trials if trial.dataset is dataset]
        if maps := {trial: found for trial in trials if (found := _find_maps(trial, comparison.notes))}:
            comparison.notes += _measure(dataset, maps)


def _find_maps(trial: Trial, notes: list[str]) -> dict[str, Path]:
    try:
        found = list_files(trial.folder)
        maps = require(trial.dataset.masks, found, "map", trial.folder)
    except WsodError as error:  # saved maps were found complete, so this is a run
        notes.append(f"A run's maps are left out of curves and pictures, but its figures stand. {error}")
        return {}
    if unscored := [name for name in found if name not in maps]:
        notes.append(f"{trial.folder} has maps without a mask, not scored: {len(unscored)}, such as {unscored[0]}.")
    return maps


def _measure(dataset: Dataset, maps: Mapping[Trial, dict[str, Path]]) -> Iterator[str]:
    def measure_image(name: str) -> list[tuple[np.ndarray, np.ndarray]]:
        mask = read_mask(dataset.masks[name], dataset.object_values)
        return [  # weighted F takes most of the time, and a run has it already
            measure_with_curves(read_map_for(mask, files[name]), mask, weighted_f=not trial.metrics)
            for trial, files in maps.items()
        ]

    names = list(dataset.masks)
    totals, curve_totals = np.zeros((len(maps), STATISTICS)), np.zeros((len(maps), 3, LEVELS))
    for name, results in zip(names, in_threads(measure_image, names, f"Scoring {dataset.title}"), strict=True):
        for row, (trial, (statistics, curves)) in enumerate(zip(maps, results, strict=True)):
            totals[row] += statistics
            curve_totals[row] += curves
            trial.scores[name] = float(statistics[0]), float(statistics[1])
    for trial, total, curves in zip(maps, totals, curve_totals, strict=True):
        metrics = summarise(total / len(names))
        if all(abs(value - trial.metrics.get(metric, value)) <= _SAME for metric, value in metrics.items()):
            trial.metrics, trial.maps, trial.curves = metrics | trial.metrics, maps[trial], curves / len(names)
        else:
            yield (
                f"The maps in {trial.folder} no longer give the figures that their run recorded. The table has the "
                "run's figures, and the maps are left out of curves and pictures."
            )
