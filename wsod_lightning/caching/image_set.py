"""Images as the networks see them: read and resized once, then served from the cache."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.packing import unpack
from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import read_image
from wsod_lightning.data.preprocess import network_input
from wsod_lightning.digests import code_digest, digest, file_digest
from wsod_lightning.networks.stages import Features, Inputs
from wsod_lightning.threads import PHOTO_THREADS, in_threads

CORRECTION_REPEATS = 4


def unit_range(pixels: Tensor) -> Tensor:
    return pixels.float() / 255


class Batch(NamedTuple):
    """It leaves the cache as bytes and half floats, and `on` readies it for a network."""

    indices: list[int]
    inputs: Inputs
    target: Tensor | None = None  # [B, 1, size, size]: the union of the photo's pseudo labels, or cmSalGAN's mask
    features: Features | None = None
    word_target: Tensor | None = None  # the pseudo label of the row's own word
    present: Tensor | None = None  # bool [B, categories]: all the words of the row's photo
    corrected: Tensor | None = None  # bool [B]: whether a person drew or checked the label. None without corrections
    patches: Tensor | None = None  # CLIP's, [B, D, g, g], where CSEL learns from them

    def on(self, device: torch.device) -> Batch:
        def moved(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=device.type == "cuda")  # unsafe on Apple's GPUs (pytorch#139550)

        batch = self.with_maps(lambda pixels: unit_range(moved(pixels)), lambda maps: moved(maps).float())
        inputs, features = batch.inputs, batch.features
        if inputs.words is not None:
            inputs = inputs._replace(words=moved(inputs.words))
        if features and features.tokens is not None:
            features = features._replace(tokens=moved(features.tokens).float())
        present, corrected = (None if flags is None else moved(flags) for flags in (batch.present, batch.corrected))
        return batch._replace(inputs=inputs, features=features, present=present, corrected=corrected)

    def with_maps(
        self, pixels: Callable[[Tensor], Tensor], features: Callable[[Tensor], Tensor] | None = None
    ) -> Batch:
        """With `pixels` applied to the photo, its depth and its targets, and to features unless they get their own."""
        photo, depth, words = self.inputs
        target = None if self.target is None else pixels(self.target)
        apart = None if self.word_target is self.target else self.word_target
        return self._replace(
            inputs=Inputs(pixels(photo), None if depth is None else pixels(depth), words),
            target=target,
            word_target=target if apart is None else pixels(apart),
            features=self.features and self.features._replace(maps=list(map(features or pixels, self.features.maps))),
            patches=None if self.patches is None else (features or pixels)(self.patches),
        )


class ImageSet:
    """Building one reads each file that the cache has not seen, so that an unreadable one stops the run early."""

    int8_features = False  # whether a CPU computes DINOv2's and CLIP's features of these images in int8

    def __init__(self, samples: Sequence[Sample], size: int, cache_dir: Path) -> None:
        self.samples, self.size, self.cache_dir = list(samples), size, cache_dir
        keys = [digest([file_digest(path) for path in (each.image, each.depth) if path]) for each in samples]
        self.resized = CachedArrays.under(cache_dir, "inputs", [size, code_digest(__name__)], keys)
        self.resized.fill(self._read, "Reading images", most_threads=PHOTO_THREADS)

    def __len__(self) -> int:
        return len(self.samples)

    def one_pass(self) -> list[int]:
        """The indices that training draws from."""
        return list(range(len(self)))

    def pixels(self, index: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The photo, uint8 [size, size, 3], and any depth, uint8 [size, size]."""
        photo, depth, _ = Inputs.from_channels(torch.from_numpy(self.resized[index])[None])
        return photo[0].permute(1, 2, 0).contiguous().numpy(), None if depth is None else depth[0, 0].numpy()

    def batch(self, indices: Sequence[int], features: CachedArrays | None = None) -> Batch:
        inputs = Inputs.from_channels(torch.from_numpy(self.resized.stack(indices)))
        return Batch(list(indices), inputs, features=unpack(features.stack(indices)) if features else None)

    @cached_property
    def photo_keys(self) -> list[str]:
        """By the resized pixels, so that features outlast a change to the readers that leaves a photo as it was."""
        return [hashlib.sha256(self.pixels(index)[0].data).hexdigest()[:32] for index in range(len(self))]

    @cached_property
    def keys(self) -> list[str]:
        """Likewise, with depth."""
        return [hashlib.sha256(self.resized[index].data).hexdigest()[:32] for index in range(len(self))]

    def _read(self, index: int) -> np.ndarray:
        sample = self.samples[index]
        return network_input(read_image(sample.image), read_depth(sample.depth) if sample.depth else None, self.size)


