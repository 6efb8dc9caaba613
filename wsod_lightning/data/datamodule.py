"""Batches for training and validation, and the pseudo labels as part of a checkpoint."""

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, Dataset, DistributedSampler, default_collate

from wsod_lightning.data.image_set import ImageSet, TrainingSet, unit_range
from wsod_lightning.data.masked_set import MaskedSet

Batch = dict[str, Tensor]

BLOCK = 256  # pseudo labels that are copied at a time, so that a large set is never in memory twice


def as_floats(batch: Batch) -> Batch:
    """The batch's maps, as the networks take them. They travel as bytes, or as cached features."""
    return {
        name: unit_range(maps) if maps.dtype == torch.uint8 else maps.float().permute(0, 3, 1, 2)
        for name, maps in batch.items()
        if maps.ndim == 4
    }


def cached_maps(batch: Batch) -> list[Tensor] | None:
    return [maps for name, maps in batch.items() if name.startswith("features_")] or None


class ImageData(LightningDataModule):
    """What the methods share: the order of the images, their augmentation, and validation."""

    trainer: Any

    def __init__(
        self,
        training: ImageSet,
        augmentation: Callable[[Batch], Batch],
        batch_size: int,
        workers: int = 0,
        seed: int = 0,
        validation: ImageSet | None = None,
        validation_masks: Sequence[Path] = (),
        min_epoch_images: int = 0,
    ) -> None:
        super().__init__()
        self.training, self.validation, self.validation_masks = training, validation, validation_masks
        self.augmentation, self.batch_size, self.workers, self.seed = augmentation, batch_size, workers, seed
        self.passes = max(1, math.ceil(min_epoch_images / len(training)))

    def train_dataloader(self) -> DataLoader[dict[str, Any]]:
        epoch: Dataset[dict[str, Any]] = ConcatDataset([self.training] * self.passes)
        # With one process too: the order then depends on the seed and the epoch alone, so a resumed run repeats it.
        sampler: DistributedSampler[int] = DistributedSampler(
            epoch, self.trainer.world_size, self.trainer.global_rank, seed=self.seed
        )
        sampler.set_epoch(self.trainer.fit_loop.epoch_progress.current.processed)
        lone_image = len(sampler) > 1 and len(sampler) % self.batch_size == 1  # too little for BatchNorm
        return self._loader(epoch, sampler, drop_last=lone_image)

    def val_dataloader(self) -> Iterable[Any]:
        if self.validation is None:
            return []
        # No padding to equal shares, so that each image counts once.
        share = range(self.trainer.global_rank, len(self.validation), self.trainer.world_size)
        return self._loader(self.validation, share)

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        maps = as_floats(batch)
        return batch | (self.augmentation(maps) if self.trainer.training else maps)

    def _loader(
        self, images: Dataset[Any], sampler: Iterable[int], drop_last: bool = False
    ) -> DataLoader[dict[str, Any]]:
        return DataLoader(
            images,
            self.batch_size,
            sampler=sampler,
            drop_last=drop_last,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),  # its own, so that starting workers draws nothing from the run's
        )


class SaliencyData(ImageData):
    """For weak supervision. The pseudo labels are its state."""

    training: TrainingSet

    def __init__(self, training: TrainingSet, *arguments: Any, **keywords: Any) -> None:
        super().__init__(training, *arguments, **keywords)
        if self.workers:
            training.pseudo_labels.share_memory_()
        self._compressed: list[Tensor] | None = None  # once a round, for all of its checkpoints

    def set_pseudo_labels(self, place: int | slice, labels: Tensor) -> None:
        # In place and in shared memory: persistent workers hold this very tensor, and would not see a new one.
        self.training.pseudo_labels[place] = labels
        self._compressed = None

    def state_dict(self) -> dict[str, Any]:
        if self._compressed is None:
            with ThreadPoolExecutor() as pool:
                self._compressed = list(pool.map(_compress, self.training.pseudo_labels.split(BLOCK)))
        return {"pseudo_labels": self._compressed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._compressed = state_dict["pseudo_labels"]
        for block, content in zip(self.training.pseudo_labels.split(BLOCK), state_dict["pseudo_labels"], strict=True):
            block.copy_(_as_tensor(zlib.decompress(content.numpy())).view_as(block))


def _compress(labels: Tensor) -> Tensor:
    return _as_tensor(zlib.compress(labels.numpy().data, level=1))


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


class SupervisedData(ImageData):
    """For cmSalGAN: images with their masks, and perhaps others with their edge maps."""

    def __init__(self, training: MaskedSet, edges: MaskedSet | None, *arguments: Any, **keywords: Any) -> None:
        super().__init__(training, *arguments, **keywords)
        self.edges = edges

    def edge_batch(self, device: torch.device) -> Batch:
        """Drawn at random, so that the edge set may have any size."""
        assert self.edges is not None
        indices = torch.randperm(len(self.edges))[: self.batch_size].tolist()
        batch = default_collate([self.edges[index] for index in indices])
        return self.augmentation(as_floats(self.transfer_batch_to_device(batch, device, 0)))
