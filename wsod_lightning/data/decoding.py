"""Decodes every file of a set once, and keeps what was wrong with each."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import check_same_view, check_same_way_up, read_image
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.overlap import thumbnail
from wsod_lightning.errors import WsodError
from wsod_lightning.threads import PHOTO_THREADS, in_threads


@dataclass
class Decoded:
    """What came of reading one image's files."""

    problems: list[str] = field(default_factory=list)
    thumbnail: np.ndarray | None = None  # for `find_copies`; None if the photo is unreadable
    empty_mask: bool = False
    graded_mask: bool = False  # with areas of a grey that counts as background
    flat_depth: bool = False


def decode_all(
    samples: Sequence[Sample], masks: Sequence[Path | None], object_values: Collection[int] = ()
) -> list[Decoded]:
    """One result for each sample, in order. `masks` has each one's human mask, if there is one."""
    pairs = list(zip(samples, masks, strict=True))
    return list(in_threads(lambda pair: _decode(*pair, object_values), pairs, "Checking files", PHOTO_THREADS))


def _decode(sample: Sample, mask: Path | None, object_values: Collection[int]) -> Decoded:
    decoded = Decoded()

    def attempt(read: Callable[[Path], np.ndarray], path: Path | None, photo: np.ndarray | None) -> np.ndarray | None:
        if path is None:
            return None
        try:
            str(path).encode()
            pixels = read(path)
            if photo is not None:
                check_same_view(pixels.shape, path, photo.shape, "its photo")
                check_same_way_up(pixels.shape, path, sample.image)
            return pixels
        except UnicodeEncodeError:
            decoded.problems.append(
                f"The name of {str(path)!a} is not UTF-8, so no table can hold it. Rename the file."
            )
        except WsodError as error:
            decoded.problems.append(str(error))
        return None

    if (photo := attempt(read_image, sample.image, None)) is not None:
        decoded.thumbnail = thumbnail(photo)
    if (depth := attempt(read_depth, sample.depth, photo)) is not None:
        decoded.flat_depth = bool(depth.min() == depth.max())
    if (truth := attempt(partial(read_mask, object_values=object_values), mask, photo)) is not None:
        decoded.empty_mask = bool(truth.max() <= 128)
        counts = np.bincount(truth.ravel(), minlength=256)
        decoded.graded_mask = bool(0 < counts[129:].sum() < 10 * counts[21:129].max())
    attempt(read_map, sample.initial, photo)
    return decoded
