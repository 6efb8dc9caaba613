"""A model is a row of stages, the same in training, export and prediction:

    inputs -> trunk -> tail -> fusion -> decoder -> refiner
              frozen,  trained depth     coarse     alpha at
              cached                     logits     full size

This module has what passes between them, and what each must do. `Backbone` is the trunk and the tail.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

Spec = dict[str, Any]  # a class under "_target_", and the keyword arguments that rebuild it, as JSON values


class Inputs(NamedTuple):
    photo: Tensor  # [B, 3, H, W], RGB
    depth: Tensor | None = None  # [B, 1, H, W]
    words: Tensor | None = None  # [B]: the number of each image's category

    @classmethod
    def from_channels(cls, image: Tensor) -> Inputs:
        """From the one array that the cache and ONNX hold: RGB, then depth if there is any."""
        return cls(image[:, :3], image[:, 3:] if image.shape[1] > 3 else None)

    def channels(self) -> Tensor:
        return self.photo if self.depth is None else torch.cat([self.photo, self.depth], 1)

    def one_way(self) -> Inputs:
        """The same for depth in [0, 1] and for its negative: the lower middle is made the brighter."""
        if (depth := self.depth) is None:
            return self
        rows, columns = (torch.linspace(-1, 1, side, device=depth.device) for side in depth.shape[-2:])
        nearness = (-3 * ((rows[:, None] - 0.4).square() + (columns - 0.1).square())).exp()  # lopsided, against ties
        lean = ((depth - 0.5) * (nearness - nearness.mean())).mean((2, 3), keepdim=True)
        return self._replace(depth=torch.where(lean < 0, 1 - depth, depth))


class Features(NamedTuple):
    """What a trunk makes of a photo."""

    maps: list[Tensor]  # each [B, C, h, w]
    tokens: Tensor | None = None  # [B, N, C]: those of a transformer that have no place in the image


class Encoding(NamedTuple):
    """What a network makes of a photo, once, for any number of words."""

    logits: Tensor  # [B, 1, h, w]: of the unprompted map
    tokens: Tensor  # [B, C, h', w']: the backbone's deepest features


class CselOutput(NamedTuple):
    class_similarity: Tensor  # csv, Eq. 7: [B, K]
    matching_logits: Tensor  # sm, Eq. 9, before the sigmoid
    category_logits: Tensor  # cm, Eq. 10, before the sigmoid


class Decoder(nn.Module):
    """It is built with the `channels` of the backbone's maps."""

    uses_depth = False

    def forward(self, maps: Sequence[Tensor], inputs: Inputs) -> Tensor:
        """Logits [B, 1, h, w], from maps that are finest first, and from the standardised inputs."""
        raise NotImplementedError

    def spec(self) -> Spec:
        raise NotImplementedError


class SaliencyNetwork(nn.Module):
    """What a model file holds.

    With `either_direction`, it has learned from depth each way round, and turns it one way before it predicts.
    `refiner` is the last stage, an ONNX graph that works at the photo's own size: see `inference.refiner`.
    """

    def __init__(self, size: int, uses_depth: bool, either_direction: bool) -> None:
        super().__init__()
        self.size, self.uses_depth, self.either_direction = size, uses_depth, either_direction
        self.refiner: bytes | None = None
        self.corrections = 0  # how many masks that a person drew or checked it has learned from

    def forward(self, image: Tensor) -> Tensor:
        return self.logits(Inputs.from_channels(image))

    def logits(self, inputs: Inputs, features: Features | None = None) -> Tensor:
        """[B, 1, h, w], from inputs of `size` in [0, 1]. `features` are the trunk's, if they were cached."""
        raise NotImplementedError

    def turned(self, inputs: Inputs) -> Inputs:
        """No file says whether near is bright or dark, so that must not matter."""
        return inputs.one_way() if self.either_direction and not self.training else inputs

    def spec(self) -> Spec:
        raise NotImplementedError
