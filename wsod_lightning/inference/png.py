"""PNG files in half of Pillow's time, which goes into trying each filter on each row. For photos one serves as well."""

import struct
import zlib
from typing import BinaryIO

import numpy as np
from PIL import Image

_COLOUR_TYPES = {"L": 0, "RGB": 2, "RGBA": 6}
_UP = 2  # the filter that stores each row as its difference from the one above
_STRIP = 64  # rows at a time
_INCH = 0.0254


def save_png(picture: Image.Image, file: BinaryIO, software: str, exif: Image.Exif) -> None:
    """With the profile and DPI in `picture.info`."""

    def chunk(kind: bytes, content: bytes) -> None:
        file.write(len(content).to_bytes(4) + kind + content + zlib.crc32(content, zlib.crc32(kind)).to_bytes(4))

    width, height = picture.size
    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">2I2B3x", width, height, 8, _COLOUR_TYPES[picture.mode]))
    chunk(b"tEXt", b"Software\0" + software.encode())
    chunk(b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0"))
    if profile := picture.info.get("icc_profile"):
        chunk(b"iCCP", b"ICC Profile\0\0" + zlib.compress(profile))
    if dpi := picture.info.get("dpi"):
        chunk(b"pHYs", struct.pack(">2IB", *(round(dots / _INCH) for dots in dpi), 1))
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    for top in range(0, height, _STRIP):
        strip = picture.crop((0, top - 1, width, min(top + _STRIP, height)))  # above the first row are zeros
        rows = np.asarray(strip).reshape(strip.height, -1)
        filters = np.full((strip.height - 1, 1), _UP, np.uint8)
        if packed := compressor.compress(np.hstack([filters, rows[1:] - rows[:-1]]).data):
            chunk(b"IDAT", packed)
    chunk(b"IDAT", compressor.flush())
    chunk(b"IEND", b"")
