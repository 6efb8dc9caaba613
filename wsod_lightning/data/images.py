"""Picture files, from the forms that users have to arrays, and back to PNG."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo

from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing

ImageSource = str | Path | Image.Image | np.ndarray

MAX_PIXELS = 80_000_000  # above a phone's 50 or 64 megapixels, below Pillow's own limit
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_NEARLY_SQUARE = 1.15
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(source: ImageSource) -> np.ndarray:
    """uint8 [H, W, 3] as a viewer shows the photo: upright, and white where it is transparent."""
    # As 16 bits, a camera's 10 or 12 would be all but black.
    colour, alpha = read_eight_bit(source, bits=(8, 10, 12))
    if colour.ndim == 2:
        colour = np.dstack([colour] * 3)
    if alpha is not None and alpha.min() < 255:
        white = Image.new("RGB", alpha.shape[::-1], "white")
        colour = np.array(Image.composite(Image.fromarray(colour), white, Image.fromarray(alpha)))
    return np.require(colour, requirements=["C", "W"])  # the CRF and torch want it contiguous and writable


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
        if not picture.mode.startswith(("I", "F")):  # Pillow's conversions would clip these to 8 bits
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
    return str(source)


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
def _opened(source: str | Path | Image.Image) -> Iterator[Image.Image]:
    with reading(source):
        if isinstance(source, Image.Image):
            check_size(source.height, source.width, source)
            yield source
            return
        # Given a path, Pillow maps a grey TIFF into memory, and scrambles it if it is stored turned.
        with Path(source).open("rb") as file:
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
