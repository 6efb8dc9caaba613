"""One image as a graph of patches, on which a few seeds grow into whole objects."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from wsod_lightning.networks.layers import min_max
from wsod_lightning.networks.relief import relief
from wsod_lightning.networks.stages import Inputs
from wsod_lightning.pseudo_labels.settings import DiscoverySettings


def shares(weights: Tensor) -> Tensor:
    return weights / weights.sum().clamp_min(1e-8)


class PatchGraph:
    """Built from token maps [C, side, side] and the inputs of one image. All else is flat, [side²].

    `gaze` is a rough saliency map, which tells which way depth runs.
    """

    def __init__(self, token_maps: Sequence[Tensor], inputs: Inputs, gaze: Tensor, settings: DiscoverySettings) -> None:
        self.settings = settings
        self.side = side = token_maps[0].shape[-1]
        tokens = F.normalize(torch.cat([F.normalize(maps.flatten(1), dim=0) for maps in token_maps]), dim=0)
        self.likeness = tokens.T @ tokens

        colours = _gaussian_kernel(self.pooled(inputs.photo[0]), settings.colour_scale)
        self.kernel = self.likeness.lerp(colours, settings.colour_share)
        self.relief, self.cut = torch.ones(side**2), settings.cut
        if inputs.depth is not None:
            heights = self.pooled(relief(inputs.depth, gaze.view(1, 1, side, side)).height[0])
            self.relief, self.cut = heights[0], settings.cut + settings.depth_cut
            depths = _gaussian_kernel(self.pooled(inputs.depth[0]), settings.depth_scale)
            self.kernel = self.kernel.lerp(depths, settings.depth_share)
            self.kernel = self.kernel.lerp(_gaussian_kernel(heights, settings.relief_scale), settings.relief_share)
        self.ridge = settings.ridge * side**2
        self.factor = torch.linalg.cholesky(self.kernel + 1 + self.ridge * torch.eye(side**2))
        self.border = 1 - F.pad(torch.ones(side - 2, side - 2), (1, 1, 1, 1)).flatten()
        self.border[1 - side : -1] = settings.bottom_border

    def pooled(self, maps: Tensor) -> Tensor:
        """[C, H, W] to [C, side²]."""
        shrinks = maps.shape[-1] > self.side
        return F.interpolate(maps[None], (self.side, self.side), mode="area" if shrinks else "bilinear")[0].flatten(1)

    def raised(self, values: Tensor, share: float) -> Tensor:
        """`values`, less that `share` of them where depth shows no relief."""
        return values.lerp(values * self.relief, share)

    def averaged(self, values: Tensor) -> Tensor:
        """Each patch's values, [C, side²], become the mean of those of the patches most like it."""
        return values @ (self.likeness / self.settings.word_smoothing).softmax(0)

    def grow(self, seeds: Tensor, background: Tensor | None = None) -> Tensor:
        """Saliency that passes one half at an object's outline.

        Patches more like the seeds than like the background make a first guess. Kernel ridge regression on that guess
        then learns this image's object from all of its patches, which evens out the guess's mistakes.
        """
        affinity = self.kernel @ (shares(seeds) - shares(self.border if background is None else background))
        affinity = self.raised(min_max(affinity[None])[0], self.settings.relief_in_affinity)
        guess = torch.sigmoid(self.settings.steepness * (min_max(affinity[None])[0] - self.cut))
        saliency = guess - self.ridge * torch.cholesky_solve(guess[:, None], self.factor)[:, 0]
        return saliency / (saliency.max() / self.settings.least_peak).clamp(1e-6, 1)

    def widened(self, region: Tensor) -> Tensor:
        return F.max_pool2d(region.float().view(1, self.side, self.side), 3, 1, 1).flatten() > 0

    def objects(self, foreground: Tensor) -> list[Tensor]:
        """The parts of `foreground` that hang together, in the image and in what they show."""
        places = torch.cartesian_prod(torch.arange(self.side), torch.arange(self.side)).float()
        alike_neighbours = (torch.cdist(places, places) < 1.1) & (self.likeness > self.settings.same_object)
        joined = alike_neighbours & foreground & foreground[:, None]
        parts = torch.from_numpy(connected_components(joined.numpy())[1])
        return [parts == part for part in (parts.bincount() >= self.settings.smallest_object).nonzero()]


def _gaussian_kernel(values: Tensor, scale: float) -> Tensor:
    return torch.exp(-torch.cdist(values.T, values.T).square() / scale)
