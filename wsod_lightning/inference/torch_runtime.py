"""Runs a .safetensors model in PyTorch."""

from collections.abc import Collection
from pathlib import Path
from typing import cast

import numpy as np
import torch

from wsod_lightning.inference.model_file import load_model
from wsod_lightning.networks.devices import has_bfloat16, layout_for, pick_device


class TorchRuntime:
    def __init__(self, path: Path, device: str = "auto", allow: Collection[str] = ()) -> None:
        self.device = pick_device(device)
        self.network = load_model(path, allow).to(self.device)
        on_cuda = self.device.type == "cuda"
        self.batch_size = 64 if on_cuda else 8
        self.mixed_precision = on_cuda and has_bfloat16(self.device)
        self.network.to(memory_format=layout_for(self.device))  # type: ignore[call-overload]
        self.refiner: bytes | None = getattr(self.network, "refiner", None)
        self.size = cast(int, self.network.size)
        self.uses_depth = cast(bool, self.network.uses_depth)

    @torch.inference_mode()
    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(inputs).to(self.device) / 255  # as bytes, a quarter as much goes to the card
        with torch.autocast("cuda", torch.bfloat16, enabled=self.mixed_precision):
            return self.network(pixels)[:, 0].float().cpu().numpy()
