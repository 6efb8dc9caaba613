"""The object's own colours along its outline, where the photo shows them mixed with the background's."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from wsod_lightning.inference.spreading import spread

_GRID = 256  # cells along the longer side, on which the object's and the background's local colours are found
_RIM = np.ones((25, 25), np.uint8)  # cells: further inside the outline than half of this, a pixel is all object
_FADE = np.ones((13, 13), np.uint8)  # cells around the middle of a fade that still belong to it
_TILE = 128  # pixels, so that a tile's floats stay in the processor's cache
_PURITY = (np.arange(256, dtype=np.float32) / 255) ** 16  # by alpha: how much say a pixel has in the local colours
_SHOWING = 64  # the alpha from which a pixel may be part of a fade
_DOUBT = 4  # a pixel may hold up to this many times the background that its alpha admits
_ALIKE = 300  # the squared distance within which two colours count as one
_OTHER_HUE = 48  # the distance from all shades and tints of a colour
_ALL_OBJECT = 0.97  # a share that only noise keeps from 1


def lift(colour: np.ndarray, alpha: np.ndarray, own_alpha: np.ndarray | None) -> Iterator[tuple[int, int, np.ndarray]]:
    """Left, top and RGBA of each tile that shows, with none of the old background: mixed in, or carried along unseen.

    `own_alpha` is the photo's. An outline that it draws has nothing behind it, and keeps its colours.
    """
    height, width = alpha.shape
    cell = max(2, -(-max(height, width) // _GRID))
    # One more cell all round, for the tiles to interpolate from.
    grid = np.ix_(*(np.clip(np.arange(-1, side // cell + 2) * cell + cell // 2, 0, side - 1) for side in alpha.shape))
    inside, outside = _PURITY[alpha[grid]], _PURITY[255 - alpha[grid]]
    backed = np.ones_like(outside)
    if own_alpha is not None:
        backed = spread(own_alpha[grid][..., None], outside)[..., 0] / 255
        outside *= _PURITY[own_alpha[grid]]
    front, back, fading = _local_colours(colour[grid], inside, outside)

    cells = -(-_TILE // cell)
    side = cells * cell
    for top, left in product(range(0, height, side), range(0, width, side)):
        tile = np.s_[top : top + side, left : left + side]
        near = np.s_[top // cell : top // cell + cells + 2, left // cell : left // cell + cells + 2]
        pixels, shown, fades = colour[tile], alpha[tile], fading[near].any()
        if not shown.any():
            continue
        if fades or shown.min() < 255:
            sides = _enlarge(front[near], cell, shown), _enlarge(back[near], cell, shown)
            if fades:
                shown = _fade(pixels, shown, *sides, _enlarge(fading[near], cell, shown))
            pixels = _unmix(pixels, shown, *sides)
            if own_alpha is not None:
                bare = (own_alpha[tile] < 255) | (_enlarge(backed[near], cell, shown) < 0.5)
                pixels, shown = np.where(bare[..., None], colour[tile], pixels), np.where(bare, alpha[tile], shown)
        yield left, top, cv2.copyTo(cv2.merge([pixels, shown]), shown)


def _local_colours(
    samples: np.ndarray, inside: np.ndarray, outside: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of the object and of the background, and where the photo fades between them inside a hard outline."""
    core = cv2.erode(inside, _RIM)
    deep, back = spread(samples, core), spread(samples, outside)
    share, fit = _mixture(samples, deep, back)
    # Where alpha is too high, the rim is a mixture, and no guide to the object's colour.
    front = spread(samples, inside * np.maximum(core, 1 - fit * (1 - share**32)))

    # Light makes a rim darker or paler too, so only a wide drift towards another hue is surely the background's.
    across = np.cross(deep, np.ones(3, np.float32))
    other_hue = _dot(back, across) ** 2 > _OTHER_HUE**2 * (_dot(across, across) + _ALIKE)
    mixed = other_hue & (inside > _PURITY[_SHOWING]) & (fit > 0.95) & (share > 0.25) & (share < 0.9)
    wide = cv2.erode(mixed.astype(np.float32), np.ones((2, 2), np.uint8))
    return front, back, cv2.blur(cv2.dilate(wide, _FADE), (3, 3))


def _mixture(pixels: np.ndarray, front: np.ndarray, back: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of `front` in the mixture that is closest to each pixel, and how well that fits, both in [0, 1]."""
    contrast, offset = front - back, pixels - back
    share = np.clip((_dot(offset, contrast) + _ALIKE) / (_dot(contrast, contrast) + _ALIKE), 0, 1)
    rest = offset - share[..., None] * contrast
    return share, 1 / (1 + (_dot(rest, rest) / _ALIKE) ** 2)


def _fade(pixels: np.ndarray, alpha: np.ndarray, front: np.ndarray, back: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Alpha, lowered to the photo's own mixture."""
    share, fit = _mixture(pixels, front, back)
    excess = np.maximum(alpha - share * (255 / _ALL_OBJECT), 0)
    return np.rint(alpha - where * fit * excess).astype(np.uint8)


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


def _enlarge(cells: np.ndarray, cell: int, tile: np.ndarray) -> np.ndarray:
    return cv2.resize(cells, None, fx=cell, fy=cell)[cell : cell + tile.shape[0], cell : cell + tile.shape[1]]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    terms = first * second
    return terms[..., 0] + terms[..., 1] + terms[..., 2]
