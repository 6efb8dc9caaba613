"""Words that are given together share out the photo: each pixel goes to the word that fits it best."""

from functools import reduce

import numpy as np


def contested(logits: np.ndarray) -> np.ndarray:
    """[K, h, w]. The best word keeps its logit, and the others are no surer than it leaves room for."""
    best = logits.max(0)
    return np.where(logits == best, logits, np.minimum(logits, -best))


def exclusive(alphas: list[np.ndarray]) -> list[np.ndarray]:
    """The same for 8-bit maps, whose outlines were drawn apart. No two add up to more than 255."""
    found = [number for number, alpha in enumerate(alphas) if alpha.any()] if len(alphas) > 1 else []
    if len(found) < 2:
        return alphas
    best, alphas = reduce(np.maximum, (alphas[number] for number in found)), list(alphas)
    rest, free = ~best, np.ones(best.shape, bool)
    for number in found:
        wins = free & (alphas[number] == best)
        free &= ~wins
        alphas[number] = np.where(wins, best, np.minimum(alphas[number], rest))
    return alphas
