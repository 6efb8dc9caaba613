"""Masks and maps, from the forms that users have to 8-bit grey."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from wsod_lightning.data.images import check_same_view
from wsod_lightning.data.mask_values import chosen_objects, find_objects, holds_numbers, is_binary, outlined_objects
from wsod_lightning.data.pictures import Picture, eight_bit, is_coloured, read_picture, split_alpha
from wsod_lightning.errors import WsodError

_MOST_COLOURS = 64  # in a mask that was painted, and neither smoothed nor compressed
_VOID_COLOUR = (224, 224, 192)  # of the outline around Pascal VOC's objects


def read_mask(path: str | Path, object_values: Collection[int] = ()) -> np.ndarray:
    """A human mask, uint8 [H, W] with the object at 255. Soft edges are kept.

    `object_values` are the stored numbers that mean the object, in a mask that holds numbers.
    """
    picture = read_picture(path)
    colour, alpha = split_alpha(picture.pixels)
    cut_out = alpha is not None and not picture.keyed and alpha.min() < alpha.max()
    grey = None if cut_out else _grey_values(colour)
    if grey is not None and picture.stored is None and alpha is None and not object_values and is_binary(grey):
        return np.ascontiguousarray(grey)  # as most are, so they are spared the tests below
    numbers = grey if picture.stored is None else picture.stored
    if numbers is not None:
        chosen = chosen_objects(numbers, object_values) if object_values else outlined_objects(numbers)
        if chosen is not None:
            return chosen
    elif object_values and not cut_out and is_coloured(eight_bit(colour, path)[0], share=0):
        raise WsodError(
            f"{path} holds colours, and no numbers for --object-values (data.object_values in training) to choose "
            "from. Leave that out, or save the mask in grey or with a palette."
        )
    if grey is not None and grey.itemsize > 1 and holds_numbers(grey):  # which 8 bits would round away
        return find_objects(grey, path)
    return find_objects(_as_grey(picture, path), path)


def read_map(path: str | Path) -> np.ndarray:
    """A predicted or initial map, uint8 [H, W]."""
    grey = _as_grey(read_picture(path), path)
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


def _grey_values(colour: np.ndarray) -> np.ndarray | None:
    """Of a picture with one channel, or three equal ones."""
    if colour.ndim == 2:
        return colour
    return colour[..., 0] if all(np.array_equal(colour[..., 0], colour[..., other]) for other in (1, 2)) else None


def _as_grey(picture: Picture, path: str | Path) -> np.ndarray:
    colour, alpha = eight_bit(picture.pixels, path)
    if colour.ndim == 3 and (colour[..., 2] == _VOID_COLOUR[2]).any() and _few_colours(colour):
        kept = (colour != _VOID_COLOUR).any(axis=2) | (picture.stored is not None and picture.stored != 255)
        colour, alpha = colour * kept[..., None], None if alpha is None else np.where(kept, alpha, alpha.min())
    if alpha is not None and _alpha_is_the_mask(colour, alpha, picture.keyed):
        if _is_black_and_white(colour[alpha == 255]):
            raise WsodError(
                f"{path} has one mask in black and white, and another in its transparency. Save it with only one."
            )
        return alpha.copy()
    if colour.ndim == 2:
        return np.ascontiguousarray(colour)
    brightness = np.maximum.reduce([colour[..., channel] for channel in range(3)])
    bright = colour[brightness > max(32, brightness.max() / 2)]  # however small the object is
    paletted = picture.stored is not None  # then no compression has tinted it
    if is_coloured(colour, share=0 if paletted else 1e-3) or bright.size and is_coloured(bright[None], share=0.5):
        return _painted(colour, brightness, path)
    return np.array(Image.fromarray(colour).convert("L"))


def _alpha_is_the_mask(colour: np.ndarray, alpha: np.ndarray, keyed: bool) -> bool:
    if alpha.min() == alpha.max() > 0:
        return False
    if keyed and colour[alpha < 255].min() == 255:  # white on black stays so if white is marked transparent
        return bool(np.any(opaque := colour[alpha == 255]) and np.median(opaque) > 0)
    return bool(alpha.min() < 128 or (colour == colour[0, 0]).all() and np.ptp(alpha) > 64)


def _few_colours(colour: np.ndarray) -> bool:
    return Image.fromarray(colour).getcolors(_MOST_COLOURS) is not None


def _painted(colour: np.ndarray, brightness: np.ndarray, path: str | Path) -> np.ndarray:
    """Annotation tools paint objects in colours on black, and their luminance would pass for background."""
    if brightness.min() == 0 and _few_colours(colour):
        return (brightness > 0) * np.uint8(255)
    painted, black = brightness > brightness.max() / 2, brightness < brightness.max() / 4
    if not black.any() or np.mean(painted | black) < 0.95:
        raise WsodError(
            f"{path} is a colour picture, not a mask or a map. Give the object in white on black. "
            "In a mask with a palette, --object-values may name the object's indices."
        )
    return painted.astype(np.uint8) * 255
