"""The defaults that depend on the device."""

import shutil
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from wsod_lightning.networks.precision import has_bfloat16
from wsod_lightning.threads import cores

COMPILE_FROM_STEPS = 5000  # compiling takes minutes, which a shorter run would not win back
_SHARED_MEMORY = Path("/dev/shm")  # where loader processes find the labels, and leave their batches


def uses_cuda(accelerator: str) -> bool:
    return accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()


def default_precision(accelerator: str) -> str:
    if not uses_cuda(accelerator):
        return "32-true"
    return "bf16-mixed" if has_bfloat16(torch.device("cuda")) else "16-mixed"


def loader_workers(accelerator: str) -> int:
    """Images come ready from the cache, so a CPU run needs no loader process."""
    cramped = _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).total < 4e9  # as in a default container
    return min(4, cores()) if uses_cuda(accelerator) and not cramped else 0


class FastKernels(Callback):
    """`compile_network` is None to compile only where that should pay: a long run on CUDA that trains its backbone."""

    def __init__(self, compile_network: bool | None) -> None:
        self.compile_network = compile_network

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        # On every device alike, since fused Adam needs a checkpoint's moments in the layout of the weights.
        pl_module.to(memory_format=torch.channels_last)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        wanted = self.compile_network
        if wanted is None and pl_module.device.type == "cuda" and not pl_module.sod.has_fixed_features:
            wanted = trainer.estimated_stepping_batches - trainer.global_step >= COMPILE_FROM_STEPS
        if wanted:
            pl_module.compiled = torch.compile(pl_module.sod.forward, dynamic=False)
