"""Boundary IoU and S of a model's coarse maps: as they are, after the CRF, and after the refiner."""

import argparse
import time
from pathlib import Path

import numpy as np

from wsod_lightning import Predictor
from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.metrics import boundary_iou, s_measure_and_mae
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.inference.refiner import load_refiner
from wsod_lightning.pseudo_labels.crf import DenseCrf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a coarse model that needs no depth")
    parser.add_argument("datasets", type=Path, nargs="+", help="photos with masks")
    parser.add_argument("--refiner", help="a refiner.onnx other than the package's")
    args = parser.parse_args()
    predictor, crf, refiner = Predictor.load(args.model, exact=True), DenseCrf(), load_refiner(args.refiner)
    methods = {
        "coarse": lambda photo, logits: to_uint8(saliency_map(logits, photo.shape[:2])),
        "CRF": lambda photo, logits: crf(photo, methods["coarse"](photo, logits)),
        "refined": refiner,
    }

    print("| dataset | maps | boundary IoU | S | MAE | CPU ms |\n|---|---|---|---|---|---|")
    for dataset in args.datasets:
        masks, rows = find_masks(dataset), {name: [] for name in methods}
        for sample in find_samples(dataset, depth=False):
            shot, mask = predictor.read(sample.image), read_mask(masks[sample.name])
            logits = predictor.logits([shot.network_input])[0]
            for name, method in methods.items():
                start = time.process_time()
                alpha = method(shot.view, logits)
                seconds = time.process_time() - start
                rows[name].append([boundary_iou(alpha, mask), *s_measure_and_mae(alpha, mask), seconds])
        for name, figures in rows.items():
            boundary, s_measure, mae, seconds = np.mean(figures, axis=0)
            print(f"| {dataset.name} | {name} | {boundary:.3f} | {s_measure:.3f} | {mae:.3f} | {1000 * seconds:.0f} |")


if __name__ == "__main__":
    main()
