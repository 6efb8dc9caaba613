"""Where the first pseudo labels come from, for the images whose dataset brings none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
import torch
from scipy.special import expit

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.digests import code_digest
from wsod_lightning.pseudo_labels.evidence import Evidence, Snapshot
from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency


class InitialLabels(Protocol):
    @property
    def use_provided(self) -> bool:
        """Whether a dataset's own initial labels come first."""

    def __call__(self, snapshot: Snapshot, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """A uint8 map [size, size] for each index, before it is refined."""


@dataclass(frozen=True)
class Handcrafted:
    """The paper's source."""

    use_provided: bool = True

    def __call__(self, snapshot: Snapshot, indices: Sequence[int]) -> Iterator[np.ndarray]:
        images, code = snapshot.images, code_digest(handcrafted_saliency.__module__)
        maps = CachedArrays.under(images.cache_dir, "handcrafted", code, images.keys)
        maps.fill(lambda index: handcrafted_saliency(*images.pixels(index)), "Handcrafted labels")
        return (maps[index] for index in indices)


@dataclass(frozen=True)
class SelfSupervised:
    """The objects that `Discovery` finds."""

    use_provided: bool = True

    def __call__(self, snapshot: Snapshot, indices: Sequence[int]) -> Iterator[np.ndarray]:
        assert snapshot.found is not None
        size, objects = snapshot.images.size, snapshot.found().objects
        return (to_uint8(expit(resize(objects[index].float().numpy(), (size, size)))) for index in indices)


@dataclass(frozen=True)
class FromModel:
    """The maps of the model that the run starts from.

    Its unprompted map has the finer outline, and serves if the word means the same object. Else the word's map does.
    """

    use_provided: bool
    batch_size: int
    hears_words: bool
    agreement: float = 0.3  # an IoU. A word's map is wider than a small object

    def __call__(self, snapshot: Snapshot, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for rows in torch.tensor(indices).split(self.batch_size):
            evidence = Evidence(snapshot, rows.tolist())
            maps = evidence.saliency
            if self.hears_words:
                salient, named = maps > 0.5, evidence.named > 0.5
                both, either = (part.sum((2, 3), keepdim=True) for part in (salient & named, salient | named))
                maps = torch.where(
                    evidence.shared | named.any((2, 3), True) & (both < self.agreement * either), evidence.named, maps
                )
            yield from to_uint8(maps[:, 0].cpu().numpy())


@dataclass(frozen=True)
class Blended:
    """A weighted mean of two sources. So depth gets into the labels of an RGB model, which knows nothing of it."""

    use_provided: bool
    first: InitialLabels
    second: InitialLabels
    second_share: float

    def __call__(self, snapshot: Snapshot, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for first, second in zip(self.first(snapshot, indices), self.second(snapshot, indices), strict=True):
            yield cv2.addWeighted(first, 1 - self.second_share, second, self.second_share, 0)
