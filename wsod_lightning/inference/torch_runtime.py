"""Runs a .safetensors model in PyTorch."""

import threading
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import load_model
from wsod_lightning.networks.devices import has_bfloat16, layout_for, pick_device
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import Encoding, Inputs
from wsod_lightning.networks.word_csel import CLIP_BLOCKS, WordCsel

if TYPE_CHECKING:  # a photo without a word never imports CLIP
    from open_clip import CLIP


class TorchRuntime:
    """Unless it is `exact`, it runs in bfloat16 on a card that has that."""

    def __init__(self, path: Path, device: str = "auto", allow: Collection[str] = (), exact: bool = False) -> None:
        self.path, self.device = path, pick_device(device)
        self.network = load_model(path, allow).to(self.device)
        on_cuda = self.device.type == "cuda"
        self.batch_size = 64 if on_cuda else 8
        self.mixed_precision = on_cuda and has_bfloat16(self.device) and not exact
        self.network.to(memory_format=layout_for(self.device))  # type: ignore[call-overload]
        self.refiner: bytes | None = getattr(self.network, "refiner", None)
        self.size = cast(int, self.network.size)
        self.uses_depth = cast(bool, self.network.uses_depth)
        self.hears_words = getattr(self.network, "csel", None) is not None
        self.clip_checksum: str | None = getattr(self.network, "clip_checksum", None)
        self._clip: CLIP | None = None
        self._vectors: dict[str, Tensor] = {}
        self._lock = threading.RLock()

    @torch.inference_mode()
    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        with self._precision():
            return self.network(self._pixels(inputs))[:, 0].float().cpu().numpy()

    @torch.inference_mode()
    def tokens(self, pixels: np.ndarray) -> np.ndarray:
        if not isinstance(self.network, SodNetwork):
            raise WsodError(f"{self.path} gives no patch features. Use a model of a weakly supervised recipe.")
        return self.network.encode(Inputs.from_channels(self._pixels(pixels[None]))).tokens[0].cpu().numpy()

    def expect(self, words: Sequence[str]) -> None:
        self.vectors(words)

    @torch.inference_mode()
    def word_logits(self, inputs: np.ndarray, words: Sequence[Sequence[str]]) -> list[np.ndarray]:
        from wsod_lightning.networks.clip import patch_features

        (network, csel), seen = self.word_network(), Inputs.from_channels(self._pixels(inputs))
        with self._precision():
            encoding, patches = network.encode(seen), patch_features(self.clip(), seen.photo, csel.size, CLIP_BLOCKS)
        outputs = (
            csel(patches[[row]], Encoding(*(part[[row]] for part in encoding)), self.vectors(own)[None])
            for row, own in enumerate(words)
        )
        return [output.category_logits[0].float().cpu().numpy() for output in outputs]

    def word_network(self) -> tuple[SodNetwork, WordCsel]:
        assert isinstance(self.network, SodNetwork) and self.network.csel is not None
        return self.network, self.network.csel

    def clip(self) -> CLIP:
        from wsod_lightning.networks.clip import load_clip

        _, csel = self.word_network()
        with self._lock:
            if self._clip is None:
                self._clip = load_clip(csel.clip_name, csel.clip_pretrained, self.clip_checksum).to(self.device)
            return self._clip

    @torch.no_grad()
    def vectors(self, words: Sequence[str]) -> Tensor:
        with self._lock:
            if new := [word for word in words if word not in self._vectors]:
                self._vectors |= zip(new, self.word_network()[1].encode_words(self.clip(), new), strict=True)
            return torch.stack([self._vectors[word] for word in words])

    def _pixels(self, inputs: np.ndarray) -> Tensor:
        return torch.from_numpy(inputs).to(self.device) / 255  # as bytes, a quarter as much goes to the card

    def _precision(self) -> torch.autocast:
        return torch.autocast("cuda", torch.bfloat16, enabled=self.mixed_precision)
