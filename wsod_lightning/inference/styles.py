"""The pictures that `wsod predict` can make of a photo and its 8-bit map."""

import cv2
import numpy as np

_TINT = (255, 32, 32)
_OPACITY = 0.5


def binary(saliency: np.ndarray) -> np.ndarray:
    return (saliency >= 128) * np.uint8(255)


def cutout(photo: np.ndarray, saliency: np.ndarray) -> np.ndarray:
    """RGBA. Wholly transparent pixels are blanked, so that the file does not carry the background along unseen."""
    return np.dstack([photo * (saliency > 0)[..., None], saliency])


def overlay(photo: np.ndarray, saliency: np.ndarray) -> np.ndarray:
    share = saliency * np.float32(_OPACITY / 255)
    return cv2.blendLinear(photo, np.full_like(photo, _TINT), 1 - share, share)
