"""Relief: what stands before its surroundings. It comes from depth alone, with no weights."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from wsod_lightning.networks.layers import resized

SIDE = 44  # cells
_REACHES = range(2, 13, 2)  # in cells
_WAYS = (0, 1), (1, 1), (1, 0), (1, -1)  # each is looked along in both senses
_STEP = 0.05  # of the depth's range: a deeper drop counts no more
_BY_GAZE, _BY_AMOUNT = 15, 5  # weights in the choice between the two directions of depth


class Relief(NamedTuple):
    height: Tensor  # [B, 1, SIDE, SIDE] in [0, 1]
    direction: Tensor  # [B, 1, 1, 1]: 1 if near is bright, -1 if it is dark, and between them if that is unclear


def relief(depth: Tensor, gaze: Tensor) -> Relief:
    """The share of lines through a place along which the scene falls away on both sides.

    That holds for an object, and for no wall or floor, however it slants. Depth in [0, 1] may run either way: near is
    the way that raises what `gaze`, a rough map of any size, is high on.
    """
    depth = to_cells(depth)
    around = depth.flatten(1).index_select(1, _SIGHTS.to(depth.device)).view(-1, 2, len(_WAYS), len(_REACHES), SIDE**2)
    here = depth.flatten(2)
    drops = torch.stack([here - around.amin(3).amax(1), around.amax(3).amin(1) - here], 1)
    heights = (drops / _STEP).clamp(0, 1).mean(2).unflatten(2, (SIDE, SIDE))  # if near is bright, and if dark
    agreement = F.cosine_similarity(_centred(resized(heights, gaze.shape[-2:])), _centred(gaze), dim=2, eps=1e-4)
    # The amount decides where the gaze misleads: turned the wrong way, a box before a wall has no relief at all.
    scores = _BY_GAZE * agreement + _BY_AMOUNT * (heights.square().mean((2, 3)).sqrt() + 0.01).log()
    bright = scores.softmax(1)[:, :1, None, None]
    return Relief(bright * heights[:, :1] + (1 - bright) * heights[:, 1:], 2 * bright - 1)


def to_cells(depth: Tensor) -> Tensor:
    return resized(F.avg_pool2d(depth, max(1, depth.shape[-1] // SIDE)), (SIDE, SIDE))


def _centred(maps: Tensor) -> Tensor:
    return (maps - maps.mean((2, 3), keepdim=True)).flatten(2)


def _sights() -> Tensor:
    """The numbers of the cells that each cell looks at: [senses, ways, reaches, cells], flat."""
    steps = torch.tensor(_WAYS)[:, None] * torch.tensor(_REACHES)[:, None]
    places = torch.cartesian_prod(torch.arange(SIDE), torch.arange(SIDE))
    rows, columns = (places + torch.stack([steps, -steps])[..., None, :]).clamp(0, SIDE - 1).unbind(-1)
    return (rows * SIDE + columns).flatten().int()


_SIGHTS = _sights()
