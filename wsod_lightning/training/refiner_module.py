"""The refiner's recipe. It sees photos and a model's labels of them, and no drawn mask."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from wsod_lightning.data.composites import Composites, LabelledPhoto, Scene, read_source, source, vary
from wsod_lightning.data.drawn_alpha import Canvas
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.refiner import load_refiner
from wsod_lightning.inference.refiner_export import export_refiner
from wsod_lightning.networks.devices import autocast
from wsod_lightning.networks.refiner import EdgeNetwork, RefinerNetworks
from wsod_lightning.threads import PHOTO_THREADS, in_threads
from wsod_lightning.training.muon import Muon

EPOCH_STEPS = 250  # between checkpoints; each epoch draws new scenes
_USES = 3  # of each scene, with other faults each time: drawing it costs half as much as learning from it
_WARM_UP, _DECAY = 30, 0.7  # steps, and the share of a stage over which the rate falls to zero

Batch = tuple[Tensor, Tensor, Tensor]  # uint8 photos [B, H, W, 3], rough maps and alpha [B, H, W]


def train_refiner(
    photos: Sequence[Path],
    labels: Sequence[Path],
    out: Path,
    *,
    seed: int = 0,
    steps: Sequence[int],
    batch_size: int,
    lr: float,
    accelerator: str = "auto",
    progress_bar: bool = True,
) -> Path:
    """Train, or go on from the checkpoints in `out`, and return `out / "refiner.onnx"`.

    There is a stage for each of `steps`. The first learns from `labels`, a model's maps of `photos`. Each later one
    learns from those as the stage before refines them.
    """
    given = list(
        in_threads(lambda pair: read_source(*pair), list(zip(photos, labels, strict=True)), "Reading", PHOTO_THREADS)
    )
    checksum = sum(zlib.crc32(each.photo.tobytes() + each.label.tobytes(), index) for index, each in enumerate(given))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        networks = RefinerNetworks().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    graph = out / "refiner.onnx"
    for index, length in enumerate(steps):
        stage = Stage(index, length, seed, batch_size, lr, checksum)
        saver = ModelCheckpoint(out, f"stage{index}", save_on_train_epoch_end=True, enable_version_counter=False)
        checkpoint = out / f"stage{index}.ckpt"
        trainer = Trainer(
            accelerator=accelerator,
            devices=1,
            max_epochs=-(-length // EPOCH_STEPS),
            reload_dataloaders_every_n_epochs=1,
            logger=False,
            callbacks=[saver],
            enable_progress_bar=progress_bar,
            enable_model_summary=False,
        )
        composites = (
            Composites(_relabelled(given, graph), margin=2, real_share=0.3, spots=0.6) if index else Composites(given)
        )
        trainer.fit(RefinerModule(networks, composites, stage), ckpt_path=checkpoint if checkpoint.exists() else None)
        export_refiner(networks, graph)
    return graph


@dataclass(frozen=True)
class Stage:
    index: int
    steps: int
    seed: int
    batch_size: int
    lr: float
    checksum: int  # of the photos and their labels


class RefinerModule(LightningModule):
    def __init__(self, networks: RefinerNetworks, composites: Composites, stage: Stage) -> None:
        super().__init__()
        self.networks, self.composites, self.stage = networks.train(), composites, stage

    def train_dataloader(self) -> list[DataLoader[Batch]]:
        steps = min(EPOCH_STEPS, self.stage.steps - self.global_step)
        random = np.random.default_rng([self.stage.seed, self.stage.index, self.global_step])
        batches = partial(_Batches, steps, self.stage.batch_size)
        return [
            DataLoader(batches(Canvas(random, 96), self.composites.outline_scene, Canvas.misplace), batch_size=None),
            DataLoader(batches(Canvas(random, 48), self.composites.detail_scene, Canvas.coarsen), batch_size=None),
        ]

    def training_step(self, batches: list[Batch]) -> Tensor:
        outline, detail = map(_loss, (self.networks.outline, self.networks.detail), batches, strict=True)
        self.log_dict({"outline": outline, "detail": detail}, prog_bar=True, batch_size=self.stage.batch_size)
        return outline + detail

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = Muon(self.parameters(), self.stage.lr, weight_decay=0.03)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / _WARM_UP, 1, (1 - step / self.stage.steps) / _DECAY)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["stage"] = asdict(self.stage)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint.get("stage") != asdict(self.stage):
            raise WsodError(
                f"{self.trainer.ckpt_path} was trained with other photos, labels or settings. "
                "Give the same ones to go on, or choose another folder."
            )


class _Batches(Dataset[Batch]):
    """An epoch's, to be read once and in order."""

    def __init__(
        self,
        steps: int,
        size: int,
        canvas: Canvas,
        draw: Callable[[Canvas], Scene],
        spoil: Callable[[Canvas, np.ndarray, np.ndarray], np.ndarray],
    ) -> None:
        self.steps, self.size, self.canvas, self.spoil = steps, size, canvas, spoil
        self.scenes = [draw(canvas) for _ in range(steps * size // _USES + 1)]

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Batch:
        indices = np.arange(step * self.size, (step + 1) * self.size) % len(self.scenes)
        scenes = [vary(self.canvas, self.scenes[index]) for index in indices]
        examples = [(photo, self.spoil(self.canvas, photo, alpha), alpha) for photo, alpha in scenes]
        photos, rough, alpha = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
        return photos, rough, alpha


def _loss(network: EdgeNetwork, batch: Batch) -> Tensor:
    """Cross-entropy alone would leave a haze wherever there is doubt. The absolute error makes it choose."""
    photos, rough, alpha = batch
    with autocast(photos.device):
        logits = network(photos.permute(0, 3, 1, 2) / 255, rough[:, None])[:, 0]
    return F.binary_cross_entropy_with_logits(logits, alpha) + F.l1_loss(logits.sigmoid(), alpha)


def _relabelled(sources: Sequence[LabelledPhoto], graph: Path) -> list[LabelledPhoto]:
    refiner = load_refiner(str(graph))
    return list(in_threads(lambda each: source(each.photo, refiner.refine_map(*each[:2])), sources, "Refining labels"))
