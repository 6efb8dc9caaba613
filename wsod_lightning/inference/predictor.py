"""Saliency maps, maps of named objects and cut-outs, from a saved model."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Protocol, Self

import cv2
import numpy as np
from PIL import Image

from wsod_lightning.data.alignment import check_aligned
from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.images import ImageSource, Photo, check_same_view, read_photo
from wsod_lightning.data.preprocess import Refiner, network_input
from wsod_lightning.data.words import one_word
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.backgrounds import BackgroundSource
from wsod_lightning.inference.fast_runtime import fast_runtime
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.inference.ready_models import ready_model
from wsod_lightning.inference.refiner import choose_refiner
from wsod_lightning.inference.rivalry import contested, exclusive
from wsod_lightning.inference.shots import Shot, view_of
from wsod_lightning.inference.styles import Style


class Runtime(Protocol):
    """Its `inputs` are uint8 [batch, 3 or 4, size, size]."""

    size: int
    uses_depth: bool
    hears_words: bool
    batch_size: int  # enough images to keep it busy
    refiner: bytes | None  # the graph of the model's own

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Logits [batch, h, w]."""

    def expect(self, words: Sequence[str]) -> None:
        """Get ready for these words. It raises if one of them cannot be heard."""

    def word_logits(self, inputs: np.ndarray, words: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """[K, h, w] for the K words of each image."""

    def tokens(self, pixels: np.ndarray) -> np.ndarray:
        """The backbone's deepest features [C, h, w] of one input."""


class Predictor:
    """`Predictor.load()(image, depth=None, prompt=None)` is a float32 map in [0, 1], of the image's own size."""

    def __init__(self, runtime: Runtime, refine: bool | None = None) -> None:
        self.runtime, self.refiner = runtime, choose_refiner(runtime.refiner, refine)
        self._for_depth: Callable[[], Predictor] | None = None

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        device: str = "auto",
        allow: Collection[str] = (),
        refine: bool | None = None,
        *,
        depth: bool = False,
        exact: bool = False,
    ) -> Self:
        """Open a .safetensors or .onnx model. `allow` holds the full names of outside classes that it may use.

        Without a `model` it is the ready one. That passes a photo with depth on to the RGB-D one, which `depth` opens
        directly. `refine` turns the refiner on for a model that has none, or off for one that has. `exact` runs
        PyTorch in float32, in place of what is fastest on the device.
        """
        predictor = cls(_runtime(ready_model(depth) if model is None else Path(model), device, allow, exact), refine)
        if model is None and not depth:
            predictor._for_depth = cache(partial(cls.load, None, device, allow, refine, depth=True, exact=exact))
        return predictor

    @property
    def uses_depth(self) -> bool:
        return self.runtime.uses_depth

    @property
    def hears_words(self) -> bool:
        return self.runtime.hears_words

    def __call__(
        self, image: ImageSource, depth: ImageSource | None = None, *, prompt: str | None = None
    ) -> np.ndarray:
        """The map of what stands out, or of all objects of the kind that `prompt` names."""
        model = self._model_for(depth)
        shot = model.read(image, depth)
        return model.saliency(shot, model._logits_of(shot, prompt))

    def maps(self, image: ImageSource, words: Iterable[str], depth: ImageSource | None = None) -> dict[str, np.ndarray]:
        """A map for each word, in lower case, from one encoding of the photo. No pixel reaches 0.5 in two of them."""
        model = self._model_for(depth)
        shot, words = model.read(image, depth), model.hear(words)
        alphas = model.alphas(shot, model.word_logits([shot.network_input], [words])[0])
        return {word: alpha / np.float32(255) for word, alpha in zip(words, alphas, strict=True)}

    def cutout(
        self,
        image: ImageSource,
        depth: ImageSource | None = None,
        *,
        prompt: str | None = None,
        background: BackgroundSource | None = None,
        crop: bool | int | str = False,
        largest: bool = False,
        keep_specks: bool = False,
    ) -> Image.Image:
        """RGBA, or RGB on a `background`: a colour, a picture or "blur". `crop` may be a margin, as 20 or "5%"."""
        style = Style.of("cutout", background=background, crop=crop, largest=largest, keep_specks=keep_specks)
        model = self._model_for(depth)
        shot = model.read(image, depth)
        photo, alpha = shot.photo, model.alpha(shot, model._logits_of(shot, prompt))
        del shot  # its view may be a second copy of the photo
        alpha = style.select(alpha)
        return style.draw(photo, alpha)

    def features(self, image: ImageSource, depth: ImageSource | None = None) -> np.ndarray:
        """The backbone's deepest features, as unit vectors [h, w, C] on a grid that covers the photo."""
        model = self._model_for(depth)
        tokens = model.runtime.tokens(model.read(image, depth).network_input).transpose(1, 2, 0)
        return np.ascontiguousarray(tokens / np.linalg.norm(tokens, axis=2, keepdims=True).clip(1e-12))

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
        return Shot(photo, view, network_input(view, distances, self.runtime.size), distances)

    def hear(self, words: Iterable[str]) -> list[str]:
        """Each once, in its one spelling."""
        if not self.hears_words:
            raise WsodError(
                "This model cannot hear a word: it holds no CSEL. Leave the words out, use the ready model, or train "
                "one with +experiment=rgb_fast."
            )
        if isinstance(words, str) or not (heard := list(dict.fromkeys(map(one_word, words)))):
            raise WsodError(f"{words!r} is no list of words. Give one, such as ['dog', 'cat'].")
        self.runtime.expect(heard)
        return heard

    def logits(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        """Run a batch of the network's inputs."""
        return self.runtime(np.stack(prepared))

    def word_logits(self, prepared: Sequence[np.ndarray], words: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """[K, h, w] for the K words of each input. No word knows of the others."""
        for own in words:
            self.hear(own)
        return self.runtime.word_logits(np.stack(prepared), [list(map(one_word, own)) for own in words])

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
        if logits.max() < 0:  # no object, and so no outline to draw
            return np.zeros(shot.view.shape[:2], np.uint8)
        return _within(self.refiner(shot.view, logits), shot.photo)

    def alphas(self, shot: Shot, logits: np.ndarray, crf: Refiner | None = None) -> list[np.ndarray]:
        """The 8-bit maps of logits [K, h, w], of which no two claim a pixel."""
        alphas = [self.alpha(shot, own) for own in contested(logits)]
        return exclusive([_within(crf(shot.view, alpha), shot.photo) for alpha in alphas] if crf else alphas, logits)

    def _model_for(self, depth: ImageSource | None) -> Predictor:
        return self._for_depth() if depth is not None and self._for_depth else self

    def _logits_of(self, shot: Shot, prompt: str | None) -> np.ndarray:
        prepared = [shot.network_input]
        return self.logits(prepared)[0] if prompt is None else self.word_logits(prepared, [[prompt]])[0][0]


def _runtime(path: Path, device: str, allow: Collection[str], exact: bool) -> Runtime:
    """PyTorch and the `onnx` library are each imported only for a file that needs them."""
    if not path.is_file():
        raise WsodError(f"There is no model file at {path}. Give a run's model.safetensors, or an .onnx export.")
    if path.suffix.lower() == ".onnx":
        from wsod_lightning.inference.onnx_runtime import OnnxRuntime

        return OnnxRuntime(path, device, exact)
    if path.suffix.lower() != ".safetensors":
        raise WsodError(f"{path} is neither .safetensors nor .onnx. Give a run's model.safetensors, or its export.")
    if not (exact or allow) and (fast := fast_runtime(path, device)):  # a cache cannot tell when outside code changes
        return fast
    from wsod_lightning.inference.torch_runtime import TorchRuntime

    return TorchRuntime(path, device, allow, exact)


def _within(alpha: np.ndarray, photo: Photo) -> np.ndarray:
    return alpha if photo.alpha is None else np.minimum(alpha, photo.alpha)
