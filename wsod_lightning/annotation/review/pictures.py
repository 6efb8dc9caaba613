"""What the page shows of a photo and a mask, and the brush."""

import io
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from wsod_lightning.data.preprocess import resize
from wsod_lightning.inference.objects import SOLID

Point = tuple[float, float]  # x and y, as shares of the photo's width and height

TILE = 256  # pixels along the longer side
_SHOWN = 2048
_TINT = np.array([255, 45, 149], np.uint8)  # as in the page's style sheet
_SUBPIXEL_BITS = 4


def shrunk(picture: np.ndarray, side: int) -> np.ndarray:
    scale = min(1, side / max(picture.shape[:2]))
    height, width = (max(2, round(length * scale)) for length in picture.shape[:2])
    return resize(picture, (height, width))


def pixel_at(point: Point, shape: tuple[int, ...]) -> tuple[int, int]:
    """Row and column."""
    return min(int(point[1] * shape[0]), shape[0] - 1), min(int(point[0] * shape[1]), shape[1] - 1)


def stroked(mask: np.ndarray, points: Sequence[Point], width: float, erase: bool) -> np.ndarray:
    """A boolean mask with a round brush drawn through `points`. `width` is a share of the photo's width."""
    painted = mask.astype(np.uint8)
    line = (np.array([points[0], *points]) * mask.shape[::-1] - 0.5) * 2**_SUBPIXEL_BITS
    thickness = max(1, round(width * mask.shape[1]))
    cv2.polylines(painted, [line.round().astype(np.int32)], False, (int(not erase),), thickness, shift=_SUBPIXEL_BITS)
    return painted.view(bool)


def photo_jpeg(photo: np.ndarray) -> bytes:
    return _encoded(Image.fromarray(shrunk(photo, _SHOWN)), "JPEG", quality=92, subsampling=0)


def mask_png(mask: np.ndarray) -> bytes:
    """Opaque on the object, and transparent elsewhere."""
    shown = Image.fromarray(shrunk(mask * np.uint8(255), _SHOWN) >= SOLID)
    return _encoded(shown, "PNG", transparency=0, compress_level=1)


def overlay_jpeg(tile: np.ndarray, mask: np.ndarray) -> bytes:
    inside = resize(mask, tile.shape[:2]) >= SOLID
    overlay = np.where(inside[..., None], tile // 2 + _TINT // 2, tile)
    return _encoded(Image.fromarray(overlay), "JPEG", quality=85)


def _encoded(picture: Image.Image, form: str, **options: Any) -> bytes:
    picture.save(content := io.BytesIO(), form, **options)
    return content.getvalue()
