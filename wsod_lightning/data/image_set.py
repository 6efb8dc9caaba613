"""Images as the networks see them: read and resized once, then served from the cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from torch.utils.data import Dataset

from wsod_lightning.cache import CachedArrays, digest, file_digest
from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import read_image
from wsod_lightning.data.preprocess import network_input
from wsod_lightning.threads import PHOTO_THREADS


def unit_range(pixels: Tensor) -> Tensor:
    return pixels.float() / 255


def pack(maps: Sequence[Tensor]) -> np.ndarray:
    """Batches of maps of any shapes to one half-precision record for each image, which can be memory-mapped."""
    arrays = [batch.half().permute(0, 2, 3, 1).cpu().numpy() for batch in maps]  # channels last, as decoders like them
    return np.rec.fromarrays(arrays, [(f"map{at}", np.float16, array.shape[1:]) for at, array in enumerate(arrays)])


def unpack(record: np.ndarray) -> list[Tensor]:
    """Maps [H, W, C]."""
    return [torch.from_numpy(record[name]) for name in record.dtype.names or ()]


def fill(
    arrays: CachedArrays,
    compute: Callable[[list[int]], Iterable[np.ndarray]],
    title: str,
    on_gpu: bool = False,
    most_threads: int = 32,
) -> None:
    """Share the missing entries out among the run's processes and, on a CPU, among each one's cores."""
    start = distributed.get_rank() / distributed.get_world_size() if distributed.is_initialized() else 0
    if on_gpu:
        arrays.fill(compute, title, batch_size=32, threads=2, start=start)
        return
    # An image for each core is faster than all cores on one image, and gives the same bits on any number of them.
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        arrays.fill(compute, title, threads=min(cores, most_threads), start=start)
    finally:
        torch.set_num_threads(cores)


class ImageSet(Dataset[dict[str, Any]]):
    """Building one reads each file that the cache has not seen, so that an unreadable one stops the run early."""

    def __init__(self, samples: Sequence[Sample], size: int, cache_dir: Path) -> None:
        self.samples, self.size, self.cache_dir = list(samples), size, cache_dir
        self.photo_keys = [file_digest(sample.image) for sample in samples]
        keys = [
            digest([key, file_digest(sample.depth)]) if sample.depth else key
            for key, sample in zip(self.photo_keys, samples, strict=True)
        ]
        self.inputs = CachedArrays.under(cache_dir, "inputs", size, keys)  # uint8 [3 or 4, size, size]
        fill(self.inputs, self._read, "Reading images", most_threads=PHOTO_THREADS)
        self.features: CachedArrays | None = None  # a frozen backbone's maps

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        item = {"index": index, "inputs": torch.from_numpy(self.inputs[index])}
        if self.features is not None:
            item |= {f"features_{level}": maps for level, maps in enumerate(unpack(self.features[index]))}
        return item

    def _read(self, indices: list[int]) -> Iterator[np.ndarray]:
        for sample in (self.samples[index] for index in indices):
            yield network_input(read_image(sample.image), read_depth(sample.depth) if sample.depth else None, self.size)


class TrainingSet(ImageSet):
    """Images, one category each, and their pseudo labels. There is no place here for a human mask."""

    def __init__(self, samples: Sequence[Sample], categories: Sequence[str], size: int, cache_dir: Path) -> None:
        super().__init__(samples, size, cache_dir)
        self.category_names = sorted(set(categories))
        numbers = {name: number for number, name in enumerate(self.category_names)}
        self.categories = [numbers[name] for name in categories]
        self.pseudo_labels = torch.zeros(len(samples), size, size, dtype=torch.uint8)

    def __getitem__(self, index: int) -> dict[str, Any]:
        label = self.pseudo_labels[index, None]
        return super().__getitem__(index) | {"category": self.categories[index], "label": label}

    def category_name(self, index: int) -> str:
        return self.category_names[self.categories[index]]
