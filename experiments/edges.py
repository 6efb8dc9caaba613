"""Boundary IoU and S of a model's coarse maps: as they are, after the CRF, and after the refiner."""

import argparse
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnxruntime

from wsod_lightning import Predictor
from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.images import read_image
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.metrics import boundary_iou, s_measure_and_mae
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.pseudo_labels.crf import DenseCrf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a coarse model that needs no depth")
    parser.add_argument("datasets", type=Path, nargs="+", help="photos with masks")
    parser.add_argument("--refiner", type=Path, default=files("wsod_lightning.inference") / "refiner.onnx")
    args = parser.parse_args()
    predictor, crf = Predictor.load(args.model), DenseCrf()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    refiner = onnxruntime.InferenceSession(args.refiner, options)
    methods = {
        "coarse": lambda photo, logits: to_uint8(saliency_map(logits, photo.shape[:2])),
        "CRF": lambda photo, logits: crf(photo, methods["coarse"](photo, logits)),
        "refined": lambda photo, logits: refiner.run(None, {"photo": photo, "logits": logits[None, None]})[0],
    }

    print("| dataset | maps | boundary IoU | S | MAE | CPU ms |\n|---|---|---|---|---|---|")
    for dataset in args.datasets:
        masks, rows = find_masks(dataset), {name: [] for name in methods}
        for sample in find_samples(dataset, depth=False):
            photo, mask = read_image(sample.image), read_mask(masks[sample.name])
            logits = predictor.logits([predictor.read(sample.image).network_input])[0]
            for name, method in methods.items():
                start = time.thread_time()
                alpha = method(photo, logits)
                seconds = time.thread_time() - start
                rows[name].append([boundary_iou(alpha, mask), *s_measure_and_mae(alpha, mask), seconds])
        for name, figures in rows.items():
            boundary, s_measure, mae, seconds = np.mean(figures, axis=0)
            print(f"| {dataset.name} | {name} | {boundary:.3f} | {s_measure:.3f} | {mae:.3f} | {1000 * seconds:.0f} |")


if __name__ == "__main__":
    main()
