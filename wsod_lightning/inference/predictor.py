"""Saliency maps and cut-outs from a saved model."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol, Self

import cv2
import numpy as np
from PIL import Image

from wsod_lightning.data.alignment import check_aligned
from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.images import ImageSource, Photo, check_same_view, read_photo
from wsod_lightning.data.preprocess import network_input
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.backgrounds import BackgroundSource
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.inference.refiner import choose_refiner
from wsod_lightning.inference.shots import Shot, view_of
from wsod_lightning.inference.styles import Style


class Runtime(Protocol):
    size: int
    uses_depth: bool
    batch_size: int  # enough images to keep it busy
    refiner: bytes | None  # the graph of the model's own

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """uint8 [batch, 3 or 4, size, size] to logits [batch, h, w]."""


class Predictor:
    """`Predictor.load(path)(image, depth=None)` is a float32 map in [0, 1], of the image's own size."""

    def __init__(self, runtime: Runtime, refine: bool | None = None) -> None:
        self.runtime, self.refiner = runtime, choose_refiner(runtime.refiner, refine)

    @classmethod
    def load(
        cls, path: str | Path, device: str = "auto", allow: Collection[str] = (), refine: bool | None = None
    ) -> Self:
        """Open a .safetensors or .onnx model. `allow` holds the full names of outside classes that it may use.

        `refine` turns the refiner on for a model that has none, or off for one that has.
        """
        path = Path(path)
        suffix = path.suffix.lower()
        if not path.is_file():
            raise WsodError(f"There is no model file at {path}. Give a run's model.safetensors, or an .onnx export.")
        # Each runtime is imported only when its kind of file is opened.
        if suffix == ".safetensors":
            from wsod_lightning.inference.torch_runtime import TorchRuntime

            return cls(TorchRuntime(path, device, allow), refine)
        if suffix == ".onnx":
            from wsod_lightning.inference.onnx_runtime import OnnxRuntime

            return cls(OnnxRuntime(path, device), refine)
        raise WsodError(f"{path} is neither .safetensors nor .onnx. Give a run's model.safetensors, or its export.")

    @property
    def uses_depth(self) -> bool:
        return self.runtime.uses_depth

    def __call__(self, image: ImageSource, depth: ImageSource | None = None) -> np.ndarray:
        shot = self.read(image, depth)
        return self.saliency(shot, self.logits([shot.network_input])[0])

    def cutout(
        self,
        image: ImageSource,
        depth: ImageSource | None = None,
        *,
        background: BackgroundSource | None = None,
        crop: bool | int | str = False,
        largest: bool = False,
        keep_specks: bool = False,
    ) -> Image.Image:
        """RGBA, or RGB on a `background`: a colour, a picture or "blur". `crop` may be a margin, as 20 or "5%"."""
        style = Style.of("cutout", background=background, crop=crop, largest=largest, keep_specks=keep_specks)
        shots = [self.read(image, depth)]
        logits = self.logits([shots[0].network_input])[0]
        return self.draw(shots.pop(), logits, style)  # handed over, so that `draw` can let it go

    def read(self, image: ImageSource, depth: ImageSource | None = None) -> Shot:
        if self.uses_depth and depth is None:
            raise WsodError("This is an RGB-D model. Give it the image's depth too.")
        if depth is not None and not self.uses_depth:
            raise WsodError("This is an RGB model, and it would ignore depth. Leave the depth out.")
        photo, distances = read_photo(image), None
        view = view_of(photo)
        if depth is not None:
            distances = read_depth(depth)
            check_same_view(distances.shape, depth, photo.colour.shape, "its photo")
            check_aligned(distances, depth, view, photo.orientation)
        return Shot(photo, view, network_input(view, distances, self.runtime.size))

    def logits(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        """Run a batch of the network's inputs."""
        return self.runtime(np.stack(prepared))

    def saliency(self, shot: Shot, logits: np.ndarray) -> np.ndarray:
        """The float32 map at the photo's size, and nowhere above its alpha."""
        if self.refiner:
            return self.alpha(shot, logits) / np.float32(255)
        saliency = saliency_map(logits, shot.view.shape[:2])
        if shot.photo.alpha is not None:
            np.minimum(saliency, shot.photo.alpha / np.float32(255), out=saliency)
        return saliency

    def alpha(self, shot: Shot, logits: np.ndarray) -> np.ndarray:
        """The same map in 8 bits, from which every picture is drawn."""
        if not self.refiner:
            return cv2.convertScaleAbs(self.saliency(shot, logits), alpha=255)  # `to_uint8`, without its copies
        return _within(self.refiner(shot.view, logits), shot.photo)

    def draw(self, shot: Shot, logits: np.ndarray, style: Style) -> Image.Image:
        photo, alpha = shot.photo, self.alpha(shot, logits)
        if style.crf:
            alpha = _within(style.crf(shot.view, alpha), photo)
        del shot  # its view may be a second copy of the photo
        alpha = style.select(alpha)
        return style.draw(photo, alpha)


def _within(alpha: np.ndarray, photo: Photo) -> np.ndarray:
    return alpha if photo.alpha is None else np.minimum(alpha, photo.alpha)
