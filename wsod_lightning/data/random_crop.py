"""cmSalGAN's augmentation."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from wsod_lightning.data.augmentation import Augmentation

_FLIP = Augmentation(crop=0, rotation_chance=0)


@dataclass(frozen=True)
class RandomCrop:
    """A square of `size` pixels from anywhere in each image, flipped half the time. An image's maps move together."""

    size: int

    def __call__(self, maps: Mapping[str, Tensor]) -> dict[str, Tensor]:
        images, _, side, _ = maps["inputs"].shape
        corners = torch.randint(side - self.size + 1, (images, 2)).tolist()
        return _FLIP({name: torch.stack(list(map(self._crop, batch, corners))) for name, batch in maps.items()})

    def _crop(self, image: Tensor, corner: list[int]) -> Tensor:
        return image.narrow(1, corner[0], self.size).narrow(2, corner[1], self.size)
