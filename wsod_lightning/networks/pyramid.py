"""The paper's decoder, Eq. 23-26."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wsod_lightning.networks.layers import conv_block, describe, resized
from wsod_lightning.networks.stages import Decoder, Inputs, Spec


def _conv_norm(inputs: int, outputs: int, kernel: int | tuple[int, int], dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding="same", dilation=dilation, bias=False), nn.BatchNorm2d(outputs)
    )


class GlobalContextModule(nn.Module):
    """Eq. 23's GCM, from BBS-Net (Fan et al., 2020): four branches of growing receptive field."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([_conv_norm(inputs, width, 1)])
        for reach in (3, 5, 7):
            self.branches.append(
                nn.Sequential(
                    _conv_norm(inputs, width, 1),
                    _conv_norm(width, width, (1, reach)),
                    _conv_norm(width, width, (reach, 1)),
                    _conv_norm(width, width, 3, dilation=reach),
                )
            )
        self.merge = _conv_norm(4 * width, width, 3)
        self.shortcut = _conv_norm(inputs, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        context = torch.cat([branch(features) for branch in self.branches], 1)
        return torch.relu(self.merge(context) + self.shortcut(features))


def pyramid_multiply(stages: Sequence[Tensor]) -> list[Tensor]:
    """Eq. 24: each stage times all the coarser ones."""
    products = []
    for level, product in enumerate(stages):
        for coarser in stages[level + 1 :]:
            product = product * resized(coarser, product.shape[-2:])
        products.append(product)
    return products


class PyramidDecoder(Decoder):
    def __init__(self, channels: Sequence[int], width: int = 32, dropout: float = 0) -> None:
        super().__init__()
        self.channels, self.width = list(channels), width
        self.dropout = nn.Dropout2d(dropout)  # the paper has none
        # The first stage skips the GCM, but Eq. 24 needs it at the same width as the others.
        self.contexts = nn.ModuleList(
            [conv_block(channels[0], width, 1), *(GlobalContextModule(count, width) for count in channels[1:])]
        )
        self.merges = nn.ModuleList(conv_block(2 * width, width) for _ in channels[1:])
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, maps: Sequence[Tensor], inputs: Inputs) -> Tensor:
        stages = [context(self.dropout(stage)) for context, stage in zip(self.contexts, maps, strict=True)]  # Eq. 23
        *finer, decoded = pyramid_multiply(stages)
        for merge, stage in zip(self.merges, reversed(finer), strict=True):  # Eq. 25
            decoded = merge(torch.cat([resized(decoded, stage.shape[-2:]), stage], 1))
        return self.head(decoded)  # Eq. 26, before the sigmoid

    def spec(self) -> Spec:
        return describe(self, channels=self.channels, width=self.width)