class TrainingSet(ImageSet):
    """A row for each photo and word, with its pseudo label. A photo with several words is among `samples` as often."""

    def __init__(self, samples: Sequence[Sample], categories: Sequence[str], size: int, cache_dir: Path) -> None:
        super().__init__(samples, size, cache_dir)
        self.category_names = sorted(set(categories))
        numbers = {name: number for number, name in enumerate(self.category_names)}
        self.categories = [numbers[name] for name in categories]
        self.pseudo_labels = torch.zeros(len(samples), size, size, dtype=torch.uint8)
        self.corrected: set[int] = set()  # the rows whose label a person drew or checked
        self.patches: CachedArrays | None = None
        self.rows: dict[str, list[int]] = {}  # of each photo, by its name
        for index, sample in enumerate(samples):
            self.rows.setdefault(sample.name, []).append(index)

    def batch(self, indices: Sequence[int], features: CachedArrays | None = None) -> Batch:
        batch = super().batch(indices, features)
        inputs = batch.inputs._replace(words=torch.tensor([self.categories[index] for index in indices]))
        present = torch.zeros(len(indices), len(self.category_names), dtype=torch.bool)
        for words, index in zip(present, indices, strict=True):
            words[[self.categories[row] for row in self.rows_beside(index)]] = True
        own = self.pseudo_labels[batch.indices, None]
        union = own if present.sum() == len(indices) else torch.stack(list(map(self.union, indices)))[:, None]
        patches = unpack(self.patches.stack(indices)).maps[0] if self.patches else None
        corrected = torch.tensor([index in self.corrected for index in indices]) if self.corrected else None
        return batch._replace(
            inputs=inputs, target=union, word_target=own, present=present, corrected=corrected, patches=patches
        )

    def one_pass(self) -> list[int]:
        """Corrections come several times, or the model's own mistakes on the other photos would outvote them."""
        return super().one_pass() + sorted(self.corrected) * (CORRECTION_REPEATS - 1)

    def correct(self, index: int, label: np.ndarray) -> None:
        self.pseudo_labels[index] = torch.tensor(label)
        self.corrected.add(index)

    def rows_beside(self, index: int) -> list[int]:
        """All those of this row's photo."""
        return self.rows[self.samples[index].name]

    def union(self, index: int) -> Tensor:
        return self.pseudo_labels[self.rows_beside(index)].amax(0)

    def category_name(self, index: int) -> str:
        return self.category_names[self.categories[index]]


class MaskedSet(ImageSet):
    """Images with the maps that cmSalGAN learns. `read` gives a map's file as uint8 [size, size]."""

    def __init__(
        self,
        samples: Sequence[Sample],
        masks: Sequence[Path],
        read: Callable[[Path], np.ndarray],
        size: int,
        cache: Path,
    ) -> None:
        super().__init__(samples, size, cache)
        self.masks = torch.from_numpy(np.stack(list(in_threads(read, masks, "Reading masks"))))

    def batch(self, indices: Sequence[int], features: CachedArrays | None = None) -> Batch:
        return super().batch(indices)._replace(target=self.masks[list(indices), None])
