"""Weighted F-measure (Margolin et al., CVPR 2014), the one metric that depends on where the errors lie."""

from itertools import product

import cv2
import numpy as np

_RADIUS = 3  # of the 7 x 7 Gaussian that spreads errors
_GAUSSIAN = cv2.getGaussianKernel(2 * _RADIUS + 1, 5)
_HALVING_DISTANCE = 5
_REACH = 4  # a pixel within the Gaussian's window of the foreground has its nearest at most this many rows away


def _offsets_by_distance() -> np.ndarray:
    """[squared distance, candidate, (row, column)]. Leftmost first and then topmost, as SciPy breaks ties."""
    offsets = [(row, column) for column, row in product(range(-_REACH, _REACH + 1), repeat=2)]
    table = np.zeros((2 * _RADIUS**2 + 1, 8, 2), np.intp)
    for squared, candidates in enumerate(table):
        if found := [(row, column) for row, column in offsets if row**2 + column**2 == squared]:
            candidates[: len(found)] = found
    return table


_OFFSETS = _offsets_by_distance()


def weighted_f_measure(prediction: np.ndarray, truth: np.ndarray) -> float:
    """`prediction` is float32 in [0, 1], and `truth` is uint8, 0 or 1."""
    area = cv2.countNonZero(truth)
    if not area:
        return 0.0
    background = 1 - truth
    distance = cv2.distanceTransform(background, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    left, top, width, height = cv2.boundingRect(truth)
    near = np.s_[max(top - _RADIUS, 0) : top + height + _RADIUS, max(left - _RADIUS, 0) : left + width + _RADIUS]
    hits = _hits(prediction[near], truth[near], distance[near])

    # A false alarm counts up to double, the further it is from the object. In place: allocation would cost the most.
    discount: np.ndarray = np.minimum(distance, 200, out=distance)  # keeps clear of slow denormals
    discount *= np.float32(np.log(0.5) / _HALVING_DISTANCE)
    np.exp(discount, out=discount)
    discount *= prediction
    false_alarms = 2 * _sum(prediction, background) - _sum(discount, background)
    return 2 * hits / (hits + false_alarms + area)


def _hits(prediction: np.ndarray, truth: np.ndarray, distance: np.ndarray) -> float:
    """The prediction summed over the foreground, where a pixel's error is forgiven down to the mean error around it."""
    # Background pixels stand in with the error of their nearest foreground pixel. The Gaussian sees only a thin rim of
    # them, and searching for that rim alone is what makes this faster than a full feature transform.
    prediction, truth, distance = _pad(prediction, 1), _pad(truth, 0), _pad(distance, 0)
    window = np.ones((2 * _RADIUS + 1,) * 2, np.uint8)
    rim = np.flatnonzero((cv2.dilate(truth, window) > 0) & (distance > 0))
    squared = np.rint(distance.take(rim) ** 2).astype(np.intp)
    for steps in (_OFFSETS @ (truth.shape[1], 1)).T:
        candidates = rim + steps[squared]
        found = truth.take(candidates) > 0
        prediction.put(rim[found], prediction.take(candidates[found]))
        rim, squared = rim[~found], squared[~found]

    spread = cv2.sepFilter2D(prediction, -1, _GAUSSIAN, _GAUSSIAN)
    return _sum(np.maximum(prediction, spread, out=spread), truth)


def _pad(array: np.ndarray, value: int) -> np.ndarray:
    return cv2.copyMakeBorder(array, _REACH, _REACH, _REACH, _REACH, cv2.BORDER_CONSTANT, value=[value])


def _sum(array: np.ndarray, where: np.ndarray) -> float:
    return cv2.mean(array, where)[0] * cv2.countNonZero(where)
