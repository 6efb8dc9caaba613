"""The field's saliency metrics, computed from joint histograms of a prediction and its mask.

The protocol is PySODMetrics': the mask is true above 128, and the 8-bit prediction is min-max scaled per image.
"""

import math

import cv2
import numpy as np

from wsod_lightning.evaluation.weighted_f import weighted_f_measure

HEADINGS = {
    "s_measure": "S",
    "mae": "MAE",
    "max_f": "max F",
    "mean_f": "mean F",
    "adaptive_f": "adaptive F",
    "weighted_f": "weighted F",
    "max_e": "max E",
    "mean_e": "mean E",
    "adaptive_e": "adaptive E",
    "boundary_iou": "boundary IoU",
}
METRICS = tuple(HEADINGS)

LEVELS = 256
# S, MAE, weighted F and boundary IoU; then F, and then E, at each level and at the adaptive threshold.
STATISTICS = 4 + 2 * (LEVELS + 1)

_BETA_SQUARED = 0.3
_BAND_WIDTH = 0.005  # of the diagonal
_EPS = np.finfo(np.float64).eps
_TRUTH = np.array([[0.0], [1.0]])  # what each row of a joint histogram should have been


def measure(prediction: np.ndarray, mask: np.ndarray, *, weighted_f: bool = True) -> np.ndarray:
    """One image's statistics. Average these vectors over a dataset, and pass the mean to `summarise`."""
    return measure_with_curves(prediction, mask, weighted_f=weighted_f)[0]


def measure_with_curves(prediction: np.ndarray, mask: np.ndarray, *, weighted_f: bool) -> tuple[np.ndarray, np.ndarray]:
    """The statistics, and the rows precision, recall and F with a column for each 8-bit threshold."""
    pair = _Pair(prediction, mask)
    weighted = weighted_f_measure(pair.scaled(np.float32), pair.truth) if weighted_f else np.nan
    confusion = pair.confusion()
    (_, false_alarms), (misses, hits) = confusion
    f_measure = _f_measure(confusion)
    curves = np.stack([hits / np.maximum(hits + false_alarms, 1), hits / np.maximum(hits + misses, 1), f_measure])
    scalars = [pair.s_measure(), pair.mae(), weighted, boundary_iou(pair.prediction, mask)]
    return np.concatenate([scalars, f_measure, _e_measure(confusion)]), curves[:, :-1]


def summarise(mean: np.ndarray) -> dict[str, float]:
    """The metrics by name; weighted F is left out if it was not measured. "Max" is the peak of the mean curve."""
    s_measure, mae, weighted_f, boundary = mean[:4]
    scores = {"s_measure": s_measure, "mae": mae, "boundary_iou": boundary}
    for letter, row in zip("fe", mean[4:].reshape(2, -1), strict=True):
        curve, adaptive = row[:-1], row[-1]
        scores |= {f"max_{letter}": curve.max(), f"mean_{letter}": curve.mean(), f"adaptive_{letter}": adaptive}
    if not np.isnan(weighted_f):
        scores["weighted_f"] = weighted_f
    return {name: float(scores[name]) for name in METRICS if name in scores}


