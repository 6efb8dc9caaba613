"""Picture files, from the forms that users have to arrays, and back to PNG."""

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo

from wsod_lightning.data.profiles import describes_rgb, srgb_transform, to_srgb
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing

FileSource = str | Path | bytes | BinaryIO
ImageSource = FileSource | Image.Image | np.ndarray

MAX_PIXELS = 80_000_000  # above a phone's 50 or 64 megapixels, below Pillow's own limit
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_NEARLY_SQUARE = 1.15
_STRIP = 256  # rows converted at a time, so that a large photo is not copied several times over
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Photo:
    """An upright photo, in the file's own colours."""

    colour: np.ndarray  # uint8 [H, W, 3]
    alpha: np.ndarray | None = None  # uint8 [H, W]; None if the photo is opaque
    profile: bytes | None = None  # ICC, of RGB
    dpi: tuple[float, float] | None = None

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
    profile = dpi = None
    if isinstance(source, np.ndarray):
        pixels = read_pixels(source)
    else:
        with _opened(source) as picture:
            profile, dpi = picture.info.get("icc_profile"), picture.info.get("dpi")
            if dpi and _orientation(picture) in (5, 6, 7, 8):
                dpi = dpi[::-1]
            pixels = read_pixels(picture)
    # As 16 bits, a camera's 10 or 12 would be all but black.
    colour, alpha = split_alpha(_eight_bit(pixels, source, bits=(8, 10, 12)))
    if colour.ndim == 2:
        colour = np.array(to_srgb(Image.fromarray(colour), profile))
    return Photo(
        np.require(colour, requirements=["C", "W"]),  # the CRF and torch want it contiguous and writable
        None if alpha is None or alpha.min() == 255 else alpha.copy(),
        profile if profile and describes_rgb(profile) else None,
        (float(dpi[0]), float(dpi[1])) if dpi else None,
    )


def read_image(source: ImageSource) -> np.ndarray:
    """uint8 [H, W, 3] as a viewer shows the photo: upright, in sRGB, and white where it is transparent."""
    return read_photo(source).as_seen()


def read_eight_bit(source: ImageSource, bits: Sequence[int] = (8,)) -> tuple[np.ndarray, np.ndarray | None]:
    """uint8 grey or RGB, and any alpha channel. Wider integers have the first of `bits` that holds them, or 16."""
    return split_alpha(_eight_bit(read_pixels(source), source, bits))


def write_png(path: str | Path, array: np.ndarray, software: str | None = None) -> None:
    text = PngInfo()
    if software:
        text.add_text("Software", software)
    with replacing(Path(path)) as draft:
        Image.fromarray(array).save(draft, "PNG", compress_level=1, pnginfo=text)


def software_of(path: Path) -> str | None:
    """The program that a PNG names as its maker."""
    with suppress(WsodError), _opened(path) as picture:
        return picture.info.get("Software")
    return None


def image_size(path: str | Path) -> tuple[int, int]:
    """(height, width) of the upright picture, without decoding it."""
    with _opened(path) as picture:
        width, height = picture.size
        return (width, height) if _orientation(picture) in (5, 6, 7, 8) else (height, width)


