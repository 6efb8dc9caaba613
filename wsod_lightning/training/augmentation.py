"""Augmentation of whole batches, on the training device. All maps of one image move together."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wsod_lightning.caching.image_set import Batch

STATED_SIZE = 352  # the side, in pixels, for which `crop` is given


@dataclass(frozen=True)
class Augmentation:
    """The defaults are BBS-Net's. Depth is also reversed half the time, since no file says which way it runs."""

    flip_chance: float = 0.5
    crop: float = 30  # the most pixels removed from the width, and from the height, around the centre
    rotation_chance: float = 0.2
    rotation_degrees: float = 15
    bad_depth_chance: float = 0.0  # that an image's depth turns flat, or into noise

    def __call__(self, batch: Batch) -> Batch:
        flip, width, height, rotate, angle = torch.rand(5, len(batch.indices)).to(batch.inputs.photo.device)
        if self.flip_chance:
            batch = batch.with_maps(lambda maps: _where(flip < self.flip_chance, maps.flip(3), maps))
        if self.crop or self.rotation_chance:
            angle = (rotate < self.rotation_chance) * (2 * angle - 1) * math.radians(self.rotation_degrees)
            batch = _warped(batch, 1 - width * self.crop / STATED_SIZE, 1 - height * self.crop / STATED_SIZE, angle)
        if (depth := batch.inputs.depth) is not None:
            batch = batch._replace(inputs=batch.inputs._replace(depth=self._varied(depth)))
        return batch

    def _varied(self, depths: Tensor) -> Tensor:
        depths = _where(torch.rand(len(depths)).to(depths.device) < 0.5, 1 - depths, depths)
        for depth, draw in zip(depths, torch.rand(len(depths)).tolist(), strict=True):
            if draw < self.bad_depth_chance / 2:
                depth.fill_(float(torch.rand(())))
            elif draw < self.bad_depth_chance:
                depth.lerp_(torch.rand_like(depth), float(0.5 + torch.rand(()) / 2))
        return depths


@dataclass(frozen=True)
class RandomCrop:
    """cmSalGAN's: a square of `size` pixels from anywhere in each image, flipped half the time."""

    size: int

    def __call__(self, batch: Batch) -> Batch:
        corners = torch.randint(batch.inputs.photo.shape[-1] - self.size + 1, (len(batch.indices), 2)).tolist()

        def crop(image: Tensor, corner: list[int]) -> Tensor:
            return image.narrow(1, corner[0], self.size).narrow(2, corner[1], self.size)

        cropped = batch.with_maps(lambda maps: torch.stack(list(map(crop, maps, corners, strict=True))))
        return Augmentation(crop=0, rotation_chance=0)(cropped)


def _where(chosen: Tensor, these: Tensor, others: Tensor) -> Tensor:
    return torch.where(chosen.view(-1, 1, 1, 1), these, others)


def _warped(batch: Batch, width: Tensor, height: Tensor, angle: Tensor) -> Batch:
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    affine = torch.stack([width * cos, -width * sin, zero, height * sin, height * cos, zero], 1).view(-1, 2, 3)
    return batch.with_maps(
        lambda maps: F.grid_sample(maps, F.affine_grid(affine, list(maps.shape), False), align_corners=False)
    )
