"""Runs a model's stages in ONNX Runtime, without PyTorch."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.sessions import Graph

# Whether to take all cores, and a photo's `image`, `logits` and `tokens`, to the logits [K, h, w] of some words.
Finder = Callable[[bool, dict[str, np.ndarray]], np.ndarray]
Hearing = Callable[[Sequence[str]], Finder]


class GraphRuntime:
    """`network` takes `image` to `logits` and `tokens`."""

    def __init__(
        self, network: Graph, size: int, uses_depth: bool, refiner: bytes | None, hearing: Hearing | None
    ) -> None:
        self.network, self.size, self.uses_depth, self.refiner = network, size, uses_depth, refiner
        self.hearing, self.hears_words, self.batch_size = hearing, hearing is not None, 4 * network.threads

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.stack(self._each(lambda pixels: self._encode(pixels, len(inputs) == 1)["logits"][0, 0], inputs))

    def tokens(self, pixels: np.ndarray) -> np.ndarray:
        if "tokens" not in (encoding := self._encode(pixels, True)):
            raise WsodError(f"{self.network.name} gives no patch features. Use its .safetensors file.")
        return encoding["tokens"][0]

    def expect(self, words: Sequence[str]) -> None:
        assert self.hearing is not None
        self.hearing(words)

    def word_logits(self, inputs: np.ndarray, words: Sequence[Sequence[str]]) -> list[np.ndarray]:
        assert self.hearing is not None
        # In this thread, where an interrupt can stop a first word's download.
        finders, alone = list(map(self.hearing, words)), len(inputs) == 1
        return self._each(lambda pixels, find: find(alone, self._encode(pixels, alone)), inputs, finders)

    def _encode(self, pixels: np.ndarray, all_cores: bool) -> dict[str, np.ndarray]:
        image = pixels[None] / np.float32(255)
        return {"image": image} | self.network.outputs(all_cores, image=image)

    def _each(self, work: Callable[..., np.ndarray], *arguments: Iterable[object]) -> list[np.ndarray]:
        """Photo by photo: int8 scales are found per call, and a map must not depend on the rest of its batch."""
        with ThreadPoolExecutor(self.network.threads) as pool:
            return list(pool.map(work, *arguments))
