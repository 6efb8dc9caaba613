"""Whether the confidence of `wsod annotate` is worth sorting by: its rank correlation with each mask's true IoU.

DATASET is the --out of `wsod annotate`, and MASKS holds human masks as <word>/<name>.png.
"""

import argparse
from pathlib import Path

import numpy as np
from runs import print_table
from scipy.stats import bootstrap, spearmanr

from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.inference.objects import SOLID


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    return spearmanr(first, second).statistic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("masks", type=Path)
    args = parser.parse_args()

    dataset, rows = open_dataset(args.dataset), []
    for entry in dataset.entries:
        if (path := args.masks / entry.word / f"{entry.image}.png").exists():
            ours, true = read_map(dataset.mask(entry)) >= SOLID, read_mask(path) >= SOLID
            rows.append([entry.confidence, ours.mean(), (ours & true).sum() / (ours | true).sum()])
    confidence, area, iou = np.array(rows).T

    table = []
    for name, key in ("confidence", confidence), ("the mask's area", area):
        low, high = bootstrap(
            (key, iou), correlation, paired=True, n_resamples=500, method="percentile", rng=0
        ).confidence_interval
        fifths = " ".join(f"{part.mean():.2f}" for part in np.array_split(iou[key.argsort(kind="stable")], 5))
        scores = (
            f"{correlation(key, iou):.3f}",
            f"{low:.2f} to {high:.2f}",
            f"{correlation(key[area > 0], iou[area > 0]):.3f}",
        )
        table.append([name, *scores, fifths])
    print(f"{len(iou)} masks, {(area == 0).sum()} of them empty. Mean IoU {iou.mean():.3f}.")
    print_table(["sorted by", "Spearman", "95% interval", "without empty masks", "mean IoU of each fifth"], table)


if __name__ == "__main__":
    main()
