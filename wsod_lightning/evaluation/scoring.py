"""`wsod score`: a folder of maps against a folder of masks."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from wsod_lightning.data.folders import find_masks, list_files, require
from wsod_lightning.data.images import read_map, read_mask
from wsod_lightning.evaluation.metrics import STATISTICS, measure, summarise

_QUEUED = 256  # pairs handed to the pool at a time, so that memory does not grow with the dataset
_MAX_THREADS = 8  # decoding and OpenCV release the GIL, but the rest does not


@dataclass(frozen=True)
class Score:
    metrics: dict[str, float]
    images: int
    unscored: list[str]  # the predictions that have no mask


def score_folders(predictions: str | Path, masks: str | Path) -> Score:
    """Every mask needs a prediction of the same name. The sum runs in name order, whatever the number of cores."""
    truths, maps = find_masks(masks), list_files(predictions)
    require(truths, maps, "prediction", Path(predictions))
    pairs = [(maps[name], mask) for name, mask in truths.items()]

    total = np.zeros(STATISTICS)
    with (
        ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), _MAX_THREADS)) as pool,
        tqdm(total=len(pairs), desc="Scoring", unit="image", leave=False, disable=None) as progress,
    ):
        for start in range(0, len(pairs), _QUEUED):
            for statistics in pool.map(_measure_files, pairs[start : start + _QUEUED]):
                total += statistics
                progress.update()
    return Score(summarise(total / len(pairs)), len(pairs), [name for name in maps if name not in truths])


def _measure_files(pair: tuple[Path, Path]) -> np.ndarray:
    return measure(read_map(pair[0]), read_mask(pair[1]))
