"""Masks and maps, from the forms that users have to 8-bit grey."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from wsod_lightning.data.images import check_same_view, is_coloured, read_eight_bit
from wsod_lightning.errors import WsodError

_MOST_CLASSES = 20  # values up to this number classes or objects. PASCAL-S's faintest grade of saliency lies above it
_MOST_COLOURS = 64  # in a mask that was painted, and neither smoothed nor compressed


def read_mask(path: str | Path, object_values: Collection[int] = ()) -> np.ndarray:
    """A human mask, uint8 [H, W] with the object at 255. Soft edges are kept."""
    mask = _read_grey(path)
    if object_values:
        return np.isin(mask, list(object_values)) * np.uint8(255)
    return (mask > 0) * np.uint8(255) if mask.max() <= _MOST_CLASSES else mask


def read_map(path: str | Path) -> np.ndarray:
    """A predicted or initial map, uint8 [H, W]."""
    grey = _read_grey(path)
    # Scoring stretches every map that is not constant, so this changes no score.
    return grey * 255 if grey.max() == 1 and grey.min() == 0 else grey


def read_map_for(mask: np.ndarray, path: Path) -> np.ndarray:
    prediction = read_map(path)
    check_same_view(prediction.shape, path, mask.shape, "its mask")
    return prediction


def _is_black_and_white(pixels: np.ndarray) -> bool:
    """Of a row of pixels, [N] or [N, 3]."""
    black, white = (np.count_nonzero(found) / max(pixels.size, 1) for found in (pixels == 0, pixels == 255))
    two_tone = bool(min(black, white) > 0.001 and black + white > 0.95)
    return two_tone and not (pixels.ndim == 2 and is_coloured(pixels[None]))


def _read_grey(path: str | Path) -> np.ndarray:
    colour, alpha = read_eight_bit(path)
    if alpha is not None and alpha.min() < 128:
        if _is_black_and_white(colour[alpha == 255]):
            raise WsodError(
                f"{path} has one mask in black and white, and another in its transparency. Save it with only one."
            )
        return alpha.copy()
    if colour.ndim == 2:
        return colour
    brightness = np.maximum.reduce([colour[..., channel] for channel in range(3)])
    bright = colour[brightness > max(32, brightness.max() / 2)]  # however small the object is
    if is_coloured(colour) or bright.size and is_coloured(bright[None], share=0.5):
        return _painted(colour, brightness, path)
    return np.array(Image.fromarray(colour).convert("L"))


def _painted(colour: np.ndarray, brightness: np.ndarray, path: str | Path) -> np.ndarray:
    """Annotation tools paint objects in colours on black, and their luminance would pass for background."""
    if brightness.min() == 0 and Image.fromarray(colour).getcolors(_MOST_COLOURS):
        return (brightness > 0) * np.uint8(255)
    painted, black = brightness > brightness.max() / 2, brightness < brightness.max() / 4
    if not black.any() or np.mean(painted | black) < 0.95:
        raise WsodError(f"{path} is a colour picture, not a mask or a map. Give the object in white on black.")
    return painted.astype(np.uint8) * 255
