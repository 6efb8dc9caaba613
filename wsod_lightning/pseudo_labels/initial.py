"""Where the first pseudo labels come from."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy.special import expit

from wsod_lightning.cache import CachedArrays, source_digest
from wsod_lightning.data.image_set import TrainingSet, fill
from wsod_lightning.data.masked_set import square_map
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.pseudo_labels.discovery import Discovery
from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency

log = logging.getLogger(__name__)


class InitialLabels(Protocol):
    def __call__(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[np.ndarray]:
        """A uint8 map [size, size] for each index, before the CRF."""


@dataclass(frozen=True)
class Handcrafted:
    """The paper's source: the dataset's own handcrafted maps where it has them, and ours otherwise."""

    use_provided: bool = True

    def __call__(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[np.ndarray]:
        provided = [sample.initial if self.use_provided else None for sample in images.samples]
        method = source_digest(__file__, "handcrafted.py")
        ours = CachedArrays.under(images.cache_dir, "handcrafted", [images.size, method], images.inputs.keys)
        if not all(provided):
            fill(ours, lambda batch: map(handcrafted_saliency, images.inputs.stack(batch)), "Handcrafted labels")
        return (square_map(path, images.size) if (path := provided[index]) else ours[index] for index in indices)


@dataclass(frozen=True)
class SelfSupervised:
    discovery: Discovery

    def __call__(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[np.ndarray]:
        size = images.size, images.size
        found = self.discovery(images, device)
        unseen = [index for index in range(len(images)) if not found[index][1].any()]
        if unseen and self.discovery.use_category:
            log.info(
                f"CLIP sees the category nowhere in {len(unseen)} of {len(images)} images, such as "
                f"{images.samples[unseen[0]].name} ({images.category_name(unseen[0])}). There it chooses nothing."
            )
        # Soft at the outline, where the CRF is to decide.
        return (to_uint8(expit(6 * (resize(found[index][0], size) - 0.5))) for index in indices)
