"""Photos, from the forms that users have to arrays; whether a map fits its photo; and arrays back to PNG."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from wsod_lightning.data.pictures import QUARTER_TURNS, eight_bit, read_layout, read_picture
from wsod_lightning.data.profiles import describes_rgb, srgb_transform, to_srgb
from wsod_lightning.data.source import ImageSource, source_name
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing

_NEARLY_SQUARE = 1.15
_STRIP = 64  # rows converted at a time, so that a large photo is not copied several times over


@dataclass(frozen=True)
class Photo:
    """An upright photo, in the file's own colours."""

    colour: np.ndarray  # uint8 [H, W, 3]
    alpha: np.ndarray | None = None  # uint8 [H, W]; None if the photo is opaque
    profile: bytes | None = None  # ICC, of RGB
    dpi: tuple[float, float] | None = None
    orientation: int | None = None  # the tag by which it was turned

    def as_seen(self) -> np.ndarray:
        """uint8 [H, W, 3] in sRGB, white where it is transparent. It is `colour` itself where that is the same."""
        if self.alpha is None and not srgb_transform(self.profile, "RGB"):
            return self.colour
        seen = np.empty_like(self.colour)
        for rows in (slice(top, top + _STRIP) for top in range(0, len(seen), _STRIP)):
            strip = to_srgb(Image.fromarray(self.colour[rows]), self.profile)
            if self.alpha is not None:
                strip = Image.composite(strip, Image.new("RGB", strip.size, "white"), Image.fromarray(self.alpha[rows]))
            seen[rows] = strip
        return seen


def read_photo(source: ImageSource) -> Photo:
    picture = read_picture(source)
    # As 16 bits, a camera's 10 or 12 would be all but black.
    colour, alpha = eight_bit(picture.pixels, source, bits=(8, 10, 12))
    if colour.ndim == 2:
        colour = np.array(to_srgb(Image.fromarray(colour), picture.profile))
    return Photo(
        np.require(colour, requirements=["C", "W"]),  # torch wants it contiguous and writable
        None if alpha is None or alpha.min() == 255 else alpha.copy(),
        picture.profile if picture.profile and describes_rgb(picture.profile) else None,
        picture.dpi,
        picture.orientation,
    )


def read_image(source: ImageSource) -> np.ndarray:
    """uint8 [H, W, 3] as a viewer shows the photo: upright, in sRGB, and white where it is transparent."""
    return read_photo(source).as_seen()


def image_size(path: str | Path) -> tuple[int, int]:
    """(height, width) of the upright picture. Only a PNG has to be decoded for it."""
    return read_layout(path).size


def upright() -> Image.Exif:
    """The tag by which a map passes `check_same_way_up`."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1
    return exif


def is_tagged(path: Path) -> bool:
    """Whether a map says which way up it is."""
    return path.suffix.lower() != ".npy" and read_layout(path).orientation is not None


def write_png(path: str | Path, array: np.ndarray) -> None:
    with replacing(Path(path)) as draft:
        Image.fromarray(array).save(draft, "PNG", compress_level=1, exif=upright())


def check_same_view(shape: tuple[int, ...], source: ImageSource, other: tuple[int, ...], what: str) -> None:
    """Any resolution will do, squares included. But one picture standing and one lying cannot show the same view."""
    standing, lying = sorted([shape[0] / shape[1], other[0] / other[1]], reverse=True)
    if standing > _NEARLY_SQUARE and lying < 1 / _NEARLY_SQUARE:
        raise WsodError(
            f"Cannot use {source_name(source)}: it is {shape[1]} x {shape[0]}, and {what} is {other[1]} x {other[0]}. "
            "Turn it to match; a photo counts as a viewer shows it, after its EXIF rotation."
        )


def check_same_way_up(shape: tuple[int, ...], path: Path, photo: Path) -> None:
    """Some programs ignore a photo's EXIF orientation. A map of such a photo must show which way up it was made."""
    layout = read_layout(photo)
    if layout.orientation in (None, 1):
        return
    height, width = layout.size
    if layout.orientation in QUARTER_TURNS and (height - width) * (shape[0] - shape[1]) > 0:
        return  # both stand, or both lie
    untaggable = path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp")
    if not is_tagged(path):
        raise WsodError(
            f"{path} may not be the same way up as {photo}, which EXIF orientation {layout.orientation} turns or "
            "mirrors. If it fits the photo as a viewer shows it, turn the photo for good: `mogrify -auto-orient PHOTO`"
            + ("" if untaggable else ", or tag this file as upright: `exiftool -n -Orientation=1 FILE`")
            + ". If it fits the photo as stored, remove the photo's tag: `exiftool -Orientation= PHOTO`."
        )
