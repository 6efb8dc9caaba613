"""Outlines, and a painter that shades them as if they were solid. Points are (x, y) with y down."""

import colorsys
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

SUBPIXEL_BITS = 4


class Shape(NamedTuple):
    outline: np.ndarray  # [N, 2]
    colour: ArrayLike  # RGB in [0, 1]
    roundness: float = 1.0  # 0 is shaded as a card, 1 as a cushion


@dataclass
class Canvas:
    colour: np.ndarray  # float32 [H, W, 3]
    metres: np.ndarray  # float32 [H, W], from the camera
    light: float  # from the left at -1, from the right at 1

    def paint(self, parts: list[Shape], metres: float) -> np.ndarray:
        """Paint parts, given in pixels, in order. Return how much of each pixel they cover."""
        covered = np.zeros_like(self.metres)
        for outline, colour, roundness in parts:
            corner = np.maximum(outline.min(axis=0).astype(int) - 2, 0)
            end = np.maximum(outline.max(axis=0).astype(int) + 4, 0)
            window = np.s_[corner[1] : end[1], corner[0] : end[0]]
            if min(covered[window].shape) < 2:  # outside the picture
                continue
            alpha = _fill(outline - corner, covered[window].shape)
            height = roundness * _inflate(alpha)
            down, right = np.gradient(height)
            facing = (0.6 + 0.55 * down - 0.55 * self.light * right) / np.sqrt(1 + down**2 + right**2)
            shaded = (0.62 + 0.6 * facing)[..., None] * np.asarray(colour, np.float32)
            self.colour[window] += alpha[..., None] * (shaded - self.colour[window])
            self.metres[window] = np.where(alpha > 0.5, metres * (1 - height / len(covered)), self.metres[window])
            covered[window] += alpha * (1 - covered[window])
        return covered


def _fill(outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    points = np.rint(outline * 2**SUBPIXEL_BITS).astype(np.int32)
    return cv2.fillPoly(np.zeros(shape, np.uint8), [points], (255,), cv2.LINE_AA, SUBPIXEL_BITS) / np.float32(255)


def _inflate(alpha: np.ndarray) -> np.ndarray:
    """Heights in pixels, which make a disc a hemisphere."""
    inside = cv2.distanceTransform(np.pad(alpha > 0.5, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    radius = float(inside.max())
    return cv2.GaussianBlur(np.sqrt(inside * (2 * radius - inside)), (0, 0), 0.5 + radius / 12)


def shade_of(rng: Generator, hue: float | None = None, saturation: float = 0.75, value: float = 0.85) -> np.ndarray:
    """A colour near the given one; any hue if none is given."""
    hue = rng.random() if hue is None else hue + rng.normal(0, 0.015)
    saturation, value = np.clip(rng.uniform(0.85, 1.15, 2) * (saturation, value), 0, 1)
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value), np.float32)


def polygon(*points: tuple[float, float]) -> np.ndarray:
    return np.array(points, float)


def box(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return polygon((left, top), (right, top), (right, bottom), (left, bottom))


def ellipse(x: float, y: float, across: float, down: float, start: float = 0, stop: float = 360) -> np.ndarray:
    """An arc runs clockwise, in degrees from three o'clock."""
    angles = np.radians(np.linspace(start, stop, 36))
    return np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])


def rounded(*points: tuple[float, float]) -> np.ndarray:
    """A polygon with its corners cut until it is smooth (Chaikin's algorithm)."""
    outline = polygon(*points)
    for _ in range(3):
        step = np.roll(outline, -1, axis=0) - outline
        outline = np.hstack([outline + step / 4, outline + 3 * step / 4]).reshape(-1, 2)
    return outline


def stroke(path: np.ndarray, width: float) -> np.ndarray:
    normal = np.gradient(path, axis=0)[:, ::-1] * (1, -1)
    offset = width / 2 * normal / np.linalg.norm(normal, axis=1, keepdims=True)
    return np.vstack([path + offset, (path - offset)[::-1]])
