"""bfloat16 for the large pretrained networks, on processors that have it. Their products then take half the time."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device) -> torch.autocast:
    """It holds in the calling thread alone."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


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
