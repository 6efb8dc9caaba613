"""Depth's way in after the trunk, which leaves the trunk's features fit for the cache."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wsod_lightning.networks.layers import conv_block, resized
from wsod_lightning.networks.relief import relief, to_cells


class DepthFusion(nn.Module):
    """Corrects one of the backbone's maps by what depth shows there. It starts as the identity.

    Relief is read together with that map, since it alone does not tell a vase from its pedestal.
    """

    def __init__(self, channels: Sequence[int], place: int, width: int = 32) -> None:
        super().__init__()
        self.place = place
        self.shape = nn.Sequential(conv_block(2, width // 2), conv_block(width // 2, width, stride=2))
        self.look = conv_block(channels[place], width, 1)
        self.joint = conv_block(2 * width, width)
        self.inlet = nn.Conv2d(width, channels[place], 1, bias=False)
        nn.init.zeros_(self.inlet.weight)

    def forward(self, maps: Sequence[Tensor], depth: Tensor) -> tuple[list[Tensor], Tensor]:
        """The maps, and the standardised depth around its mean, turned so that near is high."""
        maps, tokens = list(maps), maps[self.place]
        gaze = maps[-1].detach().flatten(2).softmax(2).mean(1, keepdim=True)  # of DINOv2, its attention
        height, direction = relief(depth / 4, gaze.unflatten(2, maps[-1].shape[-2:]))
        depth = direction * (depth - depth.mean((2, 3), keepdim=True))
        shape = resized(self.shape(torch.cat([height, to_cells(depth)], 1)), tokens.shape[-2:])
        maps[self.place] = tokens + self.inlet(self.joint(torch.cat([shape, self.look(tokens)], 1)))
        return maps, depth
