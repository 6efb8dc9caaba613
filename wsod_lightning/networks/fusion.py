"""Depth's way in after the trunk, which leaves the trunk's features fit for the cache."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsod_lightning.networks.layers import conv_block, resized
from wsod_lightning.networks.relief import relief, to_cells
from wsod_lightning.networks.sharp import local_contrast

_NEAR, _SAME_DEPTH = 0.2, 0.05  # of the photo's side, and of the depth's range
_BLANK = 0.8  # how alike DINOv2's tokens are, from which a photo shows nothing. Those of NLPR-val reach 0.75
_RAISED, _DISTINCT = 0.15, 0.35  # above the mean relief: an object's outline, and a peak that noise does not reach


class Fused(NamedTuple):
    maps: list[Tensor]
    depth: Tensor  # standardised, around its mean, and turned so that near is high
    relief: Tensor


class DepthFusion(nn.Module):
    """Corrects each place of one of the backbone's maps by its neighbours at the same depth. It starts as the identity.

    Depth only says what belongs together. A fusion that reads relief learns the first labels' trust in it, mistakes
    and all, and does worse than none.
    """

    def __init__(self, channels: Sequence[int], place: int, width: int = 32) -> None:
        super().__init__()
        self.place = place
        self.look = conv_block(channels[place], width, 1)
        self.inlet = nn.Conv2d(width, channels[place], 1, bias=False)
        nn.init.zeros_(self.inlet.weight)

    def forward(self, maps: Sequence[Tensor], depth: Tensor) -> Fused:
        maps, tokens = list(maps), maps[self.place]
        gaze = maps[-1].detach().flatten(2).softmax(2).mean(1, keepdim=True)  # of DINOv2, its attention
        height, direction = relief(depth / 4, gaze.unflatten(2, maps[-1].shape[-2:]))
        weights = _surface_weights(resized(to_cells(depth / 4), tokens.shape[-2:]))
        maps[self.place] = tokens + self.inlet((self.look(tokens).flatten(2) @ weights).unflatten(2, tokens.shape[-2:]))
        return Fused(maps, direction * (depth - depth.mean((2, 3), keepdim=True)), height)


def _surface_weights(depth: Tensor) -> Tensor:
    """[B, N, N]: the mean of a place's neighbours at its own depth, less that of all of them. 0 for flat depth."""

    def gaps(values: Tensor, scale: float) -> Tensor:
        values = values.flatten(-2).float() / scale
        return (values[..., None] - values[..., None, :]).square()

    lines = [torch.arange(side, device=depth.device) / side for side in depth.shape[-2:]]
    apart = gaps(torch.stack(torch.meshgrid(lines, indexing="ij")), _NEAR).sum(0, keepdim=True)
    return (-apart - gaps(depth[:, 0], _SAME_DEPTH)).softmax(1) - (-apart).softmax(1)


def blankness(tokens: Tensor) -> Tensor:
    """[B, 1, 1, 1], from DINOv2's last tokens: 1 for a photo of one even surface, and 0 for one that shows anything."""
    mean = F.normalize(tokens.float(), dim=1).mean((2, 3), keepdim=True)
    return (20 * (mean.square().sum(1, keepdim=True).sqrt() - _BLANK)).clamp(0, 1)


def or_relief(logits: Tensor, fused: Fused, blank: Tensor | float) -> Tensor:
    """Where the photo shows no object and depth clearly does, relief draws the map.

    It is a rule, since a decoder that has learned from photos with objects answers a blank one with a large blot.
    """
    height = F.avg_pool2d(fused.relief.float(), 3, 1, 1)
    height = height - height.mean((2, 3), keepdim=True)
    raised, depth = resized(20 * (height - _RAISED), logits.shape[-2:]), resized(fused.depth, logits.shape[-2:])
    for _ in range(2):  # from cells to the outline in depth
        raised = raised + 3 * local_contrast(depth, raised)
    unseen = ((-logits.amax((2, 3), keepdim=True)).clamp(0, 1) + blank).clamp(max=1)
    share = unseen * (10 * (height.amax((2, 3), keepdim=True) - _DISTINCT)).clamp(0, 1)
    return logits + share * (raised - logits)
