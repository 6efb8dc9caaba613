"""A frozen backbone's maps of a set of images, computed once."""

import torch

from wsod_lightning.cache import CachedArrays
from wsod_lightning.data.image_set import ImageSet
from wsod_lightning.networks.backbones import Backbone
from wsod_lightning.networks.layers import Normalise
from wsod_lightning.networks.weights import weights_digest


def cached_features(backbone: Backbone, images: ImageSet, device: torch.device) -> CachedArrays:
    normalise = Normalise(backbone.mean, backbone.std).to(device)
    backbone.to(device)
    settings = [backbone.spec(), weights_digest(backbone)]
    return images.derived("features", settings, lambda photos: backbone(normalise(photos)), device, "Backbone features")
