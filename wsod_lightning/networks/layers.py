"""Small pieces that several networks share."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FusionStart = Literal["random", "identity"]


def describe(module: nn.Module, **arguments: Any) -> dict[str, Any]:
    """The class and keyword arguments that rebuild `module` offline."""
    return {"_target_": f"{type(module).__module__}.{type(module).__qualname__}", **arguments}


def resized(maps: Tensor, size: Sequence[int], antialias: bool = False) -> Tensor:
    if tuple(maps.shape[-2:]) == tuple(size):
        return maps
    return F.interpolate(maps, size=tuple(size), mode="bilinear", antialias=antialias)


def min_max(maps: Tensor) -> Tensor:
    """Scale each map to [0, 1]. A constant map becomes zero."""
    shifted = maps - maps.amin((-2, -1), keepdim=True)
    return shifted / shifted.amax((-2, -1), keepdim=True).clamp_min(1e-8)


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """The paper's BConv."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Normalise(nn.Module):
    """Standardise RGB as a pretrained network expects it, and centre the depth channel if there is one."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([*mean, 0.5]).view(1, 4, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([*std, 0.25]).view(1, 4, 1, 1), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        channels = inputs.shape[1]
        return (inputs - self.mean[:, :channels]) / self.std[:, :channels]


def input_fusion(start: FusionStart) -> nn.Conv2d:
    """Eq. 1: RGB and depth to three channels. `identity` starts as RGB alone, which pretrained weights understand."""
    if start not in ("random", "identity"):
        raise ValueError(f"fusion starts as 'random' or 'identity', not {start!r}")
    fusion = nn.Conv2d(4, 3, 3, padding=1)
    if start == "identity":
        nn.init.dirac_(fusion.weight)
        nn.init.zeros_(fusion.get_parameter("bias"))
    return fusion
