"""The edge module, after Liu et al. (PoolNet, 2019)."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from wsod_lightning.networks.layers import conv_block, resized


class Bottleneck(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = channels // 4
        self.residual = nn.Sequential(
            conv_block(channels, inner, 1),
            conv_block(inner, inner),
            nn.Conv2d(inner, channels, 1, bias=False),
            nn.BatchNorm2d(channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.residual(features)).relu()


class EdgeModule(nn.Module):
    """From an encoder's first three stages to edge maps, and to what the streams and the head add to their features.

    `inlets` gives the channels of each that receives edges. They start at zero, so the module changes no map until it
    has trained.
    """

    def __init__(self, channels: Sequence[int], width: int, inlets: Mapping[str, int]) -> None:
        super().__init__()
        narrow = max(1, width // 4)
        self.branches = nn.ModuleList(
            nn.Sequential(Bottleneck(stage), Bottleneck(stage), nn.Conv2d(stage, narrow, 1)) for stage in channels[:3]
        )
        self.sides = nn.ModuleList(nn.Conv2d(narrow, 1, 1) for _ in self.branches)
        self.fused = nn.Conv2d(3, 1, 1)
        self.join = conv_block(3 * narrow, width, 1)
        self.inlets = nn.ModuleDict({name: nn.Conv2d(width, wide, 1, bias=False) for name, wide in inlets.items()})
        for weight in self.inlets.parameters():
            nn.init.zeros_(weight)

    def forward(self, stages: Sequence[Tensor]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Each inlet's features, and the logits of three side maps and a fused one; all at the first stage's size."""
        size = stages[0].shape[2:]
        parts = [resized(branch(stage.detach()), size) for branch, stage in zip(self.branches, stages, strict=False)]
        sides = [side(part) for side, part in zip(self.sides, parts, strict=True)]
        features = self.join(torch.cat(parts, 1))
        return {name: inlet(features) for name, inlet in self.inlets.items()}, [*sides, self.fused(torch.cat(sides, 1))]
