"""The one preprocessing, shared by training, testing, prediction and export."""

from collections.abc import Callable

import cv2
import numpy as np

Refiner = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a photo [H, W, 3] and a map [H, W] to a map, all uint8


def resize(array: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[H, W] or [H, W, C] to `size` = (height, width): an axis is averaged if it shrinks, bilinear if it grows."""
    height, width = size
    channels = array.shape[2:]
    shrunk = min(height, array.shape[0]), min(width, array.shape[1])
    # Two steps, because OpenCV stops averaging as soon as either axis grows.
    if shrunk != array.shape[:2]:
        array = cv2.resize(array, shrunk[::-1], interpolation=cv2.INTER_AREA)
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_LINEAR).reshape(height, width, *channels)


def network_input(image: np.ndarray, depth: np.ndarray | None, size: int) -> np.ndarray:
    """uint8 [3 or 4, size, size]: the photo stretched to a square, then its depth, which may have any resolution."""
    pixels = resize(image, (size, size))
    if depth is not None:
        pixels = np.dstack([pixels, to_uint8(resize(depth, (size, size)))])
    return np.ascontiguousarray(pixels.transpose(2, 0, 1))


def to_uint8(soft_map: np.ndarray) -> np.ndarray:
    """[0, 1] to the nearest of 0..255."""
    return np.rint(np.clip(soft_map, 0, 1) * 255).astype(np.uint8)
