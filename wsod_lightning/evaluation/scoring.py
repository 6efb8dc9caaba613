"""`wsod score`: a folder of maps against a folder of masks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from wsod_lightning.data.files import list_files, require
from wsod_lightning.data.folders import find_masks
from wsod_lightning.data.masks import read_map_for, read_mask
from wsod_lightning.evaluation.metrics import STATISTICS, measure, summarise
from wsod_lightning.threads import in_threads


@dataclass(frozen=True)
class Score:
    metrics: dict[str, float]
    images: int
    unscored: list[str]  # the predictions that have no mask


def score_folders(predictions: str | Path, masks: str | Path, object_values: Collection[int] = ()) -> Score:
    """Two folders, where every mask needs a prediction of its name, or two files. The sum runs in name order."""
    if Path(predictions).is_file() and Path(masks).is_file():
        return Score(score_pairs([(Path(predictions), Path(masks))], object_values), 1, [])
    truths, maps = find_masks(masks), list_files(predictions)
    require(truths, maps, "prediction", Path(predictions))
    pairs = [(maps[name], mask) for name, mask in truths.items()]
    return Score(score_pairs(pairs, object_values), len(pairs), [name for name in maps if name not in truths])


def score_pairs(pairs: Sequence[tuple[Path, Path]], object_values: Collection[int] = ()) -> dict[str, float]:
    """Of (prediction, mask) files."""
    return summarise(
        sum(in_threads(partial(_measure_files, object_values), pairs, "Scoring"), np.zeros(STATISTICS)) / len(pairs)
    )


def _measure_files(object_values: Collection[int], pair: tuple[Path, Path]) -> np.ndarray:
    mask = read_mask(pair[1], object_values)
    return measure(read_map_for(mask, pair[0]), mask)
