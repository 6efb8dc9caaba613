"""pydensecrf's side of crf_speed.py, which runs it under Python 3.11 or 3.12: pydensecrf builds on no later one."""

import json
import sys
import time

import numpy as np
from pydensecrf.densecrf import DenseCRF2D


def refine(photo: np.ndarray, saliency: np.ndarray, settings: dict) -> np.ndarray:
    size, scale = settings["size"], settings["size"] / 256
    foreground = saliency.ravel().astype(np.float32) / 255
    probability = np.stack([1 - foreground, foreground])
    crf = DenseCRF2D(size, size, 2)
    crf.setUnaryEnergy(-np.log(probability + 1e-8) * (1 + np.exp(-probability)) / 1.05)
    crf.addPairwiseGaussian(settings["gaussian_sxy"] * scale, settings["gaussian_weight"])
    crf.addPairwiseBilateral(
        settings["bilateral_sxy"] * scale, settings["bilateral_srgb"], photo, settings["bilateral_weight"]
    )
    return np.rint(255 * np.asarray(crf.inference(settings["iterations"]))[1]).astype(np.uint8).reshape(size, size)


if __name__ == "__main__":
    path, settings = sys.argv[1], json.loads(sys.argv[2])
    pairs = list(zip(*np.load(path).values(), strict=True))
    start = time.perf_counter()
    refined = [refine(photo, saliency, settings) for photo, saliency in pairs]
    seconds = time.perf_counter() - start
    np.savez(path, refined=refined, seconds=seconds)
