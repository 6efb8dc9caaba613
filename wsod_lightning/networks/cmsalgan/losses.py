"""cmSalGAN's losses. All take logits, and masks [B, 1, H, W] in [0, 1]."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from wsod_lightning.networks.layers import resized

SIDE_WEIGHTS = (0.5, 0.5, 0.5, 0.8, 0.8)


def saliency_loss(logits: Tensor, mask: Tensor) -> Tensor:
    """Eq. 4."""
    return F.binary_cross_entropy_with_logits(resized(logits.float(), mask.shape[2:]), mask)


def deep_supervision_loss(streams: Iterable[Sequence[Tensor]], mask: Tensor) -> Tensor:
    """Eq. 4 on each side map of each stream, against the mask shrunk to that map's size."""
    terms = [
        weight * saliency_loss(logits, resized(mask, logits.shape[2:], antialias=True))
        for sides in streams
        for weight, logits in zip(SIDE_WEIGHTS, sides, strict=True)
    ]
    return torch.stack(terms).sum()


def view_loss(as_rgb: Tensor, as_depth: Tensor) -> Tensor:
    """Eq. 2, of the discriminator's verdicts on two maps. With the two swapped, it is the generator's term in Eq. 3."""
    return F.softplus(-as_rgb.float()).mean() + F.softplus(as_depth.float()).mean()


def edge_loss(maps: Iterable[Tensor], edges: Tensor) -> Tensor:
    """Class-balanced BCE (HED; Xie and Tu, 2015), summed over the maps. A class weighs the other one's share."""
    share = edges.mean((2, 3), keepdim=True)
    weight = edges * (1 - share) + (1 - edges) * share
    terms = [F.binary_cross_entropy_with_logits(resized(part.float(), edges.shape[2:]), edges, weight) for part in maps]
    return torch.stack(terms).sum()


def boundaries(mask: Tensor) -> Tensor:
    """One where a pixel has both object and background within its 3x3 neighbourhood. The picture's frame is no edge."""
    inside = (mask > 0.5).float()
    return F.max_pool2d(inside, 3, 1, 1) * F.max_pool2d(1 - inside, 3, 1, 1)
