"""`wsod score`: a folder of maps against a folder of masks."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from wsod_lightning.data.folders import find_masks, list_files, require
from wsod_lightning.data.images import check_same_view, read_map, read_mask
from wsod_lightning.evaluation.metrics import STATISTICS, measure, summarise

_QUEUED = 256  # pairs handed to the pool at a time, so that memory does not grow with the dataset
_MAX_THREADS = 8  # decoding and OpenCV release the GIL, but the rest does not


@dataclass(frozen=True)
class Score:
    metrics: dict[str, float]
    images: int
    unscored: list[str]  # the predictions that have no mask


def score_folders(predictions: str | Path, masks: str | Path) -> Score:
    """Two folders, where every mask needs a prediction of its name, or two files. The sum runs in name order."""
    if Path(predictions).is_file() and Path(masks).is_file():
        return Score(summarise(_measure_files((Path(predictions), Path(masks)))), 1, [])
    truths, maps = find_masks(masks), list_files(predictions)
    require(truths, maps, "prediction", Path(predictions))
    pairs = [(maps[name], mask) for name, mask in truths.items()]

    total = sum(in_threads(_measure_files, pairs, "Scoring"), np.zeros(STATISTICS))
    return Score(summarise(total / len(pairs)), len(pairs), [name for name in maps if name not in truths])


def in_threads(work: Callable[[Any], Any], images: Sequence[Any], title: str) -> Iterator[Any]:
    """`work` on each of `images`, in order, behind a progress bar."""
    with (
        ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), _MAX_THREADS)) as pool,
        tqdm(total=len(images), desc=title, unit="image", leave=False, disable=None) as progress,
    ):
        for start in range(0, len(images), _QUEUED):
            for result in pool.map(work, images[start : start + _QUEUED]):
                yield result
                progress.update()


def _measure_files(pair: tuple[Path, Path]) -> np.ndarray:
    prediction, mask = read_map(pair[0]), read_mask(pair[1])
    check_same_view(mask.shape, pair[1], prediction.shape, "its prediction")
    return measure(prediction, mask)
