"""Decodes a picture of any kind: upright, and with every bit that its file holds."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from wsod_lightning.data.formats import RAW
from wsod_lightning.data.profiles import to_srgb
from wsod_lightning.data.source import (
    FileSource,
    ImageSource,
    check_shape,
    check_size,
    not_read,
    opened_file,
    reading,
    source_name,
)
from wsod_lightning.errors import WsodError

if TYPE_CHECKING:
    from tifffile import TiffPage


QUARTER_TURNS = (5, 6, 7, 8)  # of the EXIF orientations

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF = (b"ftyphe", b"ftypmif1", b"ftypmsf1")
_STRIP = 2**19  # pixels


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # as shown, in their own type: [H, W], or [H, W, C] for grey and alpha, RGB or RGBA
    stored: np.ndarray | None = None  # the numbers in the file, where they stand for others: a palette's indices
    keyed: bool = False  # the alpha channel is not the file's own, but marks certain colours as transparent
    profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    orientation: int | None = None  # the tag by which it was turned


@dataclass(frozen=True)
class Layout:
    size: tuple[int, int]  # upright height and width
    orientation: int | None  # as tagged, from 1 to 8


def read_picture(source: ImageSource) -> Picture:
    if isinstance(source, np.ndarray):
        check_shape(source.shape, source.dtype, source)
        return Picture(source)
    if isinstance(source, Image.Image):
        with reading(source):
            check_size(source.height, source.width, source)
            return _from_pillow(source)
    with opened_file(source) as file:
        return decode(file, source)


def decode(file: BinaryIO, source: FileSource) -> Picture:
    """Pillow cuts 16-bit colour to 8 bits, and opens few wide TIFFs, so other decoders give those pixels."""
    with _wide_tiff(file, source) as page:
        if page is not None:
            return _from_tiff(page, file)
    image = _open(file, source)
    if image.format == "PNG" and _header(file)[24] == 16 and not image.mode.startswith("I"):
        return replace(_from_pillow(image), pixels=turn_upright(_by_opencv(file), _orientation(image)))
    return _from_pillow(image)


def count_pixels(source: FileSource) -> int:
    """From the header alone."""
    with opened_file(source) as file, _wide_tiff(file, source) as page:
        return math.prod(_open(file, source).size if page is None else (page.imagewidth, page.imagelength))


def read_layout(source: FileSource) -> Layout:
    with opened_file(source) as file:
        with _wide_tiff(file, source) as page:
            if page is not None:
                orientation = _tiff_orientation(page)
                return Layout(_turned((page.imagelength, page.imagewidth), orientation), orientation)
        image = _open(file, source)
        orientation, size = _orientation(image), (image.height, image.width)
        return Layout(size if image.format == "TIFF" else _turned(size, orientation), orientation)


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey [H, W] or RGB [H, W, 3], and the alpha channel if there is one."""
    if pixels.ndim == 2:
        return pixels, None
    channels = pixels.shape[2]
    return pixels[..., 0] if channels < 3 else pixels[..., :3], pixels[..., -1] if channels in (2, 4) else None


def eight_bit(
    pixels: np.ndarray, source: ImageSource, bits: Sequence[int] = (8,)
) -> tuple[np.ndarray, np.ndarray | None]:
    """uint8 grey or RGB, and any alpha channel. Wider integers have the first of `bits` that holds them, or 16."""
    colour, alpha = split_alpha(pixels)
    if alpha is None:
        return _narrowed(colour, source, bits), None
    return _narrowed(colour, source, bits), _narrowed(alpha, source, bits, colour.max())


def is_coloured(rgb: np.ndarray, white: float = 255, share: float = 1e-3) -> bool:
    """Whether, in more than `share` of the pixels, the channels differ by more than lossy compression makes them."""
    channels = np.ascontiguousarray(np.moveaxis(rgb, 2, 0))
    return bool(np.mean(np.ptp(channels, axis=0) > white / 16) > share)


def _narrowed(values: np.ndarray, source: ImageSource, bits: Sequence[int], least_white: float = 0) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    low, high, whole = values.min(), max(values.max(), least_white), values.dtype.kind in "ui"
    white = next((2**count - 1 for count in bits if high < 2**count), 65535) if whole else 1
    if not -1e-3 <= float(low) <= float(high) <= white + 1e-3:
        raise WsodError(
            f"Cannot use {source_name(source)}: its values run from {low} to {high}. "
            "Give 8-bit or 16-bit integers, or floats from 0 to 1."
        )
    # Looking integers up spares a large photo its copy in floats.
    levels = np.rint((np.arange(white + 1, dtype=np.float32) if whole else values) * np.float32(255 / white))
    return levels.astype(np.uint8)[values] if whole else levels.astype(np.uint8)


def _header(file: BinaryIO) -> bytes:
    file.seek(0)
    header = file.read(32)
    file.seek(0)
    return header


def _open(file: BinaryIO, source: FileSource) -> Image.Image:
    """Given a path and not a file, Pillow would map a grey TIFF into memory, and scramble one that is stored turned."""
    formats: tuple[str, ...] = _FORMATS
    if _header(file)[4:].startswith(_HEIF):
        import pi_heif  # seldom needed

        pi_heif.register_heif_opener()
        formats += ("HEIF",)
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):  # refused below
        image = Image.open(file, formats=formats)
    check_size(image.height, image.width, source)
    return image


