"""The pictures that can be made of a photo and its 8-bit map."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import cv2
import numpy as np
from PIL import Image

from wsod_lightning.data.images import Photo
from wsod_lightning.data.preprocess import Refiner
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.backgrounds import BLUR, BackgroundSource, Colour, blurred, canvas, read_background
from wsod_lightning.inference.foreground import lift
from wsod_lightning.inference.objects import SOLID, Box, Margin, largest_object, without_specks

Kind = Literal["soft", "binary", "cutout", "overlay"]

_TINT = (255, 32, 32)
_OPACITY = 0.5
_STRIP = 256  # rows at a time, so that a large photo is not copied whole


@dataclass(frozen=True)
class Style:
    kind: Kind = "soft"
    background: Colour | Photo | None = None
    blur: bool = False
    crop: Margin | None = None
    largest: bool = False
    keep_specks: bool = False
    crf: Refiner | None = None
    files: tuple[Path, ...] = ()  # those that it was read from

    @classmethod
    def of(
        cls,
        kind: Kind | None,
        *,
        background: BackgroundSource | None = None,
        crop: bool | int | str | None = False,
        largest: bool = False,
        keep_specks: bool = False,
        crf: Refiner | None = None,
    ) -> Self:
        """From the options as users give them. Without a `kind`, those that suggest a cut-out make one."""
        margin = None if crop is False or crop is None else Margin() if crop is True else Margin.parse(str(crop))
        kind = kind or ("cutout" if background is not None or margin or keep_specks else "soft")
        if background is not None and kind != "cutout":
            raise WsodError(f"Only a cut-out has a background. Leave out --background, or --style {kind}.")
        blur = isinstance(background, str) and background == BLUR
        behind = None if background is None or blur else read_background(background)
        files = (Path(background),) if isinstance(behind, Photo) and isinstance(background, str | Path) else ()
        return cls(kind, behind, blur, margin, largest, keep_specks, crf, files)

    def select(self, saliency: np.ndarray) -> np.ndarray:
        """The part of a map that is to be drawn."""
        if self.largest:
            saliency = largest_object(saliency)
        if (self.kind == "cutout" or self.largest) and not self.keep_specks:
            saliency = without_specks(saliency)
        return saliency

    def draw(self, photo: Photo, saliency: np.ndarray) -> Image.Image:
        box = self._box(saliency)
        match self.kind:
            case "soft":
                return _crop(Image.fromarray(saliency), box)
            case "binary":
                return _crop(Image.fromarray((saliency >= SOLID) * np.uint8(255)), box)
            case "overlay":
                opacity = cv2.convertScaleAbs(saliency, alpha=-_OPACITY, beta=255)
                picture = _crop(_photo_on(Image.new("RGB", saliency.shape[::-1], _TINT), photo, opacity), box)
            case "cutout":
                picture = self._cutout(photo, saliency, box)
        dpi = photo.dpi if photo.dpi and all(1 <= dots < 2**16 for dots in photo.dpi) else None  # or it is junk
        kept = {key: value for key, value in [("icc_profile", photo.profile), ("dpi", dpi)] if value}
        picture.info, picture.encoderinfo = dict(kept.items()), kept  # most formats save only the latter
        return picture

    def _box(self, saliency: np.ndarray) -> Box | None:
        """The same in every style, so that a cropped map fits its cut-out."""
        if not self.crop:
            return None
        clean = self.keep_specks or self.kind == "cutout" or self.largest
        if box := self.crop.around(saliency if clean else without_specks(saliency)):
            return box
        raise WsodError("No object was found to crop to. Leave out the crop.")

    def _cutout(self, photo: Photo, saliency: np.ndarray, box: Box | None) -> Image.Image:
        if self.blur:  # the background is still the one that is mixed into the outline
            return _crop(_photo_on(blurred(photo, saliency), photo, saliency), box)
        left, top, right, bottom = box or (0, 0, *saliency.shape[::-1])
        size = right - left, bottom - top
        picture = canvas(self.background, size, photo.profile) if self.background else Image.new("RGBA", size)
        for x, y, rgba in lift(photo.colour, saliency, photo.alpha):
            tile = Image.fromarray(rgba)
            picture.paste(tile, (x - left, y - top), tile if self.background else None)
        return picture


SOFT = Style()


def _photo_on(picture: Image.Image, photo: Photo, opacity: np.ndarray) -> Image.Image:
    for top in range(0, picture.height, _STRIP):
        rows = slice(top, top + _STRIP)
        picture.paste(Image.fromarray(photo.colour[rows]), (0, top), Image.fromarray(opacity[rows]))
    if photo.alpha is not None:
        picture.putalpha(Image.fromarray(photo.alpha))
    return picture


def _crop(picture: Image.Image, box: Box | None) -> Image.Image:
    return picture.crop(box) if box else picture
