"""Batches for training and validation, and the pseudo labels as part of a checkpoint."""

import math
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch
from lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.features import trunk_features
from wsod_lightning.caching.image_set import Batch, ImageSet, MaskedSet, TrainingSet
from wsod_lightning.networks.backbones import Backbone

_BLOCK = 256  # pseudo labels that are compressed at a time, so that a large set is never in memory twice


@dataclass(frozen=True)
class Loading:
    batch_size: int
    workers: int = 0
    seed: int = 0
    min_epoch_images: int = 0


class ImageData(LightningDataModule):
    """What the methods share: the order of the images, their augmentation, and validation."""

    trainer: Trainer

    def __init__(
        self, training: ImageSet, augmentation: Callable[[Batch], Batch], loading: Loading, validation: ImageSet | None
    ) -> None:
        super().__init__()
        self.training, self.augmentation, self.loading, self.validation = training, augmentation, loading, validation
        self.features: dict[ImageSet, CachedArrays] = {}
        self.first_epoch = 0

    def resume_after(self, epoch: int) -> None:
        """Workers begin to prefetch while the Trainer still counts the saved epoch as the current one."""
        self.first_epoch = epoch + 1

    def cache_trunk(self, backbone: Backbone, device: torch.device) -> None:
        for images in filter(None, [self.training, self.validation]):
            self.features[images] = trunk_features(backbone, images, device)

    def train_dataloader(self) -> DataLoader[int]:
        one_pass = self.training.one_pass()
        epoch = one_pass * max(1, math.ceil(self.loading.min_epoch_images / len(one_pass)))
        # With one process too: the order then depends on the seed and the epoch alone, so a resumed run repeats it.
        sampler: DistributedSampler[int] = DistributedSampler(
            epoch,  # type: ignore[arg-type]
            self.trainer.world_size,
            self.trainer.global_rank,
            seed=self.loading.seed,
        )
        sampler.set_epoch(max(self.first_epoch, self.trainer.current_epoch))
        lone_image = len(sampler) > 1 and len(sampler) % self.loading.batch_size == 1  # too little for BatchNorm
        return self._loader(self.training, epoch, sampler, drop_last=lone_image)

    def val_dataloader(self) -> Iterable[Batch]:
        if self.validation is None:
            return []
        # No padding to equal shares, so that each image counts once.
        share = range(self.trainer.global_rank, len(self.validation), self.trainer.world_size)
        return self._loader(self.validation, share)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return self.augmentation(batch.on(device)) if self.trainer.training else batch.on(device)

    def _loader(
        self, images: ImageSet, indices: Sequence[int], sampler: Iterable[int] | None = None, drop_last: bool = False
    ) -> DataLoader[int]:
        return DataLoader(
            indices,  # type: ignore[arg-type]
            self.loading.batch_size,
            sampler=sampler,
            collate_fn=partial(images.batch, features=self.features.get(images)),
            drop_last=drop_last,
            num_workers=self.loading.workers,
            persistent_workers=self.loading.workers > 0,
            # A fork server's workers would import torch anew, and outlive a run that is killed.
            multiprocessing_context="fork" if self.loading.workers and sys.platform == "linux" else None,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),  # its own, so that starting workers draws nothing from the run's
        )


class SaliencyData(ImageData):
    """For weak supervision. The pseudo labels are its state."""

    training: TrainingSet

    def __init__(
        self,
        training: TrainingSet,
        augmentation: Callable[[Batch], Batch],
        loading: Loading,
        validation: ImageSet | None,
    ) -> None:
        super().__init__(training, augmentation, loading, validation)
        if loading.workers:
            training.pseudo_labels.share_memory_()
        self._compressed: list[Tensor] | None = None  # once a round, for all of its checkpoints

    def set_pseudo_labels(self, place: int | slice, labels: Tensor) -> None:
        # In place and in shared memory: persistent workers hold this very tensor, and would not see a new one.
        self.training.pseudo_labels[place] = labels
        self._compressed = None

    def state_dict(self) -> dict[str, list[Tensor]]:
        if self._compressed is None:
            with ThreadPoolExecutor() as pool:
                self._compressed = list(pool.map(_compress, self.training.pseudo_labels.split(_BLOCK)))
        return {"pseudo_labels": self._compressed}

    def load_state_dict(self, state_dict: dict[str, list[Tensor]]) -> None:
        self._compressed = state_dict["pseudo_labels"]
        for block, content in zip(self.training.pseudo_labels.split(_BLOCK), self._compressed, strict=True):
            block.copy_(_as_tensor(zlib.decompress(content.numpy().data)).view_as(block))


def _compress(labels: Tensor) -> Tensor:
    return _as_tensor(zlib.compress(labels.numpy().data, level=1))


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def random_batches(
    images: MaskedSet, augmentation: Callable[[Batch], Batch], size: int
) -> Callable[[torch.device], Batch]:
    """For cmSalGAN's edge set, which may have any length."""
    return lambda device: augmentation(images.batch(torch.randperm(len(images))[:size].tolist()).on(device))
