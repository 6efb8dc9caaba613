"""last.ckpt: when it is written, and how."""

import os
import zipfile
from collections.abc import Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.migration import upgrade_weights
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.outputs import replacing
from wsod_lightning.stopwatch import Stopwatch

CHECKPOINT_VERSION = 2


class EpochCheckpoint(Callback):
    """Comes last among the callbacks, so that an epoch and its refresh are saved together or not at all."""

    def __init__(self, path: Path, stopwatch: Stopwatch) -> None:
        self.path, self.stopwatch = path, stopwatch

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if (epochs := checkpoint["epoch"] + 1) > (trainer.max_epochs or 0):
            raise WsodError(f"{self.path} has trained {epochs} epochs already. For fewer, choose another run_dir.")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        with self.stopwatch("checkpoints"):
            trainer.save_checkpoint(self.path, weights_only=False)

    def state_dict(self) -> dict[str, float]:
        return self.stopwatch.seconds()

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        self.stopwatch.add(state_dict)


class CheckpointFile(TorchCheckpointIO):
    """Atomic on any file system, versioned, and never unpickled."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: object = None) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            try:
                torch.save(checkpoint | {"format_version": CHECKPOINT_VERSION}, file)
            except RuntimeError as error:  # a full disk, which torch hides behind an error of its own
                raise error.__context__ or error from None
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file

    def load_checkpoint(self, path: str | Path, *args: object, **kwargs: object) -> dict[str, Any]:
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch itself ignores the checksums
                    raise zipfile.BadZipFile
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            version = checkpoint.get("format_version")
        except Exception as error:  # what torch raises depends on where the damage is
            raise WsodError(f"{path} is damaged, or is no checkpoint. Delete it to train from the start.") from error
        if version not in (1, CHECKPOINT_VERSION):
            raise WsodError(f"{path} has the unknown format version {version}. Upgrade wsod_lightning to resume it.")
        return checkpoint


def upgrade_checkpoint(checkpoint: dict[str, Any], sod: SodNetwork, groups: Sequence[Sequence[str]]) -> None:
    """Bring one of version 1 up to date. `groups` names the weights in each of the optimiser's groups."""
    if checkpoint.get("format_version") != 1:
        return
    then, dino = checkpoint["state_dict"], isinstance(sod.backbone, DinoBackbone)
    checkpoint["state_dict"] = upgrade_weights(then, dino, "sod.")
    if not dino or sod.backbone.frozen:
        return
    # Adam knows weights by their number, and DINOv2's have been joined and reordered.
    backbone = [name for name in then if name.startswith("sod.backbone.") and "mask_token" not in name]
    runs = groupby(chain(*groups), lambda name: name.startswith("sod.backbone."))
    old_names = [name for of_backbone, names in runs for name in (backbone if of_backbone else names)]
    (adam,), numbers = checkpoint["optimizer_states"], {name: number for number, name in enumerate(chain(*groups))}
    states, step = {old_names[number]: state for number, state in adam["state"].items()}, adam["state"][0]["step"]
    adam["state"] = {}
    for moment in "exp_avg", "exp_avg_sq":
        values = {name: 0 * then[name] for name in backbone} | {name: state[moment] for name, state in states.items()}
        for name, value in upgrade_weights(values, dino, "sod.").items():
            adam["state"].setdefault(numbers[name], {"step": step.clone()})[moment] = value
    for group, names in zip(adam["param_groups"], groups, strict=True):
        group["params"] = [numbers[name] for name in names]
