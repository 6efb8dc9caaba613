"""Features as one half-precision record for each image, which can be memory-mapped."""

import numpy as np
import torch

from wsod_lightning.networks.stages import Features


def pack(features: Features) -> np.ndarray:
    # Channels last, as decoders like them.
    tensors = {f"map{level}": maps.permute(0, 2, 3, 1) for level, maps in enumerate(features.maps)}
    if features.tokens is not None:
        tensors["tokens"] = features.tokens
    arrays = {name: tensor.half().cpu().numpy() for name, tensor in tensors.items()}
    return np.rec.fromarrays(list(arrays.values()), [(name, np.float16, arrays[name].shape[1:]) for name in arrays])


def unpack(records: np.ndarray) -> Features:
    tensors = {name: torch.from_numpy(records[name]) for name in records.dtype.names or ()}
    tokens = tensors.pop("tokens", None)
    return Features([maps.permute(0, 3, 1, 2) for maps in tensors.values()], tokens)
