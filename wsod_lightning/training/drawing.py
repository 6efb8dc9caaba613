"""The drawn parts of collages. Each is [1, channels, size, size], by torch's random numbers alone."""

import string

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def landscape(size: int) -> Tensor:
    """Shaded bands of colour, with wavy borders."""
    height, picture = torch.linspace(0, 1, size)[:, None], torch.zeros(1, 3, size, size)
    for border in [-1, *sorted(uniform(0.25, 0.9) for _ in range(int(uniform(1, 5))))]:
        knots = uniform(0, 0.1) * torch.randn(1, 1, 1, int(uniform(2, 10)))
        wave = F.interpolate(knots, (1, size), mode="bicubic" if uniform(0, 1) < 0.6 else "bilinear")[0, 0]
        colour = torch.rand(3, 1, 1) + uniform(0, 0.3) * torch.randn(3, 1, 1) * (height - 0.5)
        picture = picture.lerp(colour, (size * (height - border - wave)).clamp(0, 1))
    return picture + max(0, uniform(-0.03, 0.04)) * torch.randn(size, size)


def surface(size: int, colour: Tensor, shading: float) -> Tensor:
    """One colour, in most cases with uneven light and with grain."""
    light = F.interpolate(torch.randn(1, 1, int(uniform(2, 8)), int(uniform(2, 8))), (size, size), mode="bicubic")
    grain = max(0, uniform(-0.01, 0.015)) * torch.randn(size, size)
    return colour.view(3, 1, 1) * (1 + shading * max(0, uniform(-0.4, 1)) * light) + grain


def studio(size: int) -> Tensor:
    """White or pale, and now and then any colour."""
    pale = min(1, uniform(0.8, 1.15)) - max(0, uniform(-0.1, 0.1)) * torch.rand(3)
    return surface(size, pale if uniform(0, 1) < 0.8 else torch.rand(3), shading=0.03)


def outline(size: int) -> Tensor:
    """The mask of a made thing: a box with corners from sharp to round, and up to three smaller ones joined to it."""
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, size)] * 2, indexing="ij")
    width, height, tilt = uniform(0.25, 0.8), uniform(0.3, 0.9), uniform(-0.5, 0.5) * (uniform(0, 1) < 0.35)
    x, y = x + tilt * y + uniform(-0.1, 0.1), y - tilt * x + uniform(-0.05, 0.05)

    def box(x: Tensor, y: Tensor, width: float, height: float) -> Tensor:
        radius = uniform(0, 1) ** 2 * min(width, height)
        beyond = torch.hypot((x.abs() - width + radius).relu(), (y.abs() - height + radius).relu())
        return (1 + size / 2 * (radius - beyond)).clamp(0, 1)

    mask = box(x * (1 + uniform(-0.25, 0.25) * y * (uniform(0, 1) < 0.4)), y, width, height)
    for _ in range(max(0, int(uniform(-2, 4)))):
        across = x.abs() if uniform(0, 1) < 0.5 else x  # a pair, such as handles, or a single part
        place = across - width * uniform(0, 1), y - height * uniform(-1, 1)
        mask = torch.maximum(mask, box(*place, uniform(0.08, 0.3), uniform(0.08, 0.3)))
    return mask[None, None]


def lettered(picture: Tensor) -> Tensor:
    """With a few lines of random letters near its middle."""
    size = picture.shape[-1]
    ink = np.zeros((size, size), np.uint8)
    for _ in range(int(uniform(1, 4))):
        letters = "".join(string.ascii_letters[at] for at in torch.randint(52, (int(uniform(3, 9)),)).tolist())
        corner, scale = (int(size * uniform(0.25, 0.4)), int(size * uniform(0.25, 0.8))), size / uniform(250, 700)
        cv2.putText(ink, letters, corner, cv2.FONT_HERSHEY_DUPLEX, scale, 255, int(uniform(1, 3)), cv2.LINE_AA)
    return picture.lerp(torch.rand(3, 1, 1).round(), torch.from_numpy(ink) / 255)


def shadow(mask: Tensor) -> Tensor:
    """How much darker the ground is beside that object."""
    size = mask.shape[-1]
    shift, side = [int(size * uniform(low, 0.04)) for low in (0, -0.04)], 2 * (size // 16) + 1
    return max(0, uniform(-0.3, 0.4)) * gaussian_blur(mask.roll(shift, (2, 3)), [side, side], [side / 5] * 2)
