"""What first labels, update rules and judges may look at."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.image_set import TrainingSet
from wsod_lightning.networks.csel import Csel
from wsod_lightning.networks.layers import resized
from wsod_lightning.networks.listener import Listener
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import CselOutput, Encoding
from wsod_lightning.pseudo_labels.discovery import Found


@dataclass
class Snapshot:
    """The images and the networks at one moment of training."""

    images: TrainingSet
    features: CachedArrays | None  # the trunk's
    sod: SodNetwork
    trained_csel: Csel | None
    found: Callable[[], Found] | None  # runs the discovery when first called. None if a trained CSEL stands in
    device: torch.device
    listener: Listener | None = None  # of the SOD network's own CSEL, which then stands for the paper's

    @property
    def csel(self) -> Csel:
        if self.trained_csel is None:
            raise ValueError("This update rule looks at CSEL, so its `needs_csel` must be true.")
        return self.trained_csel

    @cached_property
    def text(self) -> Tensor:
        if self.listener is not None:
            return self.listener.encode(torch.arange(len(self.images.category_names), device=self.device))
        return self.csel.text_features()


class Evidence:
    """A batch of unaugmented images. Maps are [B, 1, size, size] in [0, 1], each computed when first asked for."""

    def __init__(self, snapshot: Snapshot, indices: Sequence[int]) -> None:
        self.snapshot, self.batch = snapshot, snapshot.images.batch(indices, snapshot.features).on(snapshot.device)
        assert self.batch.word_target is not None and self.batch.inputs.words is not None
        self.label, self.category = self.batch.word_target, self.batch.inputs.words  # the label is the paper's pm

    @property
    def inputs(self) -> Tensor:
        return self.batch.inputs.channels()

    @cached_property
    def prediction(self) -> Tensor:
        """The paper's m. Of a photo with several words, this word's alone, or each label would grow to the union."""
        if (self.snapshot.trained_csel or self.snapshot.listener) and self.shared.any():
            return torch.where(self.shared, self.category_map, self.saliency)
        return self._own_part(self.saliency)

    @cached_property
    def saliency(self) -> Tensor:
        """The SOD network's map of the photo, whatever its words."""
        return self._as_map(self._encoding.logits)

    @cached_property
    def named(self) -> Tensor:
        """CSEL's map of the word, whatever the labels are."""
        return self._as_map(self._csel_output.category_logits)

    @property
    def matching_map(self) -> Tensor:
        """The paper's sm."""
        return self._as_map(self._csel_output.matching_logits)

    @cached_property
    def category_map(self) -> Tensor:
        """The paper's cm."""
        return self._own_part(self.named)

    @cached_property
    def word_map(self) -> Tensor:
        """On the grid of patches: high on the named object, and below zero on what the word ruled out."""
        if self.snapshot.found is None:
            return resized(self.named, self._encoding.tokens.shape[-2:], antialias=True)
        return self.snapshot.found().word_maps[self.batch.indices, None].to(self.snapshot.device).float()

    def similarity(self, mask: Tensor) -> Tensor:
        """Eq. 16-19: [B], how like its category CSEL finds each image when only the mask is visible."""
        if listener := self.snapshot.listener:
            return listener.classify_masked(self._patches, mask, self.snapshot.text[self.category])
        csel, text = self.snapshot.csel, self.snapshot.text
        cosines = csel.classify_masked(self.batch.inputs.one_way(), mask, text)
        return cosines.gather(1, self.category[:, None])[:, 0]

    @cached_property
    def _encoding(self) -> Encoding:
        return self.snapshot.sod.encode(self.batch.inputs, self.batch.features)

    @property
    def _patches(self) -> Tensor:
        assert self.batch.patches is not None
        return self.batch.patches

    @cached_property
    def _csel_output(self) -> CselOutput:
        if listener := self.snapshot.listener:
            return listener(self._patches, self._encoding, self.snapshot.text[self.category])
        return self.snapshot.csel(self.batch.inputs.one_way(), self.snapshot.text)

    @property
    def shared(self) -> Tensor:
        """[B, 1, 1, 1]: whether a row's photo has other words too."""
        assert self.batch.present is not None
        return self.batch.present.sum(1).view(-1, 1, 1, 1) > 1

    def _own_part(self, maps: Tensor) -> Tensor:
        """Of maps that are the same for all of a photo's words: where this word's label leads."""
        assert self.batch.target is not None
        return maps * (~self.shared | (self.label >= self.batch.target) & (self.label > 0))

    def _as_map(self, logits: Tensor) -> Tensor:
        return resized(logits.float(), self.label.shape[-2:]).sigmoid()
