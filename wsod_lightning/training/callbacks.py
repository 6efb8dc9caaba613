"""What a run does around training: caching features, watching for faults, and keeping the model."""

import atexit
import logging
import math
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from wsod_lightning.data.datamodule import SaliencyData
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.pseudo_labels.features import backbone_features
from wsod_lightning.training.stopwatch import Stopwatch

log = logging.getLogger(__name__)


class FeatureCaching(Callback):
    def __init__(self, data: SaliencyData, stopwatch: Stopwatch) -> None:
        self.data, self.stopwatch = data, stopwatch

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.sod.has_fixed_features:
            with self.stopwatch("features"):
                for images in filter(None, [self.data.training, self.data.validation]):
                    images.features = backbone_features(pl_module.sod.backbone, images, pl_module.device)


class FiniteLoss(Callback):
    """Looks only now and then, as each look waits for the GPU, but always before an epoch's weights are used."""

    every = 20  # steps

    def __init__(self) -> None:
        self.total = torch.zeros(())

    def on_before_backward(self, trainer: Trainer, pl_module: Any, loss: torch.Tensor) -> None:
        self.total = self.total + loss.detach()

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        last = batch_idx + 1 == trainer.num_training_batches or trainer.global_step == trainer.max_steps
        if last or batch_idx % self.every == 0:
            self._require_finite("loss", [self.total], trainer)
            self.total = torch.zeros(())
        if last:
            self._require_finite("weights", pl_module.state_dict().values(), trainer)

    @staticmethod
    def _require_finite(what: str, tensors: Iterable[torch.Tensor], trainer: Trainer) -> None:
        if not torch.stack([tensor.sum().isfinite() for tensor in tensors]).all():
            raise WsodError(
                f"The {what} became infinite or NaN in epoch {trainer.current_epoch}. Go on from the epoch before with "
                "trainer.precision=32, or lower optimizer.lr in another run_dir."
            )


class PromptStop(Callback):
    """Keeps the processes of a run from waiting for each other once one of them is to end."""

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        signal.signal(signal.SIGTERM, self.handler)  # Lightning's broadcasts, out of step with the other processes

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if trainer.strategy.launcher is not None:
            # Only once the error is shown: when another process dies, Lightning kills this one.
            atexit.register(trainer.strategy.launcher.kill, signal.SIGKILL)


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
