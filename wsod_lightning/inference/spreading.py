"""Fills a picture from the pixels that can be trusted."""

import cv2
import numpy as np

_FAR = 0.02  # the weight of what lies further off, against that of a trusted neighbourhood


def spread(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """float32 [h, w, c]: at each pixel, the weighted mean of `values` over as wide a neighbourhood as it takes."""
    weights = np.repeat(weights[..., None] + np.float32(1e-12), values.shape[2], axis=2)
    return _spread(values * weights, weights).reshape(values.shape)


def _spread(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    height, width = sums.shape[:2]
    if height == width == 1:
        return sums / weights
    sums, weights = cv2.pyrDown(sums), cv2.pyrDown(weights)
    coarse = (sums + _FAR * _spread(sums, weights)) / (weights + _FAR)
    return cv2.pyrUp(coarse, dstsize=(width, height))
