"""The object's own colours under a soft outline, where the photo shows them mixed with the background's."""

from itertools import product

import cv2
import numpy as np

from wsod_lightning.inference.spreading import spread

_GRID = 256  # cells along the longer side, on which the object's and the background's local colours are found
_TILE = 128  # pixels, so that a tile's floats stay in the processor's cache
_PURITY = (np.arange(256, dtype=np.float32) / 255) ** 16  # by alpha: how much say a pixel has in those colours
_CORE = 13  # cells across which an object must be solid for its middle to be trusted
_DOUBT = 4  # a pixel may hold up to this many times the background that its alpha admits
_ALIKE = 300  # the squared distance within which two colours count as one


def lift(colour: np.ndarray, alpha: np.ndarray, own_alpha: np.ndarray | None = None) -> np.ndarray:
    """RGBA without the old background: none mixed into the outline, and none carried along unseen.

    `own_alpha` is the photo's. An outline that it draws has nothing behind it, and keeps its colours.
    """
    height, width = alpha.shape
    cell = max(2, -(-max(height, width) // _GRID))
    # One more cell all round, for the tiles to interpolate from.
    grid = np.ix_(*(np.clip(np.arange(-1, side // cell + 2) * cell + cell // 2, 0, side - 1) for side in alpha.shape))
    inside, outside = _PURITY[alpha[grid]], _PURITY[255 - alpha[grid]]
    backed = None
    if own_alpha is not None:
        backed = spread(own_alpha[grid][..., None], outside)
        outside *= _PURITY[own_alpha[grid]]
    samples = colour[grid]
    back = spread(samples, outside)
    front = spread(samples, inside * _trust(samples, inside, back))

    rgba = np.zeros((height, width, 4), np.uint8)
    cells = -(-_TILE // cell)
    side = cells * cell
    for top, left in product(range(0, height, side), range(0, width, side)):
        tile = np.s_[top : top + side, left : left + side]
        if not (shown := alpha[tile]).any():
            continue
        pixels = colour[tile]
        if shown.min() < 255:
            near = np.s_[top // cell : top // cell + cells + 2, left // cell : left // cell + cells + 2]
            share = shown
            if own_alpha is not None and backed is not None:
                bare = (own_alpha[tile] < 255) | (_enlarge(backed[near], cell, shown.shape) < 128)
                share = np.where(bare, 255, shown)
            pixels = _unmix(pixels, share, *(_enlarge(local[near], cell, shown.shape) for local in (front, back)))
        rgba[tile] = cv2.copyTo(cv2.merge([pixels, shown]), shown)
    return rgba


def _trust(samples: np.ndarray, inside: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Near 0 for the samples whose alpha is too high: they look like the object's core mixed with the background."""
    core = cv2.erode(inside, np.ones((_CORE, _CORE), np.uint8))
    contrast, offset = spread(samples, core) - back, samples - back
    share = np.clip((_dot(offset, contrast) + _ALIKE) / (_dot(contrast, contrast) + _ALIKE), 0, 1)
    rest = offset - share[..., None] * contrast
    explained = 1 / (1 + (_dot(rest, rest) / _ALIKE) ** 2)
    return np.maximum(core, 1 - explained * (1 - share**32))


def _enlarge(cells: np.ndarray, cell: int, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(cells, None, fx=cell, fy=cell)[cell : cell + shape[0], cell : cell + shape[1]]


def _unmix(pixels: np.ndarray, alpha: np.ndarray, front: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Blur-fusion's step (Forte and Pitié, 2021), F + a (I - a F - (1 - a) B).

    A predicted alpha is only roughly right, so `a` is read from where the pixel lies between F and B.
    """
    contrast, offset = front - back, pixels - back
    predicted = alpha * np.float32(1 / 255)
    share = (_dot(offset, contrast) + _ALIKE * predicted) / (_dot(contrast, contrast) + _ALIKE)
    share = np.clip(share, np.maximum(1 - _DOUBT * (1 - predicted), 0), 1)
    share = cv2.cvtColor(share, cv2.COLOR_GRAY2RGB)
    return cv2.add(front, share * (offset - share * contrast), dtype=cv2.CV_8U)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    terms = first * second
    return terms[..., 0] + terms[..., 1] + terms[..., 2]
