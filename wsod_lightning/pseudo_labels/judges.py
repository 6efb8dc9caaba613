"""Judges score a mask without knowing the true one. Higher is better."""

from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from wsod_lightning.networks.layers import min_max, resized
from wsod_lightning.pseudo_labels.evidence import Evidence

_SIGMA = [5.2, 5.2]


class Judge(Protocol):
    needs_csel: bool

    def __call__(self, evidence: Evidence, mask: Tensor) -> Tensor:
        """Scores [B] of masks [B, 1, size, size]."""


def smooth(mask: Tensor) -> Tensor:
    """Eq. 15's Smooth, from JSM (Ji et al., 2021): a soft halo around the mask, which itself stays whole."""
    blurred = gaussian_blur(gaussian_blur(mask, [31, 1], _SIGMA), [1, 31], _SIGMA)
    return torch.maximum(min_max(blurred.float()), mask)


class MaskedImageJudge:
    """Eq. 15-19: how like its category an image looks to CSEL when only the mask is visible."""

    needs_csel = True

    def __call__(self, evidence: Evidence, mask: Tensor) -> Tensor:
        return evidence.similarity(smooth(mask))


def _centred(maps: Tensor) -> Tensor:
    return (maps - maps.mean((2, 3), keepdim=True)).flatten(1)


class WordMapJudge:
    """The correlation of a mask with the word map, which is high on the named object and low on its rivals.

    A masked image still looks like its category with background left in, or with half the object gone. A correlation
    falls with both, and needs no pass through CLIP for each mask.
    """

    needs_csel = False

    def __call__(self, evidence: Evidence, mask: Tensor) -> Tensor:
        word_map = evidence.word_map
        return F.cosine_similarity(_centred(resized(mask, word_map.shape[-2:], antialias=True)), _centred(word_map))
