"""Where the first pseudo labels come from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy.special import expit

from wsod_lightning.data.image_set import TrainingSet
from wsod_lightning.data.images import read_map
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.pseudo_labels.discovery import Discovery
from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency


class InitialLabels(Protocol):
    def __call__(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[np.ndarray]:
        """A uint8 map [size, size] for each index, before the CRF."""


@dataclass(frozen=True)
class Handcrafted:
    """The paper's source: the dataset's own handcrafted maps where it has them, and ours otherwise."""

    use_provided: bool = True

    def __call__(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[np.ndarray]:
        for index in indices:
            provided = images.samples[index].initial
            if provided and self.use_provided:
                yield resize(read_map(provided), (images.size, images.size))
            else:
                yield handcrafted_saliency(images.inputs[index])


@dataclass(frozen=True)
class SelfSupervised:
    discovery: Discovery

    def __call__(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[np.ndarray]:
        size = images.size, images.size
        found = self.discovery.saliency(images, indices, device)
        # Soft at the outline, where the CRF is to decide.
        return (to_uint8(expit(6 * (resize(saliency.numpy(), size) - 0.5))) for saliency in found)
