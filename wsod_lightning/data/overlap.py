"""Finds the same photo in two sets by how it looks, so that re-encoded and resized copies count too."""

from collections.abc import Mapping

import cv2
import numpy as np

from wsod_lightning.data.preprocess import resize

_SIDE = 32
_CANDIDATES = 8
# How far a copy may differ, in grey levels: in the mean of a sixteenth of it, in any one cell, and over all cells.
_BLOCK_TOLERANCE = 4
_CELL_TOLERANCE = 24
_MEAN_TOLERANCE = 3


def thumbnail(photo: np.ndarray) -> np.ndarray:
    """uint8 [32, 32]: all that `find_copies` needs of a photo."""
    small = resize(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), (4 * _SIDE, 4 * _SIDE))
    # The blur hides the shift of half a pixel that some ways of resizing bring.
    return resize(cv2.GaussianBlur(small, (0, 0), 2), (_SIDE, _SIDE))


def find_copies[Key](images: Mapping[Key, np.ndarray], originals: Mapping[Key, np.ndarray]) -> dict[Key, Key]:
    """Each of `images` that is among `originals`, and the one that it copies. Both hold thumbnails."""
    from scipy.spatial import KDTree  # slow to import, and not needed for one set

    if not (images and originals):
        return {}
    keys = list(originals)
    # A tree of coarse summaries gives each image a few candidates, so that no image is compared with all others.
    tree = KDTree([_blocks(original) for original in originals.values()])
    copies = {}
    for key, image in images.items():
        _, nearest = tree.query(_blocks(image), _CANDIDATES, p=np.inf, distance_upper_bound=_BLOCK_TOLERANCE)
        for candidate in (keys[index] for index in nearest if index < len(keys)):
            if _look_the_same(image, originals[candidate]):
                copies[key] = candidate
                break
    return copies


def _blocks(image: np.ndarray) -> np.ndarray:
    return resize(image.astype(np.float32), (4, 4)).ravel()


def _look_the_same(one: np.ndarray, other: np.ndarray) -> bool:
    difference = cv2.absdiff(one, other)
    # Two dark or pale photos differ little everywhere, so the tolerance shrinks with the contrast.
    contrast = np.clip(np.ptp(one) / 128, 0.1, 1)
    return bool(difference.max() <= contrast * _CELL_TOLERANCE and difference.mean() <= contrast * _MEAN_TOLERANCE)
