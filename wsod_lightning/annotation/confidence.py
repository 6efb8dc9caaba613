"""How far a mask can be trusted, judged without a human mask."""

import numpy as np

from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.rivalry import contested

_MARGIN = 4  # logits
_SHARPNESS_POWER = 3  # even a poor mask is nine tenths sharp
_HALF_SURE = 10  # logits below zero


def confidence(mask: np.ndarray, support: float) -> float:
    """From 0 to 1, for a soft uint8 mask. The refiner leaves haze where an outline follows no edge of the photo."""
    inside = mask >= SOLID
    if not inside.any():
        return 0
    sharpness = mask[inside].sum() / (255 * inside.sum() + mask[~inside].sum())
    return round(float(support * sharpness**_SHARPNESS_POWER), 4)


def firmness(logits: np.ndarray) -> np.ndarray:
    """[K] of [K, h, w]: of the area that may be each word's, the share that is surely so, and no other word's."""

    def area(shifted: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(shifted / 2, dtype=float)).sum((1, 2))

    return area(contested(logits) - _MARGIN) / area(logits + _MARGIN).clip(1e-9)


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The IoU of two uint8 maps."""
    return np.count_nonzero(np.minimum(first, second) >= SOLID) / max(1, np.sum(np.maximum(first, second) >= SOLID))


def confidence_of_absence(logits: np.ndarray) -> float:
    """For an empty mask of a word that need not be in the photo: from 0 if a pixel was as likely as not, towards 1."""
    distance = max(0.0, -float(logits.max()))
    return round(distance / (distance + _HALF_SURE), 4)
