"""From a click to an object or a part of one, by the trunk's patch features and the refiner."""

from collections.abc import Sequence

import cv2
import numpy as np

from wsod_lightning.annotation.review.pictures import Point, pixel_at, shrunk
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.refiner import LearnedRefiner

# From a small part to a group of objects: the least overlap with the clicked patch's walk, and the least likeness.
REACHES = (0.84, 0.8), (0.84, 0.62), (0.84, -1), (0.72, -1), (0.56, -1)
USUAL_REACH = 2

_WALK_TEMPERATURE = 0.1
_WALK_SPREAD = 0.23  # of the photo's side
_WALK_STEPS = 8
_COLOUR_SHARE, _COLOUR_SCALE = 0.15, 0.03  # features bleed into an object's surroundings, and colour does not
_RIDGE = 0.006  # for each patch
_LEAST_PEAK = 0.75  # the ridge lowers a small object, but must not erase it
_SAME_PART = 0.8  # a click on a patch this like an earlier click's takes that click back
_SIDE = 480  # pixels, at which outlines are drawn
_SLIVER = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_SPECK = 0.002  # of the photo: about one patch
_MISS = 10  # pixels by which a click may miss its object


class Selector:
    """For one photo, uint8 [H, W, 3], with its patch features [h, w, C] of unit length.

    Two patches belong together if short random walks from them, over like patches nearby, end in the same places.
    """

    def __init__(self, photo: np.ndarray, features: np.ndarray, refiner: LearnedRefiner) -> None:
        self.photo, self.refiner, self.grid = shrunk(photo, _SIDE), refiner, features.shape[:2]
        tokens = features.reshape(-1, features.shape[2])
        self.likeness = tokens @ tokens.T
        self.walks = np.sqrt(self._walks())
        colours = resize(self.photo, self.grid).reshape(-1, 3) / np.float32(255)
        same_colour = np.exp(-_squared_distances(colours) / _COLOUR_SCALE)
        kernel = 1 + (1 - _COLOUR_SHARE) * self.likeness + _COLOUR_SHARE * same_colour
        self.smoother = np.linalg.solve(kernel + _RIDGE * len(kernel) * np.eye(len(kernel), dtype=np.float32), kernel)

    def toggled(self, mask: np.ndarray, point: Point, reach: int, earlier: Sequence[Point] = ()) -> np.ndarray:
        """A boolean mask of any size, with the object at `point` added to it, or removed if it is in it.

        What `earlier` clicks put on the side that this click takes from stays there.
        """
        inside = mask[pixel_at(point, mask.shape)]
        rivals = [other for other in earlier if mask[pixel_at(other, mask.shape)] == inside]
        rough = self._rough(point, reach, rivals)
        alpha = self.refiner.refine_label(self.photo, rough)
        if not _widened(alpha >= SOLID)[pixel_at(point, alpha.shape)]:  # the refiner erases what has no clear edge
            alpha = resize(rough, alpha.shape)
        source = (resize(mask * np.uint8(255), alpha.shape) >= SOLID) == inside
        change = resize(_part_to_move(alpha, source, point), mask.shape) >= SOLID
        return mask & ~change if inside else mask | change

    def _walks(self) -> np.ndarray:
        places = np.indices(self.grid, np.float32).reshape(2, -1).T / np.array(self.grid, np.float32)
        cost = (1 - self.likeness) / _WALK_TEMPERATURE + _squared_distances(places) / (2 * _WALK_SPREAD**2)
        weights = np.exp(-cost.clip(max=20))  # smaller numbers would slow the products down
        np.fill_diagonal(weights, 0)
        np.fill_diagonal(weights, weights.max(1))  # or a walk would never leave a patch that is like no other
        return np.linalg.matrix_power(weights / weights.sum(1, keepdims=True), _WALK_STEPS)

    def _rough(self, point: Point, reach: int, rivals: Sequence[Point]) -> np.ndarray:
        """uint8 [h, w]. Kernel ridge regression on a first guess evens out its mistakes."""
        clicked, *others = (np.ravel_multi_index(pixel_at(each, self.grid), self.grid) for each in (point, *rivals))
        overlap, likeness = REACHES[reach]
        guess = (self.walks @ self.walks[clicked] > overlap) & (self.likeness[clicked] > likeness)
        for other in others:
            if self.likeness[clicked, other] < _SAME_PART:
                guess &= self.likeness[clicked] > self.likeness[other]
        saliency = self.smoother @ guess
        return to_uint8(saliency / np.clip(saliency[clicked] / _LEAST_PEAK, 1e-6, 1)).reshape(self.grid)


def _part_to_move(alpha: np.ndarray, source: np.ndarray, point: Point) -> np.ndarray:
    """The piece of `alpha` at `point` that lies in `source`. No seam, rim or speck of `source` is left beside it."""
    pixel = pixel_at(point, source.shape)
    if (specks := _specks(source))[pixel]:
        return _widened(_piece_at(specks, pixel)) * np.uint8(255)
    found = (alpha >= SOLID) & source
    found &= _thick(found) | ~_widened(~source)  # a rim along the mask's outline would lead all round it
    near = _widened(_piece_at(found, pixel))
    rest = source & ~(near & (alpha >= SOLID))
    rims = _widened(near) & rest & ~_thick(rest) & _widened(~source)
    crumbs = _widened(_specks(rest & ~rims) & ~specks)
    return np.where(rims | crumbs | _widened(near) & ~source, np.uint8(255), alpha * near)


def _piece_at(region: np.ndarray, pixel: tuple[int, int]) -> np.ndarray:
    places = np.argwhere(region)
    distances = np.linalg.norm(places - pixel, axis=1)
    if distances.min(initial=np.inf) > _MISS:
        raise WsodError("Nothing here stands out enough for a click. Use the brush or the eraser.")
    _, pieces = cv2.connectedComponents(region.view(np.uint8))
    return pieces == pieces[tuple(places[distances.argmin()])]


def _specks(region: np.ndarray) -> np.ndarray:
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    return region & (stats[:, cv2.CC_STAT_AREA] < _SPECK * region.size)[np.asarray(pieces, np.int32)]


def _thick(region: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_OPEN, _SLIVER).view(bool)


def _widened(region: np.ndarray) -> np.ndarray:
    return cv2.dilate(region.view(np.uint8), _SLIVER).view(bool)


def _squared_distances(points: np.ndarray) -> np.ndarray:
    squares = np.square(points).sum(1)
    return squares[:, None] + squares - 2 * points @ points.T
