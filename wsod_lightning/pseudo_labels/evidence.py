"""What an update rule may look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.utils.data import default_collate

from wsod_lightning.data.datamodule import Batch, as_floats, cached_maps
from wsod_lightning.data.image_set import TrainingSet
from wsod_lightning.networks.csel import Csel, CselOutput
from wsod_lightning.networks.layers import resized
from wsod_lightning.networks.sod import SodNetwork


@dataclass
class Witnesses:
    """The images and the networks at one moment of training."""

    images: TrainingSet
    sod: SodNetwork
    trained_csel: Csel | None
    device: torch.device

    @property
    def csel(self) -> Csel:
        if self.trained_csel is None:
            raise ValueError("This update rule looks at CSEL, so its `needs_csel` must be true.")
        return self.trained_csel

    @cached_property
    def text(self) -> Tensor:
        return self.csel.text_features()


class Evidence:
    """A batch of unaugmented images. Maps are [B, 1, size, size] in [0, 1], each computed when first asked for."""

    def __init__(self, witnesses: Witnesses, indices: Sequence[int]) -> None:
        self.witnesses, self.indices = witnesses, indices
        batch: Batch = default_collate([witnesses.images[index] for index in indices])
        batch = {name: values.to(witnesses.device) for name, values in batch.items()}
        maps = as_floats(batch)
        self.inputs, self.features, self.category = maps["inputs"], cached_maps(maps), batch["category"]
        self.label = maps["label"]  # the paper's pm

    @cached_property
    def prediction(self) -> Tensor:
        """The paper's m."""
        return self._as_map(self.witnesses.sod(self.inputs, self.features))

    @property
    def matching_map(self) -> Tensor:
        """The paper's sm."""
        return self._as_map(self._csel_output.matching_logits)

    @cached_property
    def category_map(self) -> Tensor:
        """The paper's cm."""
        return self._as_map(self._csel_output.category_logits)

    @cached_property
    def _csel_output(self) -> CselOutput:
        return self.witnesses.csel(self.inputs, self.witnesses.text)

    def _as_map(self, logits: Tensor) -> Tensor:
        return resized(logits.float(), self.label.shape[-2:]).sigmoid()
