"""Small pieces that several networks share."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsod_lightning.networks.stages import Inputs, Spec

FusionStart = Literal["random", "identity"]


def describe(module: nn.Module, **arguments: object) -> Spec:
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
    """Standardise a photo as a pretrained network expects it."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, photo: Tensor) -> Tensor:
        return (photo - self.mean) / self.std

    def inputs(self, inputs: Inputs) -> Inputs:
        return inputs._replace(photo=self(inputs.photo), depth=None if inputs.depth is None else 4 * inputs.depth - 2)


def input_fusion(start: FusionStart) -> nn.Conv2d:
    """Eq. 1: RGB and depth to three channels. `identity` starts as RGB alone, which pretrained weights understand."""
    if start not in ("random", "identity"):
        raise ValueError(f"fusion starts as 'random' or 'identity', not {start!r}")
    fusion = nn.Conv2d(4, 3, 3, padding=1)
    if start == "identity":
        nn.init.dirac_(fusion.weight)
        nn.init.zeros_(fusion.get_parameter("bias"))
    return fusion
