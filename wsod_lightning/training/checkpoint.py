"""last.ckpt: when it is written, and how."""

import os
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing
from wsod_lightning.training.stopwatch import Stopwatch

CHECKPOINT_VERSION = 1


class EpochCheckpoint(Callback):
    """Comes last among the callbacks, so that an epoch and its refresh are saved together or not at all."""

    def __init__(self, path: Path, stopwatch: Stopwatch) -> None:
        self.path, self.stopwatch = path, stopwatch

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        # Given max_steps, Lightning would resume inside the saved epoch, and end it a second time.
        trainer.fit_loop._iteration_based_training = lambda: False  # type: ignore[method-assign]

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
            try:
                torch.save(checkpoint | {"format_version": CHECKPOINT_VERSION}, file)
            except RuntimeError as error:  # a full disk, which torch hides behind an error of its own
                raise error.__context__ or error from None
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch itself ignores the checksums
                    raise zipfile.BadZipFile
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            version = checkpoint.get("format_version")
        except Exception as error:  # what torch raises depends on where the damage is
            raise WsodError(f"{path} is damaged, or is no checkpoint. Delete it to train from the start.") from error
        if version != CHECKPOINT_VERSION:
            raise WsodError(f"{path} has the unknown format version {version}. Upgrade wsod_lightning to resume it.")
        return checkpoint
