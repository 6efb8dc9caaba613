"""First labels from no learned weights.

The method is Zhu, Liang, Wei and Sun, "Saliency Optimization from Robust Background Detection" (CVPR 2014). Depth,
which they do not use, is a fourth axis of colour, and a reason to prefer what stands apart from the background.
Neither depends on which way depth runs.
"""

import cv2
import numpy as np
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path
from scipy.spatial.distance import cdist
from skimage.segmentation import slic

SIDE = 112  # enough to find regions; the CRF restores the edges
SUPERPIXELS = 200

# In Lab units
COMPACTNESS = 20.0
DEPTH_RANGE = 60.0  # from farthest to nearest
COLOUR_SIGMA = 10.0
SHADING = 3.0  # steps this small are free, so that a gradient is one region

CONTRAST_SIGMA = 0.4  # of the image's side
BACKGROUND_WEIGHT = 3.0
SMOOTHNESS_FLOOR = 0.1  # ties even unlike neighbours a little, which removes specks


def handcrafted_saliency(photo: np.ndarray, depth: np.ndarray | None = None) -> np.ndarray:
    """Take uint8 [H, W, 3], and perhaps uint8 depth [H, W], to a soft map, uint8 [H, W]."""
    lab = cv2.cvtColor(_small(photo), cv2.COLOR_RGB2Lab)
    pixels = lab if depth is None else np.dstack([lab, DEPTH_RANGE * _stretch(_small(depth))])
    regions = _superpixels(pixels)
    colours = _region_means(regions, pixels)
    places = _region_means(regions, np.indices(regions.shape).transpose(1, 2, 0) / SIDE)
    differences = cdist(colours, colours)
    neighbours, on_border = _layout(regions)

    background = _background_probability(differences, neighbours, on_border)
    closeness = np.exp(-cdist(places, places, "sqeuclidean") / (2 * CONTRAST_SIGMA**2))
    depths = colours[:, lab.shape[2] :].sum(axis=1)  # 0 without depth
    apart = np.exp(np.abs(depths - np.average(depths, weights=background + 1e-6)) / DEPTH_RANGE)
    contrast = _stretch(apart * ((differences * closeness) @ background))
    foreground = np.where(contrast > contrast.mean(), contrast, 0)
    smoothness = neighbours * (_likeness(differences) + SMOOTHNESS_FLOOR)

    saliency = _stretch(_optimise(foreground, BACKGROUND_WEIGHT * background, smoothness))
    height, width = photo.shape[:2]
    return cv2.resize(np.rint(255 * saliency[regions]).astype(np.uint8), (width, height))


def _small(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def _superpixels(pixels: np.ndarray) -> np.ndarray:
    spread = max(float(np.ptp(pixels)), 1.0)  # slic divides its input by this
    return slic(pixels, SUPERPIXELS, COMPACTNESS / spread, max_num_iter=4, convert2lab=False, start_label=0)


def _region_means(regions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[H, W, C] to [regions, C]."""
    sums = [np.bincount(regions.ravel(), channel.ravel()) for channel in values.transpose(2, 0, 1)]
    return np.transpose(sums / np.bincount(regions.ravel()))


def _layout(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which regions touch each other, [N, N], and which touch the image's border, [N]."""
    touching = np.eye(regions.max() + 1, dtype=bool)
    touching[regions[1:], regions[:-1]] = touching[regions[:, 1:], regions[:, :-1]] = True
    on_border = np.isin(np.arange(len(touching)), [regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    return touching | touching.T, on_border


def _background_probability(differences: np.ndarray, neighbours: np.ndarray, on_border: np.ndarray) -> np.ndarray:
    """High where much of the outline of a region's surface is the image's border."""
    linked = neighbours | np.outer(on_border, on_border)  # a background that the object cuts in two stays whole
    steps = np.where(linked, np.maximum(differences - SHADING, 0), np.inf)
    same_surface = _likeness(shortest_path(csgraph_from_dense(steps, null_value=np.inf)))
    connectivity = same_surface @ on_border / np.sqrt(same_surface.sum(axis=1))
    return 1 - np.exp(-(connectivity**2) / 2)


def _optimise(foreground: np.ndarray, background: np.ndarray, smoothness: np.ndarray) -> np.ndarray:
    """The s that minimises Σ background·s² + Σ foreground·(s − 1)² + Σ over pairs of smoothness·(s_i − s_j)²."""
    return np.linalg.solve(np.diag(foreground + background + smoothness.sum(axis=1)) - smoothness, foreground)


def _likeness(distances: np.ndarray) -> np.ndarray:
    return np.exp(-(distances**2) / (2 * COLOUR_SIGMA**2))


def _stretch(values: np.ndarray) -> np.ndarray:
    """Scale to [0, 1]; a constant becomes 0."""
    return (values - values.min()) / max(np.ptp(values), 1e-6)
