"""Depth's way in after the trunk, which leaves the trunk's features fit for the cache."""

from collections.abc import Sequence

from torch import Tensor, nn

from wsod_lightning.networks.layers import conv_block, resized
from wsod_lightning.networks.stages import Inputs


class DepthFusion(nn.Module):
    """Adds features of depth to each of the backbone's maps. They start at zero, so it begins as the RGB network."""

    def __init__(self, channels: Sequence[int], width: int = 32) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            conv_block(1, width // 4, stride=2),
            conv_block(width // 4, width // 2, stride=2),
            conv_block(width // 2, width, stride=2),
        )
        self.inlets = nn.ModuleList(nn.Conv2d(width, count, 1, bias=False) for count in channels)
        for weight in self.inlets.parameters():
            nn.init.zeros_(weight)

    def forward(self, maps: Sequence[Tensor], inputs: Inputs) -> list[Tensor]:
        depth = self.encoder(inputs.depth)
        return [stage + inlet(resized(depth, stage.shape[-2:])) for stage, inlet in zip(maps, self.inlets, strict=True)]
