"""How far a mask can be trusted, judged without a human mask."""

import cv2
import numpy as np

from wsod_lightning.data.preprocess import resize
from wsod_lightning.inference.objects import SOLID

_SURE = 0.25  # of the highest logit
_HALF_ABSENT = 10  # logits below zero


def confidence(mask: np.ndarray, logits: np.ndarray) -> float:
    """From 0 to 1, for a soft uint8 mask and the network's logits of its object, of any size."""
    inside, coarse = mask >= SOLID, resize(mask, logits.shape) >= SOLID
    if not coarse.any():
        return 0
    # The refiner leaves haze where an outline follows no edge. It, and the other words, move a wrong mask the furthest.
    sharpness = mask[inside].sum() / (255 * inside.sum() + mask[~inside].sum())
    agreement = (coarse & (logits > _SURE * logits.max())).sum() / (coarse | (logits > 0)).sum()
    parts = cv2.connectedComponentsWithStats(coarse.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return round(float(agreement * sharpness**3 * np.sqrt(parts.max() / parts.sum())), 4)


def confidence_of_absence(logits: np.ndarray) -> float:
    """For an empty mask of a word that need not be in the photo: from 0 if a pixel was as likely as not, towards 1."""
    distance = max(0.0, -float(logits.max()))
    return round(distance / (distance + _HALF_ABSENT), 4)  # a sigmoid would tie all steep logits
