"""How well the review's clicks select, with a human mask standing in for the user.

    python experiments/review_clicks.py DATASET [--model FILE] [--photos N]

DATASET has RGB/ and by-word/<word>/. Each mask is begun empty, and each click lands deepest inside what is still wrong.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from wsod_lightning import Predictor
from wsod_lightning.annotation.review.selection import REACHES, USUAL_REACH, Selector
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.images import read_image
from wsod_lightning.data.masks import read_mask
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.refiner import load_refiner

CLICKS = 3


def iou(mask: np.ndarray, truth: np.ndarray) -> float:
    return (mask & truth).sum() / (mask | truth).sum()


def worst_point(mask: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    faults = [np.pad(fault, 1).view(np.uint8) for fault in (truth & ~mask, mask & ~truth)]
    depth = np.maximum(*(cv2.distanceTransform(fault, cv2.DIST_L2, 3)[1:-1, 1:-1] for fault in faults))
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    return (column + 0.5) / depth.shape[1], (row + 0.5) / depth.shape[0]


def scores(selector: Selector, truth: np.ndarray, reaches: list[int]) -> list[float]:
    """The IoU after each click, of which the best reach is kept."""
    mask, earlier, after = np.zeros_like(truth), [], []

    def clicked(point: tuple[float, float], reach: int) -> np.ndarray:
        try:
            return selector.toggled(mask, point, reach, earlier)
        except WsodError:
            return mask

    for _ in range(CLICKS):
        point = worst_point(mask, truth)
        mask = max((clicked(point, reach) for reach in reaches), key=lambda each: iou(each, truth))
        earlier.append(point)
        after.append(iou(mask, truth))
    return after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--photos", type=int, help="only the last N")
    args = parser.parse_args()
    predictor, refiner = Predictor.load(args.model), load_refiner()
    users = {"plain clicks": [USUAL_REACH], "each resized to its best": list(range(len(REACHES)))}
    results = {user: [] for user in users}
    for sample in find_samples(args.dataset, depth=False)[-(args.photos or 0) :]:
        selector = Selector(read_image(sample.image), predictor.features(sample.image), refiner)
        for path in args.dataset.glob(f"by-word/*/{sample.name}.png"):
            for user, reaches in users.items():
                results[user].append(scores(selector, read_mask(path) > 127, reaches))
    print(f"| mean IoU of {len(results['plain clicks'])} masks | 1 click | 2 | 3 |\n|---|---|---|---|")
    for user, rows in results.items():
        print(f"| {user} |", *(f"{mean:.2f} |" for mean in np.mean(rows, 0)))


if __name__ == "__main__":
    main()
