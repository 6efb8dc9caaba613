"""Random alpha mattes, and the faults that a coarse map of them would have."""

from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np

_FINE = 2  # shapes are drawn this much larger and then shrunk, which gives their edges true coverage


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * int(2.5 * sigma + 0.5) + 1
    return cv2.GaussianBlur(image, (side, side), sigma)


@cache
def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


@dataclass(frozen=True)
class Canvas:
    """A square and a source of chance. A body is uint8 at the finer scale; alpha is float32 in [0, 1]."""

    random: np.random.Generator
    side: int

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.random.random()

    def log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.random.random())

    def noise(self, grain: float, scale: int = 1) -> np.ndarray:
        """Smooth, of about unit deviation, and alike over `grain` pixels."""
        knots = self.random.standard_normal((int(self.side / grain) + 2,) * 2, np.float32)
        return cv2.resize(knots, (scale * self.side,) * 2, interpolation=cv2.INTER_CUBIC)

    def shape(self) -> np.ndarray:
        """A body that is a blob or a polygon."""
        if self.chance(0.6):
            field = self.noise(self.log_uniform(25, 90), _FINE) + self.log_uniform(0.02, 0.3) * self.noise(9, _FINE)
            return (field > field.mean()) * np.uint8(255)
        corners = self.random.integers(3, 12)
        angles = 2 * np.pi * (np.arange(corners) + self.random.random(corners)) / corners
        points = 0.5 + self.random.uniform(-0.3, 0.3, 2) + self.random.uniform(0.2, 0.7, (corners, 1)) * _unit(angles)
        body = np.zeros((_FINE * self.side,) * 2, np.uint8)
        cv2.fillPoly(body, [(points * len(body)).astype(np.int32)], 255)
        return body if self.chance(0.7) else ~body

    def roughen(self, label: np.ndarray) -> np.ndarray:
        """A body with about the outline of `label`."""
        level = blur(label.astype(np.float32), self.uniform(0.6, 1.5))
        level += (self.uniform(0, 35) * self.noise(self.log_uniform(3, 15))).clip(-100, 100)
        return (cv2.resize(level, None, fx=_FINE, fy=_FINE) > 128) * np.uint8(255)

    def with_parts(self, body: np.ndarray) -> np.ndarray:
        """Add limbs, straps, wires and corners to `body`, and cut slits and holes into it."""
        roots, outwards = self._roots(body, int(self.random.choice([0, 0, 1, 2, 3, 6])))
        for root, heading in zip(roots, outwards + self.random.normal(0, 0.6, len(roots)), strict=True):
            adds = self.chance(0.6)
            length = _FINE * self.log_uniform(6, 60) * (1 if adds else -1)
            if self.chance(0.5):
                path = self._paths(root[None], heading[None], np.array([length]), self.log_uniform(0.02, 0.4))
                cv2.polylines(body, list(path), False, 255 * adds, round(_FINE * self.log_uniform(0.5, 9)))
            else:
                centre = root + length * _unit(heading) * (not adds and self.chance(0.2))
                corners = centre + np.array([[0, 0.5], [1, 0], [0, -0.5], [-0.3, 0]]) * self.log_uniform(8, 50) @ [
                    _unit(heading) * np.sign(length),
                    _unit(heading + np.pi / 2) * self.uniform(0.3, 1),
                ]
                cv2.fillPoly(body, [corners.astype(np.int32)], 255 * adds)
        return body

    def with_hair(self, body: np.ndarray) -> np.ndarray:
        """The alpha of `body` under layers of fur or long strands."""
        length, curl = self.log_uniform(3, 40), self.log_uniform(0.03, 0.4)
        comb = self.uniform(-1, 1) + 0.6 * self.noise(self.log_uniform(8, 50), _FINE)
        clear = 1 - blur(self.shrink(body), min(self.uniform(0, 0.2) * length, 4))
        count, scatter = int(self.log_uniform(6, 200)), self.log_uniform(0.05, 0.6)
        for _ in range(3):
            roots, outwards = self._roots(body, count)
            headings = outwards + comb[roots[:, 1], roots[:, 0]] + self.random.normal(0, scatter, len(roots))
            lengths = _FINE * length * self.random.gamma(3, 1 / 3, len(roots))
            paths = self._paths(roots - 0.3 * lengths[:, None] * _unit(headings), headings, lengths, curl)
            layer = np.zeros_like(body)
            cv2.polylines(layer, list(paths), False, 255, 1 + self.chance(0.15), cv2.LINE_AA)
            clear *= 1 - self.uniform(0.3, 1) * self.shrink(layer)
        return (1 - clear).clip(0, 1)

    def slats(self) -> np.ndarray:
        """The alpha of a few lines that cross the whole square, more or less side by side."""
        count, body = self.random.integers(1, 6), np.zeros((_FINE * self.side,) * 2, np.uint8)
        along = 2 * len(body) * _unit(self.random.normal(self.uniform(0, np.pi), self.log_uniform(0.02, 1), count))
        middles = self.random.uniform(0, len(body), (count, 2))
        lines = np.stack([middles - along, middles + along], axis=1).astype(np.int32)
        cv2.polylines(body, list(lines), False, 255, round(_FINE * self.log_uniform(0.6, 6)))
        return self.shrink(body)

    def spot(self, alpha: np.ndarray) -> np.ndarray:
        """The alpha of an ellipse that lies wholly within `alpha`, or of nothing if there is no room."""
        radius, body = self.log_uniform(1.5, 9), np.zeros((_FINE * self.side,) * 2, np.uint8)
        room = np.flatnonzero(cv2.distanceTransform((alpha > 0.5).view(np.uint8), cv2.DIST_L2, 3) > radius + 2)
        if len(room):
            y, x = divmod(_FINE * float(self.random.choice(room)), _FINE * self.side)
            width = 2 * _FINE * radius
            cv2.ellipse(body, ((x, _FINE * y), (width, width * self.uniform(0.4, 1)), self.uniform(0, 180)), 255, -1)
        return blur(self.shrink(body), 0.6)

    def shrink(self, body: np.ndarray) -> np.ndarray:
        return cv2.resize(body, (self.side, self.side), interpolation=cv2.INTER_AREA) / np.float32(255)

    def misplace(self, photo: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """As a coarse network would draw it: gaps filled, thin parts lost, shifted, and drawn to the wrong edges."""
        reach = self.log_uniform(1.2, 8)
        rough = alpha
        if self.chance(0.4):
            rough = cv2.morphologyEx(rough, cv2.MORPH_CLOSE, disc(round(reach * self.uniform(0.5, 1.5))))
        rough = blur(self._warp(rough, reach * self.uniform(0.1, 0.7), self.log_uniform(12, 50)), reach)
        level = self.random.normal(0.47, 0.07) + self.uniform(0.05, 0.2) * self.noise(self.log_uniform(10, 50))
        if self.chance(0.3):  # a part is missed, or a piece of the background joins
            patch = (self.noise(self.log_uniform(12, 35)) - 0.3).clip(0, 1)
            near = blur(rough, 6)
            rough = rough + (self.chance(0.5) - rough) * (patch * 8 * near * (1 - near)).clip(0, 1)
        if self.chance(0.6):
            rough = rough + self.uniform(0.5, 2) * (self._guided(photo, rough) - rough)
        logits = (rough - level.clip(0.12, 0.88)) * reach
        logits = logits * self.log_uniform(3, 14) * np.exp(0.4 * self.noise(40)) + 4 * cv2.pow(2 * rough - 1, 5)
        return 0.5 + 0.5 * np.tanh(self._resample(blur(logits.clip(-10, 10), 0.8), self.uniform(1.2, 3)) / 2)

    def _guided(self, photo: np.ndarray, rough: np.ndarray) -> np.ndarray:
        """The map after a guided filter on some mix of the channels."""
        guide = blur(cv2.transform(photo.astype(np.float32), self.random.normal(1, 1, (1, 3)) / 765), 0.8)
        mean = partial(cv2.blur, ksize=(2 * int(self.uniform(3, 10)) + 1,) * 2)
        usual = mean(guide)
        slope = (mean(guide * rough) - usual * mean(rough)) / (mean(guide * guide) - usual * usual + 1e-3)
        return rough + mean(slope) * (guide - usual)

    def coarsen(self, photo: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """As the level before would hand it over: at a lower resolution, a little off, its faintest strands lost."""
        reach = self.log_uniform(0.5, 2.5)
        rough = blur(self._warp(alpha, reach * self.uniform(0, 0.7), self.log_uniform(6, 30)), reach)
        if self.chance(0.5):
            edge = cv2.morphologyEx(rough, cv2.MORPH_GRADIENT, disc(3))
            rough = rough + edge * (self.uniform(0, 1.5) * (rough - 0.5) + self.random.normal(0, 0.1))
        return self._resample((1.04 * rough - 0.02).clip(0, 1), self.uniform(1.3, 2.6))

    def _warp(self, image: np.ndarray, distance: float, grain: float) -> np.ndarray:
        steps = np.arange(self.side, dtype=np.float32)
        x, y = steps + distance * self.noise(grain), steps[:, None] + distance * self.noise(grain)
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def _resample(self, image: np.ndarray, factor: float) -> np.ndarray:
        return cv2.resize(cv2.resize(image, (round(self.side / factor),) * 2), image.shape)

    def _roots(self, body: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points [count, 2] on the outline, if there is one, and the angles that point outwards there."""
        small = np.ascontiguousarray(body[::_FINE, ::_FINE])
        points = np.flatnonzero(small > cv2.erode(small, disc(1)))
        y, x = np.divmod(self.random.choice(points, count if len(points) else 0), self.side)
        across, down = (slope.astype(np.float32) for slope in cv2.spatialGradient(cv2.blur(small, (7, 7))))
        return _FINE * np.stack([x, y], axis=1), np.arctan2(-down[y, x], -across[y, x])

    def _paths(self, starts: np.ndarray, headings: np.ndarray, lengths: np.ndarray, curl: float) -> np.ndarray:
        """Wandering lines, int32 [N, 9, 2]."""
        turns = self.random.normal(0, curl, (len(starts), 1)) + self.random.normal(0, curl, (len(starts), 9))
        steps = _unit(headings[:, None] + 0.5 * turns.cumsum(axis=1)) * lengths[:, None, None] / 8
        return np.rint(starts[:, None] + steps.cumsum(axis=1) - steps[:, :1]).astype(np.int32)


def _unit(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)
