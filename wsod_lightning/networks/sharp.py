"""A light decoder for a ViT's coarse tokens, which takes its edges from the pixels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsod_lightning.networks.devices import laid_out
from wsod_lightning.networks.layers import conv_block, describe, resized
from wsod_lightning.networks.stages import Decoder, Inputs, Spec

_CELLS = 22  # along each side, for local means
_REACH, _COLOUR_SCALE = 2, 0.1  # of the bilateral filter
_CONTRAST, _BIAS = 1.5, 0.3  # take back the haze and the shrinking that come with averaging


def local_contrast(pixels: Tensor, logits: Tensor) -> Tensor:
    """How much nearer each pixel is to the mean of the object around it than to that of the background, in [-1, 1].

    A few channels can learn that an edge is there, but not which side of it this image's object lies on.
    `pixels` are colours or depth.
    """
    saliency = logits.detach().sigmoid()
    distances = []
    for weight in saliency.square(), (1 - saliency).square():
        cells = F.avg_pool2d(
            torch.cat([weight * pixels, weight], 1), max(1, pixels.shape[-1] // _CELLS), ceil_mode=True
        )
        sums = F.avg_pool2d(cells, 3, 1, 1)
        squares = (pixels - resized(sums[:, :-1] / (sums[:, -1:] + 1e-4), pixels.shape[-2:])).square()
        distances.append(squares.sum(1, keepdim=True))
    to_object, to_background = distances
    return (to_background - to_object) / (to_background + to_object + 0.05)


def bilateral_filter(logits: Tensor, colours: Tensor) -> Tensor:
    """Each pixel takes the mean saliency of the like-coloured pixels around it, twice over.

    The IoU loss draws hard outlines. This moves them onto an edge nearby, and leaves them soft where there is none.
    """
    height, width = logits.shape[-2:]

    def shifted(maps: Tensor) -> list[Tensor]:
        padded, offsets = F.pad(maps, [_REACH] * 4, "replicate"), range(2 * _REACH + 1)
        return [padded[..., row : row + height, column : column + width] for row in offsets for column in offsets]

    colours = colours.float().contiguous()
    distances = torch.cat([(other - colours).square().sum(1, keepdim=True) for other in shifted(colours)], 1)
    weights, saliency = (distances / -_COLOUR_SCALE).exp(), logits.float().sigmoid()
    weights = weights / weights.sum(1, keepdim=True)
    for _ in range(2):
        saliency = (weights * torch.cat(shifted(saliency), 1)).sum(1, keepdim=True)
    return _CONTRAST * saliency.logit(1e-3) + _BIAS


class Refinement(nn.Module):
    """One step up in resolution: it corrects the logits, given coarser features and the pixels' own."""

    def __init__(self, inputs: int, widths: Sequence[int], uses_depth: bool) -> None:
        super().__init__()
        sizes = [inputs + 2 + uses_depth, *widths]
        self.blocks = nn.Sequential(*(conv_block(*pair) for pair in zip(sizes, widths, strict=False)))
        self.head = nn.Conv2d(widths[-1], 1, 1)

    def forward(
        self, coarse: Tensor, logits: Tensor, detail: Tensor, guides: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        size = detail.shape[-2:]
        logits = resized(logits, size)
        cues = [*(local_contrast(resized(guide, size), logits) for guide in guides), (logits.detach() / 2).tanh()]
        features = self.blocks(torch.cat([resized(coarse, size), detail, *cues], 1))
        return features, logits + self.head(features)


class SharpDecoder(Decoder):
    """Finds the object among the tokens, then redraws it at a quarter and at half of the input's size."""

    def __init__(
        self, channels: Sequence[int], uses_depth: bool, width: int = 64, dropout: float = 0.15, even_out: bool = True
    ) -> None:
        super().__init__()
        self.channels, self.uses_depth, self.width, self.even_out = list(channels), uses_depth, width, even_out
        self.dropout = nn.Dropout2d(dropout)  # or it learns the labels' mistakes by heart
        self.tokens = conv_block(sum(channels), width, 1)
        self.gaze = nn.Conv2d(width, 1, 1)
        self.scene = nn.Conv2d(width, width, 1)
        self.context = conv_block(width, width)
        self.layout = nn.Sequential(conv_block(width, width, stride=2), *(conv_block(width, width) for _ in range(2)))
        self.head = nn.Conv2d(width, 1, 1)
        self.enlarge = nn.Sequential(nn.Conv2d(width, 4 * 16, 1), nn.PixelShuffle(2))
        self.half_detail = conv_block(3 + uses_depth, 8, kernel=4, stride=2)
        self.quarter_detail = conv_block(8, 16, stride=2)
        self.at_quarter = Refinement(16 + 16, [16, 8], uses_depth)
        self.at_half = Refinement(8 + 8, [8], uses_depth)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.03  # batches are small, so the last few must not set the statistics

    def forward(self, maps: Sequence[Tensor], inputs: Inputs) -> Tensor:
        grid = maps[-1].shape[-2:]
        # The last map is spared the dropout. For DINOv2 it is the attention, which is what finds small objects.
        kept = [self.dropout(resized(stage, grid)) for stage in maps[:-1]]
        tokens = self.tokens(torch.cat([*kept, maps[-1]], 1))
        # Saliency is relative, so each token is set against a summary of what stands out in the whole image.
        gaze = self.gaze(tokens).flatten(2).softmax(2).unflatten(2, grid)
        tokens = tokens + self.context(tokens + self.scene((gaze * tokens).sum((2, 3), keepdim=True)))
        tokens = tokens + resized(self.layout(tokens), grid)

        seen = inputs if self.uses_depth else Inputs(inputs.photo)
        half = self.half_detail(laid_out(seen.channels()))
        guides = [F.avg_pool2d(laid_out(pixels), 2) for pixels in (seen.photo, seen.depth) if pixels is not None]
        decoded, logits = self.at_quarter(self.enlarge(tokens), self.head(tokens), self.quarter_detail(half), guides)
        logits = self.at_half(decoded, logits, half, guides)[1]
        # The filter has no weights, so training is spared its cost.
        return bilateral_filter(logits, guides[0]) if self.even_out and not self.training else logits

    def spec(self) -> Spec:
        return describe(
            self, channels=self.channels, uses_depth=self.uses_depth, width=self.width, even_out=self.even_out
        )
