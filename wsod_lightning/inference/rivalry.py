"""Words that are given together share out the photo: each pixel goes to the word that fits it best."""

import cv2
import numpy as np

from wsod_lightning.inference.objects import SOLID

CLAIM = 1000  # lifts a logit above every grey level


def contested(logits: np.ndarray) -> np.ndarray:
    """[K, h, w]. The best word keeps its logit, and the others are no surer than it leaves room for."""
    best = logits.max(0)
    return np.where(logits == best, logits, np.minimum(logits, -best))


def exclusive(alphas: list[np.ndarray], logits: np.ndarray) -> list[np.ndarray]:
    """The same for the 8-bit maps of those `logits`, whose outlines were drawn apart. No two add up to more than 255.

    A pixel goes to the highest map. Of several that are solid there, it goes to the highest logit.
    """
    found = [number for number, alpha in enumerate(alphas) if alpha.any()] if len(alphas) > 1 else []
    if len(found) < 2:
        return alphas
    shape, shared = alphas[0].shape, list(alphas)
    best_bid, winner, best = np.full(shape, -1, np.float32), np.zeros(shape, np.uint16), np.zeros(shape, np.uint8)
    for number in found:
        bid = cv2.resize(logits[number].astype(np.float32) + CLAIM, shape[::-1])
        np.copyto(bid, alphas[number], where=alphas[number] < SOLID)
        leads = bid > best_bid
        for leader, value in (best_bid, bid), (winner, np.uint16(number)), (best, alphas[number]):
            np.copyto(leader, value, where=leads)
    for number in found:
        shared[number] = np.where(winner == number, best, np.minimum(alphas[number], ~best))
    return shared
