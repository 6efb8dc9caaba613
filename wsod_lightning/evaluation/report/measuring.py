"""One pass over a dataset gives every method's curves and each image's scores. Each file is read once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsod_lightning.data.files import list_files, require
from wsod_lightning.data.masks import read_map_for, read_mask
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.metrics import LEVELS, STATISTICS, measure_with_curves, summarise
from wsod_lightning.evaluation.report.sources import Files
from wsod_lightning.evaluation.report.table import Dataset, Method, Table, Trial
from wsod_lightning.threads import in_threads

_SAME = 1e-5  # above the rounding of single precision


@dataclass
class Measured:
    """A method on a dataset."""

    curves: np.ndarray  # [precision, recall and F; threshold], the mean over images and seeds
    maps: dict[str, Path]  # the first seed's, as are the scores
    scores: dict[str, tuple[float, float]]  # each image's S and MAE


def measure_dataset(dataset: Dataset, files: Files, table: Table) -> dict[Method, Measured]:
    """Also gives the trials of saved maps their metrics. A run keeps those that it recorded."""
    trials = [(method, trial) for method in table.methods for trial in method.trials.get(dataset, [])]
    maps = {trial: found for _, trial in trials if (found := _find_maps(trial, files, table.notes))}
    if not maps:
        return {}

    def measure_image(name: str) -> list[tuple[np.ndarray, np.ndarray]]:
        mask, results = read_mask(files.masks[name]), []
        for trial, paths in maps.items():
            prediction = read_map_for(mask, paths[name])
            # Weighted F takes most of the time, and a run has it already.
            results.append(measure_with_curves(prediction, mask, weighted_f=not trial.run))
        return results

    names = list(files.masks)
    totals = {trial: (np.zeros(STATISTICS), np.zeros((3, LEVELS))) for trial in maps}
    scores: dict[Trial, dict[str, tuple[float, float]]] = {trial: {} for trial in maps}
    for name, results in zip(names, in_threads(measure_image, names, f"Scoring {dataset.title}"), strict=True):
        for trial, (statistics, curves) in zip(maps, results, strict=True):
            totals[trial][0][:] += statistics
            totals[trial][1][:] += curves
            scores[trial][name] = float(statistics[0]), float(statistics[1])

    seeds: dict[Method, list[Trial]] = {}
    for method, trial in (pair for pair in trials if pair[1] in maps):
        metrics = summarise(totals[trial][0] / len(names))
        if any(abs(value - trial.metrics.get(metric, value)) > _SAME for metric, value in metrics.items()):
            table.notes.append(
                f"The maps in {trial.maps} no longer give the figures that their run recorded. The table has the "
                "run's figures, and the maps are left out of curves and pictures."
            )
            continue
        trial.metrics = metrics | trial.metrics
        seeds.setdefault(method, []).append(trial)
    return {
        method: Measured(np.mean([totals[trial][1] for trial in kept], 0) / len(names), maps[kept[0]], scores[kept[0]])
        for method, kept in seeds.items()
    }


def _find_maps(trial: Trial, files: Files, notes: list[str]) -> dict[str, Path]:
    try:
        found = list_files(trial.maps)
        maps = require(files.masks, found, "map", trial.maps)
    except WsodError as error:  # saved maps were found complete, so this is a run
        notes.append(f"A run's maps are left out of curves and pictures, but its figures stand. {error}")
        return {}
    if unscored := [name for name in found if name not in maps]:
        notes.append(f"{trial.maps} has maps without a mask, not scored: {len(unscored)}, such as {unscored[0]}.")
    return maps
