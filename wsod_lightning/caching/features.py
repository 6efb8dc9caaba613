"""A frozen network's features of a set of images, computed once."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from open_clip import CLIP, get_model_preprocess_cfg
from torch import Tensor, nn

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.image_set import ImageSet, unit_range
from wsod_lightning.caching.packing import pack
from wsod_lightning.caching.quantised import Quantised
from wsod_lightning.digests import code_digest
from wsod_lightning.networks.backbones import Backbone
from wsod_lightning.networks.clip import patch_features
from wsod_lightning.networks.devices import autocast, cast_once
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.layers import Normalise
from wsod_lightning.networks.stages import Features
from wsod_lightning.networks.weights import weights_digest


def trunk_features(backbone: Backbone, images: ImageSet, device: torch.device) -> CachedArrays:
    normalise = Normalise(backbone.mean, backbone.std).to(device)
    settings = [backbone.spec(), backbone.mean, backbone.std, code_digest(type(backbone).__module__)]
    return cached_features(
        "features", backbone, settings, lambda photo: backbone.trunk(normalise(photo)), images, device
    )


def clip_patches(clip: CLIP, size: int, images: ImageSet, device: torch.device) -> CachedArrays:
    settings = [size, get_model_preprocess_cfg(clip), code_digest(patch_features.__module__)]
    return cached_features(
        "patches", clip, settings, lambda photo: Features([patch_features(clip, photo, size)]), images, device
    )


def cached_features(
    kind: str,
    network: nn.Module,
    settings: object,
    compute: Callable[[Tensor], Features],
    images: ImageSet,
    device: torch.device,
) -> CachedArrays:
    """`compute` runs the frozen part of `network` on photos in [0, 1]. `unpack` opens a stack of the entries."""
    if int8 := images.int8_features and device.type == "cpu" and isinstance(network, CLIP | DinoBackbone):
        compute = Quantised(compute, network, by_token=isinstance(network, CLIP))
        settings = [settings, code_digest(Quantised.__module__)]

    def encode(indices: list[int]) -> np.ndarray:
        with torch.no_grad(), torch.autocast("cpu", enabled=False) if int8 else autocast(device):
            return pack(compute(unit_range(images.batch(indices).inputs.photo.to(device))))

    frozen = {name: value for name, value in network.state_dict(keep_vars=True).items() if not value.requires_grad}
    settings = [settings, weights_digest(frozen), code_digest(pack.__module__)]
    arrays = CachedArrays.under(images.cache_dir, kind, settings, images.photo_keys)
    network.to(device)
    with nullcontext() if int8 else cast_once(network, device):
        arrays.fill_batches(encode, f"Caching {kind}", device)
    return arrays
