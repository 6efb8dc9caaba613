"""What a run does around training: caching features, watching the loss, and saving."""

import logging
import math
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from wsod_lightning.atomic import replacing
from wsod_lightning.data.datamodule import SaliencyData
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.pseudo_labels.features import cached_features
from wsod_lightning.training.stopwatch import Stopwatch

CHECKPOINT_VERSION = 1

log = logging.getLogger(__name__)


class FeatureCaching(Callback):
    def __init__(self, data: SaliencyData, stopwatch: Stopwatch) -> None:
        self.data, self.stopwatch = data, stopwatch

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.sod.has_fixed_features:
            with self.stopwatch("features"):
                for images in filter(None, [self.data.training, self.data.validation]):
                    images.features = cached_features(pl_module.sod.backbone, images, pl_module.device)


class FiniteLoss(Callback):
    def on_before_backward(self, trainer: Trainer, pl_module: Any, loss: torch.Tensor) -> None:
        if not loss.isfinite():
            raise WsodError(
                f"The loss became {loss.item()} in epoch {trainer.current_epoch}. "
                "Lower optimizer.lr, or train with trainer.precision=32."
            )


class ModelKeeper(Callback):
    """Writes the model file: that of the best validation S-measure, or without validation the last epoch's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = -math.inf
        self.epoch = 0

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        score = float(trainer.callback_metrics["val/s_measure"])
        if score > self.best and not trainer.sanity_checking:
            self.best = score
            self._save(trainer, pl_module, trainer.current_epoch + 1)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.best == -math.inf:
            self._save(trainer, pl_module, trainer.current_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "epoch": self.epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.path.exists():
            self.best, self.epoch = state_dict["best"], state_dict["epoch"]
        elif state_dict["epoch"]:
            log.warning(f"{self.path}, from epoch {state_dict['epoch']}, is gone. A later epoch will take its place.")

    def _save(self, trainer: Trainer, module: Any, epoch: int) -> None:
        self.epoch = epoch
        if trainer.is_global_zero:
            save_model(module.sod, self.path)


class EpochCheckpoint(Callback):
    """Comes last among the callbacks, so that an epoch and its refresh are saved together or not at all."""

    def __init__(self, path: Path, stopwatch: Stopwatch) -> None:
        self.path, self.stopwatch = path, stopwatch

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if (epochs := checkpoint["epoch"] + 1) > (trainer.max_epochs or 0):
            raise WsodError(f"{self.path} has trained {epochs} epochs already. For fewer, choose another run_dir.")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        with self.stopwatch("checkpoints"):
            trainer.save_checkpoint(self.path, weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        return self.stopwatch.seconds()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stopwatch.add(state_dict)


class CheckpointFile(TorchCheckpointIO):
    """Atomic on any file system, versioned, and never unpickled."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint | {"format_version": CHECKPOINT_VERSION}, file)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # what torch raises depends on where the damage is
            raise WsodError(f"{path} is damaged, or is no checkpoint. Delete it to train from the start.") from error
        if (version := checkpoint.get("format_version")) != CHECKPOINT_VERSION:
            raise WsodError(f"{path} has the unknown format version {version}. Upgrade wsod_lightning to resume it.")
        return checkpoint
