"""Judges score a mask without knowing the true one. Higher is better."""

from typing import Protocol

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from wsod_lightning.networks.layers import min_max
from wsod_lightning.pseudo_labels.evidence import Evidence


class Judge(Protocol):
    needs_csel: bool

    def __call__(self, evidence: Evidence, mask: Tensor) -> Tensor:
        """Scores [B] of masks [B, 1, size, size]."""


def smooth(mask: Tensor, sigma: float = 5.2) -> Tensor:
    """Eq. 15's Smooth, from JSM (Ji et al., 2021): a soft halo around the mask, which itself stays whole."""
    blurred = gaussian_blur(gaussian_blur(mask, [31, 1], [sigma, sigma]), [1, 31], [sigma, sigma])
    return torch.maximum(min_max(blurred), mask)


class MaskedImageJudge:
    """Eq. 15-19: how like its category an image looks to CSEL when only the mask is visible."""

    needs_csel = True

    def __call__(self, evidence: Evidence, mask: Tensor) -> Tensor:
        witnesses = evidence.witnesses
        cosines = witnesses.csel.classify_masked(evidence.inputs, smooth(mask), witnesses.text)
        return cosines.gather(1, evidence.category[:, None])[:, 0]