def _from_pillow(image: Image.Image) -> Picture:
    orientation, info = _orientation(image), image.info
    turn = None if image.format == "TIFF" else orientation  # Pillow turns these itself
    indices = _array(image, turn) if image.mode == "P" else None
    keyed = image.has_transparency_data and image.mode not in ("LA", "PA", "RGBA")
    if image.mode == "CMYK":
        image = to_srgb(image, info.get("icc_profile"))
    elif not image.mode.startswith(("I", "F")):  # Pillow's conversions would clip these to 8 bits
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        image = image if image.mode == mode else image.convert(mode)
    pixels = _array(image, turn)
    if keyed and pixels.ndim == 2:
        pixels = np.dstack([pixels, (pixels != info["transparency"]) * np.uint16(65535)])
    return Picture(pixels, indices, keyed, info.get("icc_profile"), _dpi(info.get("dpi"), orientation), orientation)


def _array(image: Image.Image, orientation: int | None) -> np.ndarray:
    """Upright. A large picture is handed over in strips, as Pillow would hold two more copies of the whole."""
    width, height = image.size
    if width * height <= _STRIP:
        return turn_upright(np.array(image), orientation)
    pixel, rows = np.asarray(image.crop((0, 0, 1, 1))), -(-_STRIP // width)
    pixels = np.empty(_turned((height, width), orientation) + pixel.shape[2:], pixel.dtype)
    stored = turn_upright(pixels, {6: 8, 8: 6, None: None}.get(orientation, orientation))  # the others undo themselves
    for top in range(0, height, rows):
        stored[top : top + rows] = image.crop((0, top, width, min(top + rows, height)))
    return pixels


def _orientation(image: Image.Image) -> int | None:
    if image.format == "HEIF":  # its decoder turns it, in every program
        return None
    if image.format == "PNG":  # its EXIF may follow its pixels
        image.load()
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError:  # broken EXIF: viewers show the picture as it is stored
        return None
    return tag if tag in range(2 if image.format == "TIFF" else 1, 9) else None  # in a TIFF, 1 is mere routine


def turn_upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    if orientation in QUARTER_TURNS:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _turned[Number: (int, float)](pair: tuple[Number, Number], orientation: int | None) -> tuple[Number, Number]:
    return (pair[1], pair[0]) if orientation in QUARTER_TURNS else pair


def _dpi(given: Sequence[float] | None, orientation: int | None) -> tuple[float, float] | None:
    """A file that knows none may say 0, 1 or 0/0."""
    if given and all(1 < float(dots) < 1e6 for dots in given):
        return _turned((float(given[0]), float(given[1])), orientation)
    return None


def _by_opencv(file: BinaryIO) -> np.ndarray:
    """It turns a TIFF upright, but not a PNG."""
    import cv2  # slow to import, and seldom needed

    file.seek(0)
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("it is cut short or damaged")
    return values if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]


@contextmanager
def _wide_tiff(file: BinaryIO, source: FileSource) -> Iterator[TiffPage | None]:
    """The first page of a TIFF of plain grey or RGB in 16 bits or more."""
    if not _header(file).startswith(_TIFF):
        yield None
        return
    import tifffile  # slow to import, and seldom needed

    with tifffile.TiffFile(file, name="picture.tif") as tiff:
        if not tiff.pages:
            raise ValueError("it is cut short or damaged")
        page = tiff.pages.first
        if page.is_dng or page.is_reduced and page.subifds:
            raise not_read(source, RAW)
        check_size(page.imagelength, page.imagewidth, source)
        plain = page.photometric <= tifffile.PHOTOMETRIC.RGB and page.samplesperpixel <= 4
        premultiplied = tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples
        yield page if page.bitspersample in (16, 32, 64) and plain and not premultiplied else None


def _from_tiff(page: TiffPage, file: BinaryIO) -> Picture:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TIFF

    orientation, planar = _tiff_orientation(page), page.axes == "SYX"
    # Alone, tifffile does not unpack LZW. OpenCV does, but misreads channels that are stored one after the other.
    if planar or page.compression in TIFF.DECOMPRESSORS and page.predictor in TIFF.UNPREDICTORS:
        pixels = turn_upright(np.moveaxis(page.asarray(), 0, 2) if planar else page.asarray(), orientation)
    else:
        pixels = _by_opencv(file)
    if page.photometric == PHOTOMETRIC.RGB and page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,):
        pixels = pixels[..., :3]
    dots = page.get_resolution(RESUNIT.INCH) if page.resolutionunit != RESUNIT.NONE else None
    picture = Picture(pixels, profile=page.iccprofile, dpi=_dpi(dots, orientation), orientation=orientation)
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u" and pixels.ndim == 2:
        return replace(picture, pixels=~pixels, stored=pixels)
    return picture


def _tiff_orientation(page: TiffPage) -> int | None:
    tag = page.tags.valueof("Orientation")
    return int(tag) if tag in range(2, 9) else None
