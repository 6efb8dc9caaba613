"""Depth from any sensor or benchmark, brought to one convention."""

from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image

from wsod_lightning.data.pictures import decode, is_coloured, read_picture, split_alpha
from wsod_lightning.data.source import FileSource, ImageSource, check_shape, opened_file, source_name
from wsod_lightning.errors import WsodError

_OUTLIERS = 0.02  # the share of pixels, at each end, that has no say in the range
_RESOLVED = 0.01  # of the distance: what a sensor tells apart
_GRID = 64  # orientation is judged on this many rows and columns


def read_depth(source: ImageSource) -> np.ndarray:
    """float32 [h, w] in [0, 1]. A map and its negative give the same array, in which near is mostly bright."""
    depth = _clip_far_outliers(_fill_holes(values := _read_values(source)))
    if depth.min() == depth.max() or _is_one_wall(depth, values):
        return np.full(depth.shape, 0.5, np.float32)
    if _near_brightness(depth) < 0:
        depth = -depth
    return _stretch(depth - depth.min())


def _is_one_wall(depth: np.ndarray, values: np.ndarray) -> bool:
    """Whether it varies by no more than a sensor's error, which stretching would turn into objects."""
    low, high = float(depth.min()), float(depth.max())
    distance = min(abs(low), abs(high), abs(65535 - high))  # also of millimetres' negative
    return high - low < _RESOLVED * distance and not _is_scaled(values)


def _read_values(source: ImageSource) -> np.ndarray:
    values, _ = split_alpha(_decode(source))
    if values.ndim == 2:
        return values
    finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    if is_coloured(finite, white=255 if values.dtype == np.uint8 else float(np.abs(finite).max())):
        raise WsodError(
            f"Cannot use {source_name(source)} as depth: it is a colour-mapped picture. "
            "Give the depth values themselves, as a grey PNG, a TIFF or a .npy file."
        )
    return values[..., 1]


def _decode(source: ImageSource) -> np.ndarray:
    if isinstance(source, np.ndarray | Image.Image):
        return read_picture(source).pixels
    with opened_file(source) as file:
        if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            return _read_npy(file, source)
        picture = decode(file, source)
    # A sensor's numbers, even where a TIFF asks to be shown as their negative.
    return picture.stored if picture.stored is not None and picture.stored.itemsize > 1 else picture.pixels


def _read_npy(file: BinaryIO, source: FileSource) -> np.ndarray:
    npy = np.lib.format
    file.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    check_shape(tuple(side for side in shape if side != 1), dtype, source)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False).squeeze()


def _fill_holes(values: np.ndarray) -> np.ndarray:
    """Give each pixel that the sensor missed the value of the closest one that it measured."""
    depth = values.astype(np.float32)
    holes = ~np.isfinite(depth)
    if not _is_scaled(values):
        holes |= depth == 0
        holes |= _no_reading(depth, depth[~holes], values.dtype)
    if not holes.any():
        return depth
    if holes.all():
        return np.zeros_like(depth)
    _, closest = cv2.distanceTransformWithLabels(holes.astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return depth[~holes][np.asarray(closest, np.int32) - 1]  # the labels count measured pixels in reading order


def _is_scaled(values: np.ndarray) -> bool:
    """Whether a map was scaled to a fixed range, in which zero is a value like any other, and not left in a unit."""
    if values.itemsize == 1:
        return True
    given = values[np.isfinite(values) & (values != 0)]
    if not given.size or (low := float(given.min())) < 0:
        return False
    high = float(given.max())
    if high == 255:  # 8 bits in a wider type
        return True
    if values.dtype.kind == "f":  # it reaches 1, or comes closer to 0 than a sensor measures in metres
        return high < 1.001 and (high > 0.995 or low < 0.1)
    if not (given % np.int32(257)).any():  # widened 8 bits
        return True
    # Millimetres, or their negative, keep to one end of the range, but for a few false readings.
    rest = given[given != 65535]
    spread = low < 65535 - 2**14 and np.quantile(rest, 1 - _OUTLIERS) >= 2**14
    return bool(spread and high <= 65535 and (high > 0.995 * 65535 or low < 1000 and high > 2**15))


def _no_reading(depth: np.ndarray, measured: np.ndarray, dtype: np.dtype) -> np.ndarray | bool:
    """Where a sensor has written a marker of its own, such as 65535 or -1, for a hole."""
    marker = 65535 if dtype == np.uint16 else measured.min(initial=0)
    rest = measured[measured != marker]
    if not 0 < rest.size < measured.size or rest.min() == rest.max():
        return False
    if dtype != np.uint16:
        return marker < 0 < rest.min() and depth == marker
    # Millimetres, or their negative, keep to one end of the range. Widened 8-bit values are multiples of 257.
    return (rest.max() < 2**14 or rest.min() > marker - 2**14) and (rest % 257).any() and depth == marker


def _clip_far_outliers(depth: np.ndarray) -> np.ndarray:
    """Beside an outlier, or a renderer's sky at 1e10, the whole scene would round to one value."""
    distance = np.abs(depth)
    scene = float(distance[distance < distance.max()].max(initial=0))
    if float(distance.max()) > 1e4 * scene > 0:
        depth = np.clip(depth, -1.25 * scene, 1.25 * scene)
    spared = int(_OUTLIERS * depth.size)
    low, high = np.partition(depth, [spared, -1 - spared], axis=None)[[spared, -1 - spared]].astype(float)
    reach = 1000 * (high - low)
    return np.clip(depth, low - reach, high + reach).astype(np.float32) if reach else depth


def _near_brightness(depth: np.ndarray) -> float:
    """Positive if near is bright. The negative of a map gets exactly the negative score."""
    rows, columns = (((np.arange(_GRID) + 0.5) * side / _GRID).astype(int) for side in depth.shape)
    grid = depth[np.ix_(rows, columns)]
    ordered = np.sort(grid, axis=None)
    rank = np.searchsorted(ordered, grid, "left") + np.searchsorted(ordered, grid, "right") - grid.size
    y, x = np.meshgrid(*[np.linspace(-1, 1, _GRID)] * 2, indexing="ij")
    # The ground comes nearer towards the bottom, and the subject, near the centre, stands before the rest of its row.
    ground = rank * y
    subject = (rank - np.median(rank, axis=1, keepdims=True)) * np.exp(-3 * (x**2 + y**2))
    score = float(np.sum(ground + 3 * subject))
    # A tie still has to fall opposite ways for a map and its negative: take the first step in reading order.
    return score or float(depth.flat[np.argmax(depth != depth.flat[0])] - depth.flat[0])


def _stretch(depth: np.ndarray) -> np.ndarray:
    low, high = np.quantile(depth, [_OUTLIERS, 1 - _OUTLIERS]).astype(np.float32)
    depth = np.where((depth < low) | (depth > high), cv2.medianBlur(depth, 3), depth)  # removes lone spikes
    if low == high:  # a small object before a flat wall
        low, high = depth.min(), depth.max()
    if low == high:
        return np.full(depth.shape, 0.5, np.float32)
    return np.clip((depth - low) / (high - low), 0, 1)
