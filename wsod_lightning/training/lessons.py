"""Scenes for CSEL, pasted together from cached features. One photo with one word never shows that a word chooses."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from wsod_lightning.caching.image_set import Batch
from wsod_lightning.networks.layers import resized

_LAYERS = 5  # photos in a scene. One more gives only its word, which is then absent
_SHOWN = 1.0, 0.9, 0.9, 0.8, 0.8  # the chance of each
_CUT_OUT = 0.4  # the chance that only a photo's object is pasted
_HALO = 1  # half patches around a cut-out object that come with it, since their features still show it
_CLIP_BLEED, _TOKEN_BLEED = 0.3, 0.6  # the most that a pasted patch takes from the scene under it, as in a real one
_CONFUSION = 0.45  # the most that a word takes from another in the scene. Real neighbours are related: a cup, a bowl


class Lessons(NamedTuple):
    patches: Tensor  # CLIP's, [S, D, g, g]
    tokens: Tensor  # the backbone's, [S, C, h, w]
    rows: Tensor  # [S, K]: the rows of the batch whose words are asked for
    mixtures: Tensor  # [S, K, B]: the share of each row's word in the word as it is asked
    targets: Tensor  # [S, K, 2h, 2w]
    known: Tensor  # bool [S, K]: false for a word that some photo shows, whose label for it is in another row


def paste(batch: Batch, tokens: Tensor, grid: int) -> Lessons:
    """`tokens` are the batch's, and `grid` is the side of CLIP's patches at prediction."""
    assert batch.word_target is not None and batch.patches is not None
    assert batch.inputs.words is not None and batch.present is not None
    scenes = -(-len(tokens) // 2)
    side, device = 2 * tokens.shape[-1], tokens.device
    labels = resized(batch.word_target, (side, side), antialias=True)
    rows = torch.stack([torch.randperm(len(tokens)).repeat(_LAYERS + 1)[: _LAYERS + 1] for _ in range(scenes)]).to(
        device
    )

    def chance(*shape: int) -> Tensor:
        return torch.rand(shape).to(device)

    places = _placements(scenes, side).to(device)  # [S, layers, side, side, 2]
    shown = chance(scenes, _LAYERS) < torch.tensor(_SHOWN).to(device)
    cut_out = (chance(scenes, _LAYERS) < _CUT_OUT) & (torch.arange(_LAYERS, device=device) > 0)
    objects = F.grid_sample(
        labels[rows[:, :_LAYERS].flatten()], places.flatten(0, 1), "nearest", "border", align_corners=False
    )
    objects = objects.view(scenes, _LAYERS, side, side)
    covers = (
        (places.abs().amax(-1) <= 1)
        & shown[..., None, None]
        & (~cut_out[..., None, None] | (F.max_pool2d(objects, 2 * _HALO + 1, 1, _HALO) > 0.5))
    )
    top = (covers * torch.arange(_LAYERS, device=device).view(-1, 1, 1)).amax(1, keepdim=True)  # [S, 1, side, side]

    def gather(maps: Tensor, layer: Tensor, size: int) -> Tensor:
        """For each place, the nearest feature of the photo in that `layer`."""
        at = ((torch.arange(size, device=device) + 0.5) * side / size).long()
        spot = places.gather(1, layer[..., None].expand(-1, -1, -1, -1, 2))[:, 0, at[:, None], at]
        column, row = ((spot + 1) / 2 * maps.shape[-1]).long().clamp(0, maps.shape[-1] - 1).unbind(-1)
        photo = rows.gather(1, layer[:, 0, at[:, None], at].flatten(1)).view(row.shape)
        return maps.permute(0, 2, 3, 1)[photo, row, column].permute(0, 3, 1, 2)

    patches = F.normalize(batch.patches, dim=1)
    patches = gather(patches, top, grid).lerp(gather(patches, 0 * top, grid), _CLIP_BLEED * chance(scenes, 1, 1, 1))

    patches = patches.lerp(F.avg_pool2d(patches, 3, 1, 1, count_include_pad=False), chance(scenes, 1, 1, 1))
    pasted = gather(tokens, top, tokens.shape[-1])
    pasted = pasted.lerp(gather(tokens, 0 * top, tokens.shape[-1]), _TOKEN_BLEED * chance(scenes, 1, 1, 1))
    pasted = pasted + 2 * chance(scenes, 1, 1, 1) * pasted.mean((2, 3), keepdim=True)  # a real scene's tokens are akin

    own = F.one_hot(rows, len(tokens)).float()
    mixtures = own.lerp(own[:, torch.randperm(_LAYERS + 1)], _CONFUSION * chance(scenes, _LAYERS + 1, 1))
    words = batch.inputs.words[rows]
    same = words[:, :, None] == words[:, None, :_LAYERS]  # [S, K, layers]
    visible = objects * (top == torch.arange(_LAYERS, device=device).view(-1, 1, 1))
    targets = (same[..., None, None] * visible[:, None]).sum(2)
    in_photo = batch.present[rows[:, None, :_LAYERS], words[:, :, None]]
    known = ~(in_photo & ~same & shown[:, None]).any(2)
    return Lessons(patches, pasted, rows, mixtures, targets, known)


def _placements(scenes: int, side: int) -> Tensor:
    """Where each place of a scene lies in each layer's photo. The lowest fills the scene; the others are smaller."""
    size = 0.2 + 0.4 * torch.rand(scenes, _LAYERS, 1)
    size[:, 0] = 1 + 0.3 * torch.rand(scenes, 1)
    centre = (2 * torch.rand(scenes, _LAYERS, 2) - 1) * (1 - 0.6 * size)
    centre[:, 0] = (2 * torch.rand(scenes, 2) - 1) * (size[:, 0] - 1)
    scale = torch.stack([2 * torch.randint(2, (scenes, _LAYERS)) - 1, torch.ones(scenes, _LAYERS)], 2) / size
    affine = torch.cat([scale.diag_embed(), (-scale * centre)[..., None]], 3)
    return F.affine_grid(affine.flatten(0, 1), [scenes * _LAYERS, 1, side, side], False).unflatten(0, (scenes, _LAYERS))
