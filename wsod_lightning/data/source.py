"""What a picture may be given as, and how it is opened and named in messages."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from wsod_lightning.data.formats import RAW, RAW_SUFFIXES, unread_kind
from wsod_lightning.errors import WsodError

FileSource = str | Path | bytes | BinaryIO
ImageSource = FileSource | Image.Image | np.ndarray

MAX_PIXELS = 80_000_000  # above a phone's 50 or 64 megapixels, below Pillow's own limit

_READ = "JPEG, PNG, HEIC, AVIF, WebP, TIFF or BMP"
_LONGEST_NAME = 400  # what is longer is no path, but perhaps a picture in Base64


def source_name(source: ImageSource) -> str:
    if isinstance(source, np.ndarray):
        return f"the {source.dtype} array of shape {source.shape}"
    name = _file_name(source) or f"the {type(source).__name__} object"
    return name if len(name) <= _LONGEST_NAME else f"{name[:40]}...{name[-120:]}"


@contextmanager
def opened_file(source: FileSource) -> Iterator[BinaryIO]:
    """The file, at its start. A failure in the block becomes a message that names it."""
    suffix = Path(_file_name(source)).suffix.lower()[:10]
    with reading(source), _open(source) as file:
        if suffix in RAW_SUFFIXES:  # many would open as a TIFF, and give their thumbnail
            raise not_read(source, RAW)
        try:
            yield file
        except UnidentifiedImageError as error:
            file.seek(0)
            kind = unread_kind(suffix, file.read(16))
            damaged = f"Cannot read {source_name(source)}: it is damaged, or not a {_READ} picture. Replace it."
            raise (not_read(source, kind) if kind else WsodError(damaged)) from error


@contextmanager
def reading(source: ImageSource) -> Iterator[None]:
    """Turn a decoder's failure into a message that names the file."""
    try:
        yield
    except WsodError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(source) from error
    except Exception as error:  # decoders raise anything from SyntaxError to struct.error on a damaged file
        reason = str(getattr(error, "strerror", None) or error).strip()
        remedy = "Check the path" if getattr(error, "filename", None) else "Replace it with a good copy"
        raise WsodError(f"Cannot read {source_name(source)}: {reason}. {remedy}.") from error


def not_read(source: ImageSource, kind: str) -> WsodError:
    return WsodError(f"Cannot read {source_name(source)}: it is {kind}. Export a {_READ} picture from it.")


def check_shape(shape: tuple[int, ...], dtype: np.dtype, source: ImageSource) -> None:
    if dtype.kind not in "buif" or not (len(shape) == 2 or len(shape) == 3 and 1 <= shape[2] <= 4):
        raise WsodError(
            f"Cannot use {source_name(source)}. Give numbers as [height, width] or [height, width, channels]."
        )
    check_size(shape[0], shape[1], source)


def check_size(height: int, width: int, source: ImageSource) -> None:
    if height * width > MAX_PIXELS:
        raise _too_large(source)
    if height * width == 0:
        raise WsodError(f"Cannot use {source_name(source)}: it has no pixels.")


def _too_large(source: ImageSource) -> WsodError:
    return WsodError(f"Cannot use {source_name(source)}: the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def _file_name(source: ImageSource) -> str:
    names = (source, getattr(source, "filename", None), getattr(source, "name", None))
    return next((str(name) for name in names if isinstance(name, str | os.PathLike)), "")


def _open(source: FileSource) -> BinaryIO:
    if isinstance(source, str | os.PathLike):
        return Path(source).open("rb")
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise WsodError(
            f"Cannot use {source_name(source)}. "
            "Give a path, bytes, a file opened in binary mode, a PIL image or a NumPy array."
        )
    with suppress(AttributeError, OSError):  # a pipe or a download cannot go back
        source.seek(0)
    return io.BytesIO(source.read())