def s_measure_and_mae(prediction: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    pair = _Pair(prediction, mask)
    return pair.s_measure(), pair.mae()


def boundary_iou(prediction: np.ndarray, mask: np.ndarray) -> float:
    """The IoU of the bands just inside the two outlines (Cheng et al., CVPR 2021). The prediction is not scaled."""
    predicted, truth = ((array > 128).view(np.uint8) for array in (_fitted(prediction, mask), mask))
    width = max(1, round(_BAND_WIDTH * math.hypot(*mask.shape)))
    square = np.ones((2 * width + 1,) * 2, np.uint8)
    # OpenCV erodes nothing from the frame, so an object that the frame cuts has no outline there.
    predicted_band, true_band = (shape > cv2.erode(shape, square) for shape in (predicted, truth))
    if union := np.count_nonzero(predicted_band | true_band):
        return float(np.count_nonzero(predicted_band & true_band) / union)
    return float(np.array_equal(predicted, truth))  # each is empty or full


def _fitted(prediction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The prediction at the mask's size."""
    for name, array in (("prediction", prediction), ("mask", mask)):
        if array.dtype != np.uint8 or array.ndim != 2 or not array.size:
            raise ValueError(f"The {name} must be uint8 [height, width], not {array.dtype} {list(array.shape)}.")
    if prediction.shape == mask.shape:
        return prediction
    return cv2.resize(prediction, mask.shape[::-1], interpolation=cv2.INTER_LINEAR)


class _Pair:
    """A prediction and its mask, reduced to one histogram [truth, grey level] for each of S-measure's quadrants."""

    def __init__(self, prediction: np.ndarray, mask: np.ndarray) -> None:
        self.prediction = _fitted(prediction, mask)
        self.truth = (mask > 128).view(np.uint8)

        joint = self.truth * np.uint16(LEVELS) + self.prediction
        self.quadrants = _quadrants(self.truth)
        self.histograms = [
            np.bincount(joint[quadrant].ravel(), minlength=2 * LEVELS).reshape(2, LEVELS) for quadrant in self.quadrants
        ]
        self.counts: np.ndarray = np.sum(self.histograms, axis=0)

        # The value of each grey level after min-max scaling.
        self.values = np.arange(LEVELS) / 255
        low, high = self.values[self.counts.any(axis=0)][[0, -1]]
        if high > low:
            self.values = ((self.values - low) / (high - low)).clip(0, 1)

    def scaled(self, dtype: type = np.float64) -> np.ndarray:
        return cv2.LUT(self.prediction, self.values.astype(dtype))

    def mae(self) -> float:
        return float((self.counts * np.abs(self.values - _TRUTH)).sum() / self.truth.size)

    def s_measure(self) -> float:
        """Structure-measure (Fan et al., ICCV 2017), with α = 0.5."""
        background, foreground = self.counts
        if not (background.any() and foreground.any()):
            return 1 - self.mae()
        objects = _object_score(foreground, self.values) + _object_score(background, 1 - self.values)
        regions = sum(map(self._region_score, self.quadrants, self.histograms, strict=True))
        return max(0.0, float(objects + regions) / (2 * self.truth.size))

    def _region_score(self, quadrant: tuple[slice, slice], counts: np.ndarray) -> float:
        """One quadrant's structural similarity, times its area."""
        levels, (background, foreground) = counts.sum(axis=0), counts.sum(axis=1)
        area = background + foreground
        if not (background and foreground):
            # Nothing varies in the mask, so only an equally flat prediction scores.
            present = self.values[levels > 0]
            if len(present) != 1:
                return 0.0
            # The reference finds a flat grey flat only if its mean survives rounding. Scores must compare, so follow.
            return float(area) if present[0] in (0, 1) or self.scaled()[quadrant].mean() == present[0] else 0.0
        mean, share = levels @ self.values / area, foreground / area
        centred = self.values - mean
        variances = (levels @ centred**2 + background * share) / (area - 1)
        covariance = counts[1] @ centred / (area - 1)
        return area * 4 * mean * share * covariance / ((mean**2 + share**2) * variances + _EPS)

    def confusion(self) -> np.ndarray:
        """Pixel counts [truth, predicted, threshold], at each 8-bit threshold and then at the adaptive one."""
        requantised = (self.values * 255).astype(np.uint8)
        first_above = np.append(
            np.searchsorted(requantised, np.arange(LEVELS)), np.searchsorted(self.values, self._adaptive_threshold())
        )
        cumulative = np.zeros((2, LEVELS + 1))
        cumulative[:, 1:] = self.counts.cumsum(axis=1)
        below = cumulative[:, first_above]
        return np.stack([below, cumulative[:, -1:] - below], axis=1)

    def _adaptive_threshold(self) -> float:
        threshold = 2 * self.counts.sum(axis=0) @ self.values / self.truth.size
        if np.abs(self.values - threshold).min() < 1e-12:
            # A level lies on the threshold, and the order of summation picks its side: sum as the reference does.
            threshold = 2 * self.scaled().mean()
        return min(threshold, 1.0)


def _quadrants(truth: np.ndarray) -> list[tuple[slice, slice]]:
    """The four parts of the image that meet just after the foreground's centroid."""
    halves = []
    for axis in (1, 0):
        profile = cv2.reduce(truth, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
        cut = round(int(profile @ np.arange(len(profile))) / max(int(profile.sum()), 1)) + 1
        halves.append((slice(cut), slice(cut, None)))
    return [(rows, columns) for rows in halves[0] for columns in halves[1]]


def _object_score(counts: np.ndarray, values: np.ndarray) -> float:
    """How high and how even the values are, times their number."""
    area = counts.sum()
    mean = counts @ values / area
    deviation = np.sqrt(counts @ (values - mean) ** 2 / max(area - 1, 1))
    return area * 2 * mean / (mean**2 + 1 + deviation)


def _f_measure(confusion: np.ndarray) -> np.ndarray:
    """F-measure (Achanta et al., CVPR 2009) at each threshold."""
    (_, false_alarms), (misses, hits) = confusion
    weighted_hits = (1 + _BETA_SQUARED) * hits
    return weighted_hits / (weighted_hits + _BETA_SQUARED * misses + false_alarms + _EPS)


def _e_measure(confusion: np.ndarray) -> np.ndarray:
    """Enhanced-alignment measure (Fan et al., IJCAI 2018) at each threshold."""
    background, foreground = confusion[..., 0].sum(axis=1)
    area = background + foreground
    if background and foreground:
        truth = (_TRUTH - foreground / area)[:, None]
        predicted = _TRUTH - confusion[:, 1].sum(axis=0) / area
        alignment = 2 * truth * predicted / (truth**2 + predicted**2 + _EPS)
        aligned = (confusion * (1 + alignment) ** 2 / 4).sum(axis=(0, 1))
    else:
        aligned = confusion[0, 0] + confusion[1, 1]
    return aligned / max(area - 1, 1)  # the authors' code divides by one less than the area
