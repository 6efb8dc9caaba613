"""A refresh's CRF, the start of its workers included, against a serial pydensecrf loop on the same images."""

import argparse
import time
from pathlib import Path

import numpy as np

from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.images import read_image
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import resize
from wsod_lightning.pseudo_labels.crf import DenseCrf
from wsod_lightning.pseudo_labels.refiner_pool import refine_all
from wsod_lightning.threads import cores

SIZE = 352, 352


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="photos with masks, which stand in for the maps")
    args = parser.parse_args()
    masks, crf = find_masks(args.dataset), DenseCrf()
    pairs = [
        (resize(read_image(sample.image), SIZE), resize(resize(read_mask(masks[sample.name]), (22, 22)), SIZE))
        for sample in find_samples(args.dataset, depth=False)
    ]

    start = time.perf_counter()
    serial = [crf(*pair) for pair in pairs]
    middle = time.perf_counter()
    pooled = list(refine_all(crf, pairs, cores()))
    loop, pool = middle - start, time.perf_counter() - middle
    np.testing.assert_array_equal(serial, pooled)
    print(f"{len(pairs)} images: the loop {loop:.1f} s, {cores()} workers {pool:.1f} s, {loop / pool:.2f}x")


if __name__ == "__main__":
    main()
