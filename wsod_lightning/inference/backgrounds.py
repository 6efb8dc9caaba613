"""What a cut-out can be laid on: a colour, a picture, or its own photo out of focus."""

import io
import os
from contextlib import suppress

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageColor, ImageOps

from wsod_lightning.data.images import ImageSource, Photo, read_photo
from wsod_lightning.data.preprocess import resize
from wsod_lightning.data.profiles import srgb_transform
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.spreading import spread

BackgroundSource = ImageSource | tuple[int, ...]
Colour = tuple[int, ...]  # sRGB

BLUR = "blur"

_BLUR_SIDE = 512  # the longer side at which a photo is blurred
_BLUR_SIGMA = 0.012  # of the longer side
_FRINGE = 5  # pixels at that size, across which the object's colours may stray beyond its map
_FAINT = 8


def read_background(source: BackgroundSource) -> Colour | Photo:
    """Text is a colour if it can be read as one, and otherwise a path."""
    if isinstance(source, str):
        with suppress(ValueError):
            source = ImageColor.getrgb(source)
    if isinstance(source, tuple):
        if len(source) < 3 or source[3:] not in ((), (255,)) or not all(value in range(256) for value in source):
            raise WsodError(f"{source} is not an opaque colour. Give red, green and blue, each from 0 to 255.")
        return tuple(map(int, source[:3]))
    if isinstance(source, str) and not os.path.exists(source):  # noqa: PTH110 (Path.exists can raise)
        raise WsodError(
            f"The background {source[:200]!r} is neither a colour nor a file. "
            f"Give a name such as white, a code such as '#ffcc00', a picture, or {BLUR}."
        )
    return read_photo(source)


def canvas(background: Colour | Photo, size: tuple[int, int], profile: bytes | None) -> Image.Image:
    """RGB of `size`, (width, height), in `profile`. A picture covers it, centred, and is white where it is clear."""
    if not isinstance(background, Photo):
        return Image.new("RGB", size, _convert(Image.new("RGB", (1, 1), background), None, profile).getpixel((0, 0)))
    picture = Image.fromarray(background.colour)
    if background.alpha is not None:
        picture.paste("white", mask=Image.fromarray(255 - background.alpha))
    if picture.width * picture.height < size[0] * size[1]:  # colours are converted where they are fewest
        return ImageOps.fit(_convert(picture, background.profile, profile), size, Image.Resampling.BILINEAR)
    return _convert(ImageOps.fit(picture, size, Image.Resampling.BILINEAR), background.profile, profile)


def blurred(photo: Photo, saliency: np.ndarray) -> Image.Image:
    """RGB. The object is painted out first, or its colours would glow around it."""
    height, width = saliency.shape
    step = -(-max(height, width) // (2 * _BLUR_SIDE))  # so wide a blur needs few of a large photo's pixels
    colour = photo.colour[::step, ::step]
    scale = min(_BLUR_SIDE / max(colour.shape[:2]), 1)
    size = max(round(colour.shape[0] * scale), 1), max(round(colour.shape[1] * scale), 1)
    covered = cv2.dilate(resize(saliency[::step, ::step], size), np.ones((_FRINGE, _FRINGE), np.uint8))
    weights = (covered < _FAINT).astype(np.float32)
    if photo.alpha is not None:
        weights *= resize(photo.alpha[::step, ::step], size) == 255
    small = cv2.GaussianBlur(spread(resize(colour, size), weights), (0, 0), _BLUR_SIGMA * max(size))
    return Image.fromarray(cv2.convertScaleAbs(small)).resize((width, height), Image.Resampling.BILINEAR)


def _convert(picture: Image.Image, source: bytes | None, target: bytes | None) -> Image.Image:
    # A profile without a transform is sRGB, or broken and taken for it.
    profiles = [profile if srgb_transform(profile, "RGB") else None for profile in (source, target)]
    if profiles[0] != profiles[1]:
        ends = (io.BytesIO(profile) if profile else ImageCms.createProfile("sRGB") for profile in profiles)
        try:
            ImageCms.profileToProfile(picture, next(ends), next(ends), inPlace=True)
        except ImageCms.PyCMSError as error:
            raise WsodError(f"Its colour profile takes in no other colours ({error}). Convert it to sRGB.") from error
    return picture
