"""Saliency maps from a saved model."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.images import ImageSource, check_same_view, read_image
from wsod_lightning.data.preprocess import network_input
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.maps import saliency_map


class Runtime(Protocol):
    size: int
    uses_depth: bool
    batch_size: int  # enough images to keep it busy

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """uint8 [batch, 3 or 4, size, size] to logits [batch, h, w]."""


class Predictor:
    """`Predictor.load(path)(image, depth=None)` is a float32 map in [0, 1], of the image's own size."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    @classmethod
    def load(cls, path: str | Path, device: str = "auto", allow: Collection[str] = ()) -> Self:
        """Open a .safetensors or .onnx model. `allow` holds the full names of outside classes that it may use."""
        path = Path(path)
        suffix = path.suffix.lower()
        if not path.is_file():
            raise WsodError(f"There is no model file at {path}. Give a run's model.safetensors, or an .onnx export.")
        # Each runtime is imported only when its kind of file is opened.
        if suffix == ".safetensors":
            from wsod_lightning.inference.torch_runtime import TorchRuntime

            return cls(TorchRuntime(path, device, allow))
        if suffix == ".onnx":
            from wsod_lightning.inference.onnx_runtime import OnnxRuntime

            return cls(OnnxRuntime(path, device))
        raise WsodError(f"{path} is neither .safetensors nor .onnx. Give a run's model.safetensors, or its export.")

    @property
    def uses_depth(self) -> bool:
        return self.runtime.uses_depth

    def __call__(self, image: ImageSource, depth: ImageSource | None = None) -> np.ndarray:
        prepared, size = self.prepare(image, depth)
        return saliency_map(self.logits([prepared])[0], size)

    def prepare(self, image: ImageSource, depth: ImageSource | None = None) -> tuple[np.ndarray, tuple[int, int]]:
        """The network's uint8 input, and the image's own (height, width)."""
        if self.uses_depth and depth is None:
            raise WsodError("This is an RGB-D model. Give it the image's depth too.")
        if depth is not None and not self.uses_depth:
            raise WsodError("This is an RGB model, and it would ignore depth. Leave the depth out.")
        photo, distances = read_image(image), None
        if depth is not None:
            distances = read_depth(depth)
            check_same_view(distances.shape, depth, photo.shape, "its photo")
        return network_input(photo, distances, self.runtime.size), (photo.shape[0], photo.shape[1])

    def logits(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        """Run a batch of prepared inputs. `saliency_map` turns each result into a map."""
        return self.runtime(np.stack(prepared))
