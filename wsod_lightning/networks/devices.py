"""What differs between devices: whether one works, its precision, and its memory layout."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from wsod_lightning.errors import WsodError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` takes a GPU if there is one: under torchrun or SLURM, this process's own."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda" and (cards := torch.cuda.device_count()):
        name = f"cuda:{int(os.environ.get('LOCAL_RANK') or os.environ.get('SLURM_LOCALID') or 0) % cards}"
    try:
        (torch.ones(1, device=name) + 1).cpu()  # a card that is too old for this build counts as available
    except (AssertionError, ImportError, RuntimeError) as error:  # which one depends on how PyTorch was built
        reason = str(error).partition("\n")[0]
        raise WsodError(
            f"PyTorch cannot use the device {name!r} ({reason}). Install a build that supports it, or use the "
            "processor: --device cpu, or in training trainer.accelerator=cpu."
        ) from error
    return torch.device(name)


def layout_for(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but on Apple's GPUs it spoils BatchNorm (pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def laid_out(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=layout_for(maps.device))


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, where it halves the time of a product. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


def autocast(device: torch.device) -> AbstractContextManager[object]:
    """It holds in the calling thread alone. Without bfloat16, the caller's own autocast stays in force."""
    return torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device) else nullcontext()


@contextmanager
def cast_once(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Hold the matrices in bfloat16 for a while, since `autocast` would convert frozen ones anew for every image."""
    originals = {weight: weight.data for weight in network.parameters() if weight.ndim == 2 and has_bfloat16(device)}
    try:
        for weight, original in originals.items():
            weight.data = original.bfloat16()
        yield
    finally:
        for weight, original in originals.items():
            weight.data = original
