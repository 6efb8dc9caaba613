"""The networks that move a rough map's outline onto the photo's edges. `inference.refiner_graph` chains them."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CELL = 8  # pixels; colour statistics are gathered on a grid of such cells
_SUREST = 0.02  # the rough map counts as no surer than this, so that the photo can overrule it
_COLOUR_NOISE = 1e-3  # a variance; colours that differ by less tell nothing


class EdgeNetwork(nn.Module):
    """A U-Net from half the resolution down, which corrects a rough map's logits.

    `widths` are its channels at strides 2, 4, 8 and on: ONNX Runtime is fastest on multiples of 16. `windows` are the
    sides, in cells, within which it is also told what colour alone says. Sides must be multiples of the last stride.
    """

    def __init__(self, widths: Sequence[int], windows: Sequence[int]) -> None:
        super().__init__()
        self.windows = windows
        self.stem = nn.Conv2d(7 + len(windows), widths[0], 4, stride=2, padding=1)
        self.downs = nn.ModuleList(nn.Conv2d(a, b, 3, stride=2, padding=1) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.encoders = nn.ModuleList(_Residual(width) for width in widths)
        self.decoders = nn.ModuleList(_Residual(width) for width in widths)
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    def forward(self, photo: Tensor, rough: Tensor) -> Tensor:
        """[B, 3, H, W] and [B, 1, H, W], both in [0, 1], to logits [B, 1, H, W]."""
        with torch.autocast(photo.device.type, enabled=False):  # variances are small differences of large numbers
            hints = [4 * (fit - rough) for fit in colour_fits(photo, rough, self.windows)] if self.windows else []
            inputs = torch.cat([4 * photo - 2, _fine_contrast(photo), 2 * rough - 1, *hints], dim=1)
        features = [self.encoders[0](F.relu(self.stem(inputs)))]
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            features.append(encoder(F.relu(down(features[-1]))))
        joined = self.decoders[-1](features.pop())
        for up, decoder in zip(self.ups[::-1], self.decoders[-2::-1], strict=True):
            joined = decoder(features.pop() + F.interpolate(up(joined), scale_factor=2.0))
        softened = _SUREST + (1 - 2 * _SUREST) * rough
        return torch.log(softened / (1 - softened)) + 4 * F.pixel_shuffle(self.head(joined), 2)


class _Residual(nn.Conv2d):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(super().forward(features) + features)


def _fine_contrast(photo: Tensor) -> Tensor:
    """What halving the photo would lose, compressed so that a faint edge counts almost as much as a strong one."""
    half = F.interpolate(photo, scale_factor=0.5, mode="bilinear")
    return 2 * torch.tanh(25 * (photo - F.interpolate(half, scale_factor=2.0, mode="bilinear")))


def colour_fits(photo: Tensor, rough: Tensor, windows: Sequence[int]) -> list[Tensor]:
    """The map as the best linear function of colour within each window: guided filters (He et al., ECCV 2010)."""
    values = F.interpolate(torch.cat([photo, rough], dim=1), scale_factor=0.5, mode="bilinear").contiguous()
    products = (values[:, :3, None] * values[:, None]).flatten(1, 2)
    cells = _box_mean(torch.cat([values, products], dim=1), CELL // 2, stride=CELL // 2)
    fits = []
    for window in windows:
        moments = _box_mean(F.pad(cells, [window // 2] * 4, mode="replicate"), window)
        mean = moments[:, :4]
        covariance = moments[:, 4:].unflatten(1, (3, 4)) - mean[:, :3, None] * mean[:, None]  # [B, 3, 4, h, w]
        noise = _COLOUR_NOISE * torch.eye(3, device=photo.device)[:, :, None, None]
        slope = _solve(covariance[:, :, :3] + noise, covariance[:, :, 3])
        offset = mean[:, 3:] - (slope * mean[:, :3]).sum(1, keepdim=True)
        line = F.interpolate(torch.cat([slope, offset], dim=1), scale_factor=float(CELL), mode="bilinear")
        fits.append((line[:, :3] * photo).sum(1, keepdim=True) + line[:, 3:])
    return fits


def _box_mean(values: Tensor, side: int, stride: int = 1) -> Tensor:
    """As a convolution, which ONNX Runtime does twenty times as fast as pooling."""
    channels = values.shape[1]
    return F.conv2d(values, values.new_full((channels, 1, side, side), side**-2), stride=stride, groups=channels)


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """Symmetric [B, 3, 3, h, w] and [B, 3, h, w], by cofactors: ONNX has no solver."""
    after, before = matrix.roll(-1, 1), matrix.roll(1, 1)
    cofactors = after.roll(-1, 2) * before.roll(1, 2) - after.roll(1, 2) * before.roll(-1, 2)
    return (cofactors * vector[:, None]).sum(2) / (cofactors[:, 0] * matrix[:, 0]).sum(1, keepdim=True)


class Matte(nn.Module):
    """A network's logits as alpha, which is exactly 0 or 1 where the rough map is so for `reach` pixels around."""

    def __init__(self, network: EdgeNetwork, reach: int) -> None:
        super().__init__()
        self.network, self.reach = network, reach

    def forward(self, photo: Tensor, rough: Tensor) -> Tensor:
        alpha = _saturate(torch.sigmoid(self.network(photo, rough)))
        cell = self.reach // 2
        nearby = F.max_pool2d(F.max_pool2d(torch.cat([rough, 1 - rough], dim=1), cell), 3, stride=1, padding=1)
        allowed = F.interpolate((8 * _saturate(nearby)).clamp(max=1), scale_factor=float(cell), mode="bilinear")
        return alpha.minimum(allowed[:, :1]).maximum(1 - allowed[:, 1:])


def _saturate(alpha: Tensor) -> Tensor:
    return ((alpha - _SUREST) / (1 - 2 * _SUREST)).clamp(0, 1)


class RefinerNetworks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.outline = EdgeNetwork((32, 48, 64, 64), windows=(3, 9))  # looks far, on a small copy of the whole photo
        self.detail = EdgeNetwork((16, 32), windows=())  # looks near, on tiles of each larger copy
