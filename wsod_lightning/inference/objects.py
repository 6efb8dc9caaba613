"""The objects in an 8-bit map: which of them to keep, and where they lie."""

import re
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from wsod_lightning.errors import WsodError

SOLID = 128  # from here on a pixel belongs to an object
_MARGIN = re.compile(r"(\d+)|(\d+(?:\.\d+)?)%")

_VISIBLE = 8  # fainter pixels join nothing together
_GRID = 256  # cells along the longer side
_NEAR = 5  # cells
_WISP = 0.01  # of the largest object's area
_SMALL, _OTHER, _OWN = 1, 2, 3  # kinds of object

Box = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass(frozen=True)
class Margin:
    pixels: int = 0
    share: float = 0  # of the object's longer side

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _MARGIN.fullmatch(text)):
            raise WsodError(f"{text} is not a margin to crop with. Give whole pixels, such as 20, or a share, as 5%.")
        return cls(int(match[1] or 0), float(match[2] or 0) / 100)

    def around(self, saliency: np.ndarray) -> Box | None:
        """It ends at the frame. None for an empty map."""
        left, top, width, height = cv2.boundingRect(saliency)
        if not width:
            return None
        room = self.pixels + round(self.share * max(width, height))
        right, bottom = min(left + width + room, saliency.shape[1]), min(top + height + room, saliency.shape[0])
        return max(left - room, 0), max(top - room, 0), right, bottom


def without_specks(saliency: np.ndarray) -> np.ndarray:
    """Faint parts stay if they lie near an object, or lead to one, as a hair or a veil does."""
    height, width = saliency.shape
    cell = -(-max(height, width) // _GRID)
    peaks = _row_peaks(_row_peaks(saliency, cell).T, cell).T
    reach = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _NEAR + 1,) * 2)
    _, groups = cv2.connectedComponents(cv2.dilate((peaks >= _VISIBLE).astype(np.uint8), reach))
    kept = np.isin(groups, groups[peaks >= SOLID])
    return saliency * kept.repeat(cell, axis=1)[:, :width].repeat(cell, axis=0)[:height]


def largest_object(saliency: np.ndarray) -> np.ndarray:
    """Each soft pixel goes with the nearest object. A wisp that faint pixels join to the largest is part of it."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats((saliency >= SOLID).view(np.uint8))
    if count <= 2:
        return saliency
    areas = stats[:, cv2.CC_STAT_AREA]
    largest = 1 + int(areas[1:].argmax())
    kinds = np.where(areas < _WISP * areas[largest], _SMALL, _OTHER).astype(np.uint8)
    kinds[[0, largest]] = 0, _OWN
    kinds = kinds[np.asarray(labels, np.int32)]
    del labels  # four bytes a pixel
    joined = (saliency >= _VISIBLE).view(np.uint8)
    cv2.floodFill(joined, None, divmod(int(kinds.argmax()), kinds.shape[1])[::-1], (2,), flags=8)
    kinds[(kinds == _SMALL) & (joined != 2)] = _OTHER
    del joined
    return saliency * (_distance_to(kinds, _OWN) <= _distance_to(kinds, _OTHER))


def _row_peaks(values: np.ndarray, rows: int) -> np.ndarray:
    return np.stack([values[top : top + rows].max(axis=0) for top in range(0, len(values), rows)])


def _distance_to(kinds: np.ndarray, kind: int) -> np.ndarray:
    return cv2.distanceTransform((kinds != kind).view(np.uint8), cv2.DIST_L1, 3, dstType=cv2.CV_8U)
