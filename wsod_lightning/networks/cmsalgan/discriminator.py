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
            *(nn.Flatten(), nn.Linear(64 * (size // 8) ** 2, 100)),
            # So many inputs let a few steps of Adam drive a tanh to its limits, from where no gradient returns.
            *(nn.LayerNorm(100, elementwise_affine=False), nn.Tanh()),
            *(nn.Linear(100, 2), nn.Tanh(), nn.Linear(2, 1)),
        )
        self._initialise()

    def forward(self, photos: Tensor, saliency: Tensor) -> Tensor:
        joined = torch.cat([photos, resized(saliency, photos.shape[2:])], 1)
        return self.layers(joined - 0.5)

    @torch.no_grad()
    def _initialise(self) -> None:
        """From PyTorch's default start so little of the map reaches the verdict that it stays constant."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            elif isinstance(layer, nn.Linear):
                nn.init.orthogonal_(layer.weight)
            else:
                continue
            layer.get_parameter("bias").zero_()
        # Three channels are too few to leave to chance: object and background must each get through a ReLU.
        self.get_parameter("layers.0.weight")[:, 3, 0, 0] = torch.tensor([2.0, -2.0, 1.0])


def _pooled(*channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.MaxPool2d(2))
