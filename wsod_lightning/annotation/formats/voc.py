"""Pascal VOC: a palette PNG for each photo, whose values are the numbers of the classes."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from wsod_lightning.data.files import first_few
from wsod_lightning.errors import WsodError

PARTS: tuple[str, ...] = "class_names.txt", "ImageSets/Segmentation/train.txt", "JPEGImages/", "SegmentationClass/"
_MOST = 254  # 0 is the background, and 255 is ignored in training
# A number's bits are dealt to red, green and blue in turn, from each one's highest bit down.
_PALETTE = bytes(
    sum((number >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(3))
    for number in range(256)
    for channel in range(3)
)


def check(names: Iterable[str], classes: Sequence[str]) -> None:
    if len(classes) > _MOST:
        raise WsodError(f"VOC holds {_MOST} classes, and there are {len(classes)} words. Use fewer, or another format.")
    if odd := [repr(name) for name in names if name.strip().splitlines() != [name]]:
        raise WsodError(
            f"VOC's list of photos cannot hold a name with a line break, or a space at one end: {first_few(odd)}. "
            "Rename them, or use another format."
        )


def paths(name: str, file: str) -> tuple[str, str]:
    return f"JPEGImages/{name}.jpg", f"SegmentationClass/{name}.png"


def label(masks: Mapping[int, np.ndarray]) -> bytes:
    """A pixel has one class. Where a review has made two masks overlap, the smaller lies on top."""
    numbers = np.zeros(next(iter(masks.values())).shape, np.uint8)
    for number, mask in sorted(masks.items(), key=lambda item: -np.count_nonzero(item[1])):
        numbers[mask] = number + 1
    picture, file = Image.fromarray(numbers), io.BytesIO()
    picture.putpalette(_PALETTE)
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()


def lists(folder: Path, files: Mapping[str, str], classes: Sequence[str]) -> Mapping[str, Iterable[str]]:
    return {
        "class_names.txt": (f"{word}\n" for word in ["_background_", *classes]),
        "ImageSets/Segmentation/train.txt": (f"{name}\n" for name in files),
    }
