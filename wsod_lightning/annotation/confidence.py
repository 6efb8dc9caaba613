"""How far a mask can be trusted, judged without a human mask."""

import cv2
import numpy as np

from wsod_lightning.inference.objects import SOLID


def confidence(mask: np.ndarray, other: np.ndarray | None = None) -> float:
    """From 0 to 1, for a soft uint8 mask. `other` is a second uint8 map of the same object, of any size."""
    inside = mask >= SOLID
    if not inside.any():
        return 0
    score = mask[inside].sum() / (255 * inside.sum() + mask[~inside].sum())
    if other is not None:
        second = cv2.resize(other, mask.shape[::-1]) >= SOLID
        score *= (inside & second).sum() / (inside | second).sum()
    return round(float(score), 4)


def confidence_of_absence(logits: np.ndarray) -> float:
    """For an empty mask of a word that need not be in the photo: from 0 if a pixel was as likely as not, to 1."""
    return round(max(0.0, float(np.tanh(-logits.max() / 2))), 4)
