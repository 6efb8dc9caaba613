"""How far a mask can be trusted, judged without a human mask."""

import numpy as np

from wsod_lightning.data.preprocess import resize
from wsod_lightning.inference.objects import SOLID

_SHARPNESS_POWER = 3  # even a poor mask is nine tenths sharp
_HALF_SURE, _HALF_ABSENT = 2, 10  # logits


def confidence(mask: np.ndarray, logits: np.ndarray) -> float:
    """From 0 to 1, for a soft uint8 mask and the network's logits of its object, of any size.

    The refiner leaves haze where an outline follows no edge. It, and the other words, move a wrong mask the furthest.
    """
    inside, coarse, seen = mask >= SOLID, resize(mask, logits.shape) >= SOLID, logits > 0
    if not coarse.any():
        return 0
    sharpness = mask[inside].sum() / (255 * inside.sum() + mask[~inside].sum())
    agreement = (coarse & seen).sum() / (coarse | seen).sum()
    return round(float(sharpness**_SHARPNESS_POWER * agreement * _saturated(logits[coarse].mean(), _HALF_SURE)), 4)


def confidence_of_absence(logits: np.ndarray) -> float:
    """For an empty mask of a word that need not be in the photo: from 0 if a pixel was as likely as not, towards 1."""
    return round(_saturated(-logits.max(), _HALF_ABSENT), 4)


def _saturated(value: float, half: float) -> float:
    """Unlike a sigmoid, it keeps steep logits in their order."""
    return float(max(0, value) / (abs(value) + half))
