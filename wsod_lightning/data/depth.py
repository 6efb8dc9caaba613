"""Depth from any sensor or benchmark, brought to one convention."""

from pathlib import Path

import cv2
import numpy as np

from wsod_lightning.data.images import (
    ImageSource,
    check_array,
    check_size,
    image_size,
    is_coloured,
    read_pixels,
    reading,
    source_name,
    split_alpha,
)
from wsod_lightning.errors import WsodError

_OUTLIERS = 0.02  # the share of pixels, at each end, that has no say in the range
_GRID = 64  # orientation is judged on this many rows and columns


def read_depth(source: ImageSource) -> np.ndarray:
    """float32 [h, w] in [0, 1], near is bright. A map and its negative give the same array."""
    depth = _rein_in(_fill_holes(_read_values(source)))
    if depth.min() == depth.max():
        return np.full(depth.shape, 0.5, np.float32)
    if _near_brightness(depth) < 0:
        depth = -depth
    return _stretch(depth - depth.min())


def _read_values(source: ImageSource) -> np.ndarray:
    values, _ = split_alpha(read_pixels(_decode(Path(source)) if isinstance(source, str | Path) else source))
    if values.ndim == 2:
        return values
    finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    if is_coloured(finite, white=255 if values.dtype == np.uint8 else np.abs(finite).max()):
        raise WsodError(
            f"Cannot use {source_name(source)} as depth: it is a colour-mapped picture. "
            "Give the depth values themselves, as a grey PNG, a TIFF or a .npy file."
        )
    return values[..., 1]


def _decode(path: Path) -> ImageSource:
    """The values of a file that Pillow cannot read in full, or else its path."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".npy":
            mapped = np.lib.format.open_memmap(path, mode="r").squeeze()  # reads the header, and never unpickles
            check_array(mapped, path)
            return np.array(mapped)
        if suffix in (".tif", ".tiff"):
            import tifffile  # slow to import, and seldom needed

            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                check_size(page.imagelength, page.imagewidth, path)
                if page.axes == "SYX":  # OpenCV misreads channels that are stored one after the other
                    return np.moveaxis(page.asarray(), 0, 2)
                if page.dtype in (np.float16, np.uint32):  # and reads neither of these
                    return page.asarray()
        elif suffix == ".png":
            image_size(path)  # applies the pixel limit
        else:
            return path
        # Pillow cuts three 16-bit channels to 8 bits, and does not open 64-bit floats.
        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        if values is None:
            raise ValueError("it is cut short or damaged")
        return values


def _fill_holes(values: np.ndarray) -> np.ndarray:
    """Give each pixel that the sensor missed the value of the closest one that it measured."""
    depth = values.astype(np.float32)
    holes = ~np.isfinite(depth)
    if values.itemsize > 1:  # in 8-bit depth zero is a value like any other
        holes |= depth == 0
        holes |= _no_reading(depth, depth[~holes], values.dtype)
    if not holes.any():
        return depth
    if holes.all():
        return np.zeros_like(depth)
    _, closest = cv2.distanceTransformWithLabels(holes.astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return depth[~holes][closest - 1]  # the labels count measured pixels in reading order, from 1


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


def _rein_in(depth: np.ndarray) -> np.ndarray:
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
