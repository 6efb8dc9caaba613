"""Augmentation of whole batches, on the training device."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

STATED_SIZE = 352  # the side, in pixels, for which `crop` is given


@dataclass(frozen=True)
class Augmentation:
    """BBS-Net's flip, centred crop and rotation. All maps of one image move together, whatever their resolution."""

    flip_chance: float = 0.5
    crop: float = 30  # the most pixels removed from the width, and from the height
    rotation_chance: float = 0.2
    rotation_degrees: float = 15

    def __call__(self, maps: Mapping[str, Tensor]) -> dict[str, Tensor]:
        first = next(iter(maps.values()))
        flip, width, height, rotate, angle = torch.rand(5, len(first)).to(first.device)
        flipped = (flip < self.flip_chance).view(-1, 1, 1, 1)
        moved = {name: torch.where(flipped, batch.flip(3), batch) for name, batch in maps.items()}
        if not self.crop and not self.rotation_chance:
            return moved

        width, height = 1 - width * self.crop / STATED_SIZE, 1 - height * self.crop / STATED_SIZE
        angle = (rotate < self.rotation_chance) * (2 * angle - 1) * math.radians(self.rotation_degrees)
        cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
        affine = torch.stack([width * cos, -width * sin, zero, height * sin, height * cos, zero], 1).view(-1, 2, 3)
        return {
            name: F.grid_sample(batch, F.affine_grid(affine, list(batch.shape), False), align_corners=False)
            for name, batch in moved.items()
        }
