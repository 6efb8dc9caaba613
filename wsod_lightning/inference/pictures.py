"""The files of `wsod predict`: their formats, and the mark by which it knows them again."""

import io
import re
import zlib
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from wsod_lightning.data.images import upright
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.png import save_png

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}

_LONGEST_SIDE = {"JPEG": 65500, "WEBP": 16383}
# The file's checksum takes the place of the zeros, since an editor may keep the mark of a picture that it changes.
_UNSIGNED = "wsod predict 00000000"
_MARK = re.compile(rb"wsod predict ([0-9a-f]{8})")
_PNG_TEXT = b"tEXtSoftware\0"
_FIRST_MARK = re.compile(rb"\x89PNG.{33}" + _PNG_TEXT + rb"wsod predict.{8}IDAT", re.DOTALL)  # that of version 0.1


def encode(picture: Image.Image, path: Path) -> bytes:
    """In the format of `path`, with the profile and DPI in `picture.info`."""
    kind = FORMATS[path.suffix.lower()]
    if max(picture.size) > (limit := _LONGEST_SIDE.get(kind, max(picture.size))):
        raise WsodError(
            f"{path} would be {picture.width} x {picture.height}, and that format ends at {limit} a side. Choose PNG."
        )
    file = io.BytesIO()
    tags = {"exif": _exif(picture), "icc_profile": picture.info.get("icc_profile")}
    match kind:
        case "PNG":
            save_png(picture, file, _UNSIGNED, upright())
        case "JPEG":
            _on_white(picture).save(file, kind, quality=95, subsampling=0, dpi=picture.info.get("dpi", (0, 0)), **tags)
        case "WEBP":
            effort = {"lossless": True, "quality": 0} if picture.mode == "L" else {"quality": 90}
            picture.save(file, kind, method=0, **effort, **tags)
    _sign(file.getbuffer())
    return file.getvalue()


def is_unchanged_output(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            content = path.read_bytes()
            mark = _MARK.search(content)
            return mark[1] == _checksum(content, mark) if mark else bool(_FIRST_MARK.match(content))
    return False


def _on_white(picture: Image.Image) -> Image.Image:
    if picture.mode != "RGBA":
        return picture
    white = Image.new("RGB", picture.size, "white")
    white.paste(picture, mask=picture)
    return white


def _exif(picture: Image.Image) -> Image.Exif:
    exif = upright()
    exif[ExifTags.Base.Software] = _UNSIGNED
    if dpi := picture.info.get("dpi"):  # WebP has no other place for it
        exif[ExifTags.Base.XResolution], exif[ExifTags.Base.YResolution] = dpi
        exif[ExifTags.Base.ResolutionUnit] = 2  # inches
    return exif


def _sign(content: memoryview) -> None:
    mark = _MARK.search(content)
    assert mark
    content[mark.start(1) : mark.end()] = _checksum(content, mark)
    if content[:4] == b"\x89PNG":  # each of its chunks ends with a checksum of its own
        chunk = content[mark.start() - len(_PNG_TEXT) : mark.end()]
        content[mark.end() : mark.end() + 4] = zlib.crc32(chunk).to_bytes(4)


def _checksum(content: bytes | memoryview, mark: re.Match[bytes]) -> bytes:
    """Of all but the bytes that `_sign` changes."""
    return b"%08x" % zlib.crc32(content[mark.end() + 4 :], zlib.crc32(content[: mark.start(1)]))
