"""Images with the maps that a supervised method learns. No weakly supervised recipe uses these."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wsod_lightning.cache import CachedArrays, file_digest
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.image_set import ImageSet, fill
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.preprocess import resize


def square_mask(path: Path, size: int) -> np.ndarray:
    return resize(read_mask(path), (size, size))


def square_map(path: Path, size: int) -> np.ndarray:
    return resize(read_map(path), (size, size))


def square_edges(path: Path, size: int) -> np.ndarray:
    """Every pixel that an edge touches, since averaging would fade a thin line away."""
    lines = (read_mask(path) > 127).astype(np.float32)
    return 255 * (resize(lines, (size, size)) > 0).astype(np.uint8)


class MaskedSet(ImageSet):
    def __init__(
        self,
        samples: Sequence[Sample],
        masks: Sequence[Path],
        size: int,
        cache_dir: Path,
        read: Callable[[Path, int], np.ndarray],
    ) -> None:
        super().__init__(samples, size, cache_dir)
        self.masks = CachedArrays.under(cache_dir, read.__name__, size, [file_digest(mask) for mask in masks])
        fill(self.masks, lambda indices: (read(masks[index], size) for index in indices), "Reading masks")

    def __getitem__(self, index: int) -> dict[str, Any]:
        return super().__getitem__(index) | {"mask": torch.from_numpy(self.masks[index])[None]}
