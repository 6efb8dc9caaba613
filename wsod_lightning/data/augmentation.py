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
    """The defaults are BBS-Net's. All maps of one image move together, whatever their resolution."""

    flip_chance: float = 0.5
    crop: float = 30  # the most pixels removed from the width, and from the height, around the centre
    rotation_chance: float = 0.2
    rotation_degrees: float = 15
    bad_depth_chance: float = 0.0  # that an image's depth turns flat, into noise, or near-dark

    def __call__(self, maps: Mapping[str, Tensor]) -> dict[str, Tensor]:
        first = next(iter(maps.values()))
        flip, width, height, rotate, angle = torch.rand(5, len(first)).to(first.device)
        moved = dict(maps)
        if self.flip_chance:
            flipped = (flip < self.flip_chance).view(-1, 1, 1, 1)
            moved = {name: torch.where(flipped, batch.flip(3), batch) for name, batch in maps.items()}
        if self.crop or self.rotation_chance:
            angle = (rotate < self.rotation_chance) * (2 * angle - 1) * math.radians(self.rotation_degrees)
            moved = _warp(moved, 1 - width * self.crop / STATED_SIZE, 1 - height * self.crop / STATED_SIZE, angle)
        if self.bad_depth_chance and moved["inputs"].shape[1] == 4:
            moved["inputs"] = moved["inputs"].clone()
            _spoil(moved["inputs"][:, 3], self.bad_depth_chance)
        return moved


def _warp(maps: Mapping[str, Tensor], width: Tensor, height: Tensor, angle: Tensor) -> dict[str, Tensor]:
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    affine = torch.stack([width * cos, -width * sin, zero, height * sin, height * cos, zero], 1).view(-1, 2, 3)
    return {
        name: F.grid_sample(batch, F.affine_grid(affine, list(batch.shape), False), align_corners=False)
        for name, batch in maps.items()
    }


def _spoil(depths: Tensor, chance: float) -> None:
    for depth, draw in zip(depths, torch.rand(len(depths)).tolist(), strict=True):
        if draw < chance / 3:
            depth.fill_(float(torch.rand(())))
        elif draw < chance * 2 / 3:
            depth.lerp_(torch.rand_like(depth), float(0.5 + torch.rand(()) / 2))
        elif draw < chance:
            depth.neg_().add_(1)
