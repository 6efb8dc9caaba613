"""Whether a depth map was made by a program that ignored its photo's EXIF orientation."""

from pathlib import Path

import cv2
import numpy as np

from wsod_lightning.data.images import is_tagged
from wsod_lightning.data.pictures import turn_upright
from wsod_lightning.data.preprocess import resize
from wsod_lightning.data.source import ImageSource, source_name
from wsod_lightning.errors import WsodError

_GRID = 64  # edges are compared on this many rows and columns
_MARGIN = 0.03  # of correlation, within which both ways fit alike, as in a symmetric scene


def check_aligned(depth: np.ndarray, source: ImageSource, view: np.ndarray, orientation: int | None) -> None:
    """Stop if the edges of `depth` fit the photo as it is stored better than they fit `view`, which is upright."""
    if orientation in (None, 1) or isinstance(source, str | Path) and is_tagged(Path(source)):
        return
    edges = _edges(view)
    if np.vdot(edges, _edges(turn_upright(depth, orientation)) - _edges(depth)) > _MARGIN:
        raise WsodError(
            f"Cannot use {source_name(source)}: it fits its photo as stored, which EXIF orientation {orientation} "
            f"turns or mirrors. Turn it to match, as by the same tag: `exiftool -n -Orientation={orientation} FILE`. "
            "If it does fit the photo as a viewer shows it, turn the photo for good: `mogrify -auto-orient PHOTO`."
        )


def _edges(picture: np.ndarray) -> np.ndarray:
    """Horizontal and vertical ones, against their surroundings, as a vector of unit length."""
    small = resize(picture, (_GRID, _GRID)).astype(np.float32).reshape(_GRID, _GRID, -1)
    edges = np.sqrt(np.abs(np.stack(np.gradient(small, axis=(0, 1)), axis=2)).sum(axis=3))
    edges -= cv2.blur(edges, (9, 9))
    return edges / (np.linalg.norm(edges) or 1)
