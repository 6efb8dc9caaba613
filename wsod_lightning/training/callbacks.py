"""What a run does around training: watching for faults and keeping the model."""

import atexit
import logging
import math
import signal
import sys
from collections.abc import Iterable
from pathlib import Path

import torch
from lightning import Callback, LightningModule, Trainer

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.networks.stages import SaliencyNetwork

log = logging.getLogger(__name__)


class FiniteLoss(Callback):
    """Looks only now and then, as each look waits for the GPU, but always before an epoch's weights are used."""

    every = 20  # steps

    def __init__(self, max_steps: float) -> None:
        self.max_steps = max_steps
        self.total = torch.zeros(())

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: torch.Tensor) -> None:
        self.total = self.total + loss.detach()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: object, batch: object, batch_idx: int
    ) -> None:
        last = batch_idx + 1 == trainer.num_training_batches or trainer.global_step >= self.max_steps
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

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        signal.signal(signal.SIGTERM, self.handler)  # Lightning's broadcasts, out of step with the other processes

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if trainer.strategy.launcher is not None:
            # Only once the error is shown: when another process dies, Lightning kills this one.
            atexit.register(
                trainer.strategy.launcher.kill, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL
            )


class ModelKeeper(Callback):
    """Writes the model file: that of the best validation S-measure, or without validation the last epoch's."""

    def __init__(self, network: SaliencyNetwork, path: Path) -> None:
        self.network, self.path = network, path
        self.best = -math.inf
        self.epoch = 0

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        score = float(trainer.callback_metrics["val/s_measure"])
        if score > self.best and not trainer.sanity_checking:
            self.best = score
            self._save(trainer, trainer.current_epoch + 1)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best == -math.inf:
            self._save(trainer, trainer.current_epoch)

    def state_dict(self) -> dict[str, float]:
        return {"best": self.best, "epoch": self.epoch}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        if self.path.exists():
            self.best, self.epoch = state_dict["best"], int(state_dict["epoch"])
        elif state_dict["epoch"]:
            log.warning(f"{self.path}, from epoch {state_dict['epoch']}, is gone. A later epoch will take its place.")

    def _save(self, trainer: Trainer, epoch: int) -> None:
        self.epoch = epoch
        if trainer.is_global_zero:
            save_model(self.network, self.path)
