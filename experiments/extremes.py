"""The two ends of an object's size: photos that it nearly fills, and drawn scenery that has none."""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from runs import print_table

from wsod_lightning import Predictor
from wsod_lightning.data.demo import backdrop
from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.images import read_image
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.metrics import s_measure_and_mae

LARGE = 0.17  # of a photo. A smaller object has too few pixels for a close-up


def close_ups(dataset: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Photos and their masks, cropped so tightly that the frame often cuts the object."""
    rng, masks = np.random.default_rng(0), find_masks(dataset)
    for sample in find_samples(dataset, depth=False):
        mask = read_mask(masks[sample.name])
        if len(places := np.argwhere(mask > 127)) > LARGE * mask.size:
            first, last = places.min(0), places.max(0)
            start = first - (last - first) * rng.uniform([0.02, -0.08], 0.15)
            stop = last + (last - first) * rng.uniform([-0.25, -0.08], [0.1, 0.15])
            box = tuple(map(slice, start.clip(0).astype(int), stop.astype(int), strict=True))
            yield read_image(sample.image)[box], mask[box]


def scenery(seed: int) -> np.ndarray:
    """The demo's landscapes and rooms, without their objects."""
    rng = np.random.default_rng(seed)
    return to_uint8(backdrop(rng, 300, 400, 300 * rng.uniform(0.25, 0.5)).colour.clip(0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="photos with masks")
    parser.add_argument("--model", type=Path, help="default: the ready model")
    parser.add_argument("--images", type=int, default=100)
    args = parser.parse_args()

    predictor, pairs = Predictor.load(args.model), islice(close_ups(args.dataset), args.images)
    scores = np.array([s_measure_and_mae(to_uint8(predictor(photo)), mask) for photo, mask in pairs])
    print_table(["close-ups", "S", "MAE"], [[len(scores), *scores.mean(0).tolist()]])
    marked = np.array([(predictor(scenery(seed)) >= 0.5).mean() for seed in range(args.images)])
    print_table(["drawn scenery", "empty maps", "marked"], [[len(marked), (marked == 0).sum(), f"{marked.mean():.2%}"]])


if __name__ == "__main__":
    main()
