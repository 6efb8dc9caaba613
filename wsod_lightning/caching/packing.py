"""Features as a record for each image, fit to be memory-mapped: a byte for each value, a step for each channel."""

import numpy as np
import torch

from wsod_lightning.networks.stages import Features


def pack(features: Features) -> np.ndarray:
    arrays = {}
    for level, maps in enumerate(features.maps):
        maps = maps.float().permute(0, 2, 3, 1)  # channels last, as decoders like them
        step = maps.abs().amax((1, 2), keepdim=True).clamp_min(1e-12) / 127
        arrays[f"map{level}"], arrays[f"step{level}"] = (maps / step).round().char().cpu().numpy(), step.cpu().numpy()
    if features.tokens is not None:
        arrays["tokens"] = features.tokens.float().cpu().numpy()
    fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    return np.rec.fromarrays(list(arrays.values()), fields)


def unpack(records: np.ndarray) -> Features:
    tensors = {name: torch.from_numpy(records[name].copy()) for name in records.dtype.names or ()}
    tokens = tensors.pop("tokens", None)
    maps = (tensors[f"map{level}"].float().mul_(tensors[f"step{level}"]) for level in range(len(tensors) // 2))
    return Features([each.permute(0, 3, 1, 2) for each in maps], tokens)
