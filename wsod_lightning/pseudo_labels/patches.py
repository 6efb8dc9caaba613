"""One image as a graph of patches, on which a few seeds grow into whole objects."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from wsod_lightning.networks.layers import min_max

COLOUR_SHARE, COLOUR_SCALE = 0.1, 0.03  # features bleed into an object's surroundings, and colour does not
DEPTH_SHARE, DEPTH_SCALE = 0.1, 0.02
CUT = 0.62  # of the range of affinities. Above one half, since seeds spread too far rather than too little
RIDGE = 15 / 484  # for each patch
PEAK = 0.75  # the least. The ridge lowers a small object, which tightens its outline but must not erase it
BOTTOM_BORDER = 0.5  # its weight as background. The frame cuts more objects there than on the other sides
SAME_OBJECT = 0.5  # the likeness that joins two neighbours
SMALLEST_OBJECT = 3  # patches


def shares(weights: Tensor) -> Tensor:
    return weights / weights.sum().clamp_min(1e-8)


class PatchGraph:
    """Built from token maps [C, side, side] and inputs [3 or 4, H, W]. All else is flat, [side²]."""

    def __init__(self, token_maps: Sequence[Tensor], inputs: Tensor) -> None:
        self.side = side = token_maps[0].shape[-1]
        tokens = F.normalize(torch.cat([F.normalize(maps.flatten(1), dim=0) for maps in token_maps]), dim=0)
        self.likeness = tokens.T @ tokens

        pixels = self.pooled(inputs)
        self.kernel = self.likeness.lerp(_gaussian_kernel(pixels[:3], COLOUR_SCALE), COLOUR_SHARE)
        if len(pixels) == 4:
            self.kernel = self.kernel.lerp(_gaussian_kernel(pixels[3:], DEPTH_SCALE), DEPTH_SHARE)
        self.ridge = RIDGE * side**2
        self.factor = torch.linalg.cholesky(self.kernel + 1 + self.ridge * torch.eye(side**2))
        self.border = 1 - F.pad(torch.ones(side - 2, side - 2), (1, 1, 1, 1)).flatten()
        self.border[1 - side : -1] = BOTTOM_BORDER

    def pooled(self, maps: Tensor) -> Tensor:
        """[C, H, W] to [C, side²]."""
        shrinks = maps.shape[-1] > self.side
        return F.interpolate(maps[None], (self.side, self.side), mode="area" if shrinks else "bilinear")[0].flatten(1)

    def averaged(self, values: Tensor) -> Tensor:
        """Each patch's values, [C, side²], become the mean of those of the patches most like it."""
        return values @ (self.likeness / 0.1).softmax(0)

    def grow(self, seeds: Tensor, background: Tensor | None = None) -> Tensor:
        """Saliency that passes one half at an object's outline.

        Patches more like the seeds than like the background make a first guess. Kernel ridge regression on that guess
        then learns this image's object from all of its patches, which evens out the guess's mistakes.
        """
        affinity = self.kernel @ (shares(seeds) - shares(self.border if background is None else background))
        guess = torch.sigmoid(15 * (min_max(affinity[None])[0] - CUT))
        saliency = guess - self.ridge * torch.cholesky_solve(guess[:, None], self.factor)[:, 0]
        return saliency / (saliency.max() / PEAK).clamp(1e-6, 1)

    def widened(self, region: Tensor) -> Tensor:
        return F.max_pool2d(region.float().view(1, self.side, self.side), 3, 1, 1).flatten() > 0

    def objects(self, foreground: Tensor) -> list[Tensor]:
        """The parts of `foreground` that hang together, in the image and in what they show."""
        places = torch.cartesian_prod(torch.arange(self.side), torch.arange(self.side)).float()
        joined = (torch.cdist(places, places) < 1.1) & (self.likeness > SAME_OBJECT) & foreground & foreground[:, None]
        parts = torch.from_numpy(connected_components(joined.numpy())[1])
        return [parts == part for part in (parts.bincount() >= SMALLEST_OBJECT).nonzero()]


def _gaussian_kernel(values: Tensor, scale: float) -> Tensor:
    return torch.exp(-torch.cdist(values.T, values.T).square() / scale)
