"""One view's half of the generator: a dilated encoder, and a U-Net decoder with attention."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.backbones import TimmBackbone
from wsod_lightning.networks.cmsalgan.attention import GlobalAttention, LocalAttention
from wsod_lightning.networks.layers import Normalise, conv_block, describe, resized
from wsod_lightning.networks.stages import Spec

STRIDES = [2, 4, 8, 8, 8]


class DilatedEncoder(TimmBackbone):
    """All five stages of a timm model, of which the last two dilate and do not stride."""

    def __init__(self, name: str, pretrained: bool = True) -> None:
        super().__init__(name, pretrained, {"output_stride": STRIDES[-1]})
        stages: Any = self.model.feature_info
        self.channels, self.strides = stages.channels(), stages.reduction()
        if len(self.strides) != len(STRIDES) or self.strides[:3] != STRIDES[:3]:
            raise WsodError(f"cmSalGAN needs five stages, from stride 2, and {name} lacks them. Choose a ResNet.")
        self.normalise = Normalise(self.mean, self.std)

    def forward(self, images: Tensor) -> list[Tensor]:
        """It takes images in [0, 1]."""
        return self.model(self.normalise(images))

    def spec(self) -> Spec:
        return describe(self, name=self.architecture, pretrained=False)


def doubling(channels: int) -> nn.ConvTranspose2d:
    """A depthwise deconvolution, which starts as bilinear interpolation."""
    layer = nn.ConvTranspose2d(channels, channels, 4, 2, 1, groups=channels, bias=False)
    taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
    with torch.no_grad():
        layer.weight.copy_(taps.outer(taps))
    return layer


def logit_layer(channels: int) -> nn.Conv2d:
    """Features to saliency logits. It starts near the share of a photo that is salient."""
    layer = nn.Conv2d(channels, 1, 1)
    nn.init.constant_(layer.get_parameter("bias"), -1.5)
    return layer


class Cell(nn.Module):
    """Join the skip, attend, and join what was attended. `side` makes the map for deep supervision."""

    def __init__(self, joined: int, inner: int, outputs: int, attention: nn.Module | None) -> None:
        super().__init__()
        self.join = nn.Conv2d(joined, inner, 1)
        self.attention = attention
        self.mix = conv_block(inner if attention is None else 2 * inner, outputs, 1)
        self.side = logit_layer(outputs)

    def forward(self, joined: Tensor, edges: Tensor | None = None) -> Tensor:
        features = self.join(joined)
        features = (features if edges is None else features + edges).relu()
        if self.attention is not None:
            features = torch.cat([features, self.attention(features)], 1)
        return self.mix(features)


class Decoder(nn.Module):
    """Five cells from coarse to fine: two with global attention, then three with local."""

    def __init__(
        self,
        channels: Sequence[int],
        size: int,
        widths: Sequence[int],
        attention: bool,
        global_width: int,
        local_width: int,
    ) -> None:
        super().__init__()
        side = math.ceil(size / STRIDES[-1])
        cells = []
        for level, (skip, before, width) in enumerate(zip(channels[::-1], [0, *widths[:-1]], widths, strict=True)):
            inner = before or 2 * width
            layer: nn.Module | None = None
            if attention:
                layer = GlobalAttention(inner, side, global_width) if level < 2 else LocalAttention(inner, local_width)
            cells.append(Cell(skip + before, inner, width, layer))
        self.cells = nn.ModuleList(cells)
        self.upsampling = nn.ModuleList([nn.Identity(), nn.Identity(), doubling(widths[2]), doubling(widths[3])])

    def forward(self, stages: Sequence[Tensor], edges: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
        """The last cell's features, at half the input's size, and every cell's logits. `edges` enter the last cell."""
        decoded = [self.cells[0](stages[-1])]
        for cell, upsample, skip in zip(self.cells[1:], self.upsampling, stages[-2::-1], strict=True):
            joined = torch.cat([skip, resized(upsample(decoded[-1]), skip.shape[2:])], 1)
            decoded.append(cell(joined, edges if skip is stages[0] else None))
        cells: Any = self.cells
        return decoded[-1], [cell.side(features) for cell, features in zip(cells, decoded, strict=True)]
