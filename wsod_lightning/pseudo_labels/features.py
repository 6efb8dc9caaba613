"""A frozen network's maps of a set of images, computed once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wsod_lightning.cache import CachedArrays
from wsod_lightning.data.image_set import ImageSet, fill, pack, unit_range
from wsod_lightning.networks.backbones import Backbone
from wsod_lightning.networks.clip import patch_features
from wsod_lightning.networks.layers import Normalise
from wsod_lightning.networks.precision import autocast, cast_once
from wsod_lightning.networks.weights import weights_digest


def backbone_features(backbone: Backbone, images: ImageSet, device: torch.device) -> CachedArrays:
    normalise = Normalise(backbone.mean, backbone.std).to(device)
    return _cached("features", backbone, backbone.spec(), lambda photos: backbone(normalise(photos)), images, device)


def clip_patches(clip: Any, size: int, images: ImageSet, device: torch.device) -> CachedArrays:
    return _cached("patches", clip.visual, size, lambda photos: [patch_features(clip, photos, size)], images, device)


def _cached(
    kind: str,
    network: nn.Module,
    settings: Any,
    compute: Callable[[Tensor], list[Tensor]],
    images: ImageSet,
    device: torch.device,
) -> CachedArrays:
    """`compute` runs `network` on photos [B, 3, size, size] in [0, 1]. `unpack` opens an entry of the result."""

    def batch(indices: list[int]) -> np.ndarray:
        photos = torch.from_numpy(images.inputs.stack(indices)[:, :3]).to(device)
        with torch.no_grad(), autocast(device):
            return pack(compute(unit_range(photos)))

    settings = [images.size, settings, weights_digest(network)]
    arrays = CachedArrays.under(images.cache_dir, kind, settings, images.photo_keys)
    with cast_once(network.to(device), device):
        fill(arrays, batch, f"Caching {kind}", on_gpu=device.type != "cpu")
    return arrays
