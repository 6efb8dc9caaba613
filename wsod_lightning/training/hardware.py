"""The Trainer, with the defaults that depend on the machine."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.devices import has_bfloat16, pick_device
from wsod_lightning.threads import cores
from wsod_lightning.training.checkpoint import CheckpointFile

_SHARED_MEMORY = Path("/dev/shm")  # where loader processes find the labels, and leave their batches


def training_device(accelerator: str, devices: object = 1) -> torch.device:
    """Tried out, so that a card that this build of PyTorch does not support is named at once."""
    if accelerator != "cpu" and isinstance(devices, list) and torch.cuda.is_available():
        return pick_device(f"cuda:{devices[0]}")
    return pick_device("auto" if accelerator == "gpu" else accelerator)


def default_precision(device: torch.device) -> str:
    if device.type != "cuda":
        return "32-true"
    return "bf16-mixed" if has_bfloat16(device) else "16-mixed"


def loader_workers(device: torch.device) -> int:
    """Images come ready from the cache, so a CPU run needs no loader process."""
    cramped = _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).total < 4e9  # as in a default container
    return min(4, cores()) if device.type == "cuda" and not cramped else 0


def build_trainer(settings: Mapping[str, Any], logger: Logger, folder: Path, partial_steps: bool) -> Trainer:
    """`settings` are the Trainer's arguments. With `partial_steps`, a step may train only some of the weights."""
    arguments: dict[str, Any] = {
        "benchmark": not settings.get("deterministic"),  # all inputs have one size
        "default_root_dir": folder,  # a SLURM requeue resumes whatever checkpoint it finds there
        **settings,
        "precision": settings["precision"]
        or default_precision(training_device(settings["accelerator"], settings["devices"])),
        "max_steps": -1,  # the LightningModule counts them
    }
    plugins: list[CheckpointFile | LightningEnvironment] = [CheckpointFile()]
    if os.environ.get("SLURM_NTASKS") == "1" and not TorchElasticEnvironment.detect():
        plugins.append(LightningEnvironment())  # SLURM starts no further process, so Lightning must

    def trainer(**changes: Any) -> Trainer:
        # EpochCheckpoint does the saving, and the DataModule the sampling.
        own: dict[str, Any] = {"enable_checkpointing": False, "use_distributed_sampler": False}
        return Trainer(logger=logger, plugins=[*plugins], **own, **arguments | changes)

    try:
        built = trainer()
        if partial_steps and isinstance(built.strategy, DDPStrategy) and settings["strategy"] in ("auto", "ddp"):
            built = trainer(strategy="ddp_find_unused_parameters_true")
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise WsodError(f"Lightning refuses the trainer.* settings: {error}") from error
    if built.precision not in ("32-true", "16-mixed", "bf16-mixed"):
        raise WsodError(f"trainer.precision is 32, 16-mixed or bf16-mixed, not {built.precision}.")
    if built.world_size != built.num_devices * built.num_nodes:
        raise WsodError(
            f"{built.world_size} processes were started, and the settings ask for {built.num_devices} on each of "
            f"{built.num_nodes} machines. Make trainer.devices and trainer.num_nodes fit the launcher's."
        )
    return built
