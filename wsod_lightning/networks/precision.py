"""bfloat16 for the large pretrained networks, on processors that have it. Their products then take half the time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device) -> AbstractContextManager[Any]:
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