def read_pixels(source: ImageSource) -> np.ndarray:
    """Upright values in their own type: [H, W], or [H, W, C] for grey and alpha, RGB or RGBA."""
    if isinstance(source, np.ndarray):
        check_array(source, source)
        return source
    with _opened(source) as picture:
        if (turn := _UPRIGHT.get(_orientation(picture))) is not None:
            picture = picture.transpose(turn)
        if picture.mode == "CMYK":
            picture = to_srgb(picture, picture.info.get("icc_profile"))
        elif not picture.mode.startswith(("I", "F")):  # Pillow's conversions would clip these to 8 bits
            mode = "RGBA" if picture.has_transparency_data else "L" if picture.mode in ("1", "L") else "RGB"
            picture = picture if picture.mode == mode else picture.convert(mode)
        return np.array(picture)


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey [H, W] or RGB [H, W, 3], and the alpha channel if there is one."""
    if pixels.ndim == 2:
        return pixels, None
    channels = pixels.shape[2]
    return pixels[..., 0] if channels < 3 else pixels[..., :3], pixels[..., -1] if channels in (2, 4) else None


def is_coloured(rgb: np.ndarray, white: float = 255, share: float = 1e-3) -> bool:
    """Whether, in more than `share` of the pixels, the channels differ by more than lossy compression makes them."""
    channels = np.ascontiguousarray(np.moveaxis(rgb, 2, 0))
    return bool(np.mean(np.ptp(channels, axis=0) > white / 16) > share)


def check_array(array: np.ndarray, source: ImageSource) -> None:
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or array.ndim == 3 and 1 <= array.shape[2] <= 4):
        raise WsodError(
            f"Cannot use {source_name(source)}. Give numbers as [height, width] or [height, width, channels]."
        )
    check_size(array.shape[0], array.shape[1], source)


def check_size(height: int, width: int, source: ImageSource) -> None:
    if height * width > MAX_PIXELS:
        raise _too_large(source)
    if height * width == 0:
        raise WsodError(f"Cannot use {source_name(source)}: it has no pixels.")


def check_same_view(shape: tuple[int, ...], source: ImageSource, other: tuple[int, ...], what: str) -> None:
    """Any resolution will do, squares included. But one picture standing and one lying cannot show the same view."""
    standing, lying = sorted([shape[0] / shape[1], other[0] / other[1]], reverse=True)
    if standing > _NEARLY_SQUARE and lying < 1 / _NEARLY_SQUARE:
        raise WsodError(
            f"Cannot use {source_name(source)}: it is {shape[1]} x {shape[0]}, and {what} is {other[1]} x {other[0]}. "
            "Turn it to match; a photo counts as a viewer shows it, after its EXIF rotation."
        )


def source_name(source: ImageSource) -> str:
    if isinstance(source, np.ndarray):
        return f"the {source.dtype} array of shape {source.shape}"
    if isinstance(source, Image.Image):
        return str(getattr(source, "filename", "") or "the PIL image")
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if not isinstance(name, str | os.PathLike):
        return f"the {type(source).__name__} object"
    text = str(name)
    return text if len(text) <= 300 else f"{text[:60]}...{text[-200:]}"


@contextmanager
def opened_file(source: FileSource) -> Iterator[BinaryIO]:
    """The file from its start. A failure in the block becomes a message that names it."""
    with reading(source):
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                yield file
        elif isinstance(source, bytes | bytearray | memoryview):
            yield io.BytesIO(source)
        elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            with suppress(AttributeError, OSError):  # a pipe or a download cannot go back
                source.seek(0)
            yield io.BytesIO(source.read())
        else:
            raise WsodError(
                f"Cannot use {source_name(source)}. "
                "Give a path, bytes, a file opened in binary mode, a PIL image or a NumPy array."
            )


@contextmanager
def reading(source: ImageSource) -> Iterator[None]:
    """Turn a decoder's failure into a message that names the file."""
    try:
        yield
    except (WsodError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(source) from error
    except UnidentifiedImageError as error:
        raise WsodError(
            f"Cannot read {source_name(source)}: it is damaged, or not a JPEG, PNG, BMP, TIFF or WebP picture. "
            "Convert it to one of these, or remove it."
        ) from error
    except Exception as error:  # decoders raise anything from SyntaxError to struct.error on a damaged file
        reason = getattr(error, "strerror", None) or error
        raise WsodError(f"Cannot read {source_name(source)}: {reason}. Replace it with a good copy.") from error


@contextmanager
def _opened(source: FileSource | Image.Image) -> Iterator[Image.Image]:
    with reading(source):
        if isinstance(source, Image.Image):
            check_size(source.height, source.width, source)
            yield source
            return
        # Given a path, Pillow maps a grey TIFF into memory, and scrambles it if it is stored turned.
        with opened_file(source) as file:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):  # refused below
                picture = Image.open(file, formats=_FORMATS)
            check_size(picture.height, picture.width, source)
            yield picture


def _too_large(source: ImageSource) -> WsodError:
    return WsodError(f"Cannot use {source_name(source)}: the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def _orientation(picture: Image.Image) -> int:
    if picture.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # The base class reads the header alone; PNG's override decodes the whole picture.
        return Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)
    except SyntaxError:  # broken EXIF: viewers show the picture as it is stored
        return 1


def _eight_bit(pixels: np.ndarray, source: ImageSource, bits: Sequence[int]) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    white = 1 if pixels.dtype.kind in "bf" else next((2**count - 1 for count in bits if high < 2**count), 65535)
    if not -1e-3 <= low <= high <= white + 1e-3:
        raise WsodError(
            f"Cannot use {source_name(source)}: its values run from {low} to {high}. "
            "Give 8-bit or 16-bit integers, or floats from 0 to 1."
        )
    return np.rint(pixels * np.float32(255 / white)).astype(np.uint8)
