"""The cross-view discriminator (Table I), used in training only."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from wsod_lightning.networks.layers import resized


class Discriminator(nn.Module):
    """The logit [B, 1] that a map of a photo comes from the RGB stream, and not from the depth stream."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(4, 3, 1), nn.ReLU(inplace=True)),
            *(_pooled(3, 32), _pooled(32, 64, 64), _pooled(64, 64, 64)),
            *(nn.Flatten(), nn.Linear(64 * (size // 8) ** 2, 100), nn.Tanh()),
            *(nn.Linear(100, 2), nn.Tanh(), nn.Linear(2, 1)),
        )

    def forward(self, photos: Tensor, saliency: Tensor) -> Tensor:
        return self.layers(torch.cat([photos, resized(saliency, photos.shape[2:])], 1))


def _pooled(*channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.MaxPool2d(2))
