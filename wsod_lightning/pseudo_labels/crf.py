"""The dense CRF of Eq. 21, which snaps a soft map to the image's edges."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.errors import WsodError
from wsod_lightning.pseudo_labels.lattice import GaussianFilter

STATED_SIZE = 256  # the side, in pixels, for which the spatial widths are given


@dataclass(frozen=True)
class DenseCrf:
    """Krähenbühl and Koltun's CRF (NeurIPS 2011), with the settings of JSM (Ji et al., NeurIPS 2021)."""

    size: int | None = 256  # side of the square on which it works; None keeps the image's own size
    iterations: int = 1
    gaussian_sxy: float = 3.0
    gaussian_weight: float = 3.0
    bilateral_sxy: float = 60.0
    bilateral_srgb: float = 5.0
    bilateral_weight: float = 5.0

    def __post_init__(self) -> None:
        for name in "size", "gaussian_sxy", "bilateral_sxy", "bilateral_srgb":
            if (value := getattr(self, name)) is not None and not value > 0:
                raise WsodError(f"crf.{name} must be above 0, not {value}. To leave a term out, set its weight to 0.")

    def __call__(self, image: np.ndarray, saliency: np.ndarray) -> np.ndarray:
        """Take uint8 [H, W, 3] and uint8 [H, W] to the soft foreground, uint8 [H, W]."""
        if image.shape != (*saliency.shape, 3) or not image.dtype == saliency.dtype == np.uint8:
            raise ValueError(
                "Expected a uint8 image [H, W, 3] and a uint8 map [H, W], "
                f"not {image.dtype} {image.shape} and {saliency.dtype} {saliency.shape}."
            )
        height, width = saliency.shape if self.size is None else (self.size, self.size)
        scale = np.sqrt(height * width) / STATED_SIZE
        colours = resize(image, (height, width)).reshape(-1, 3).T / np.float32(self.bilateral_srgb)
        alike = GaussianFilter(np.vstack([_positions(height, width, self.bilateral_sxy * scale), colours]))
        near = _spatial_filter(height, width, self.gaussian_sxy * scale)

        # Mean field with Potts' costs. With two labels, one number for each pixel will do: Q(object) - Q(background).
        unary = _unary_log_odds(resize(saliency, (height, width)).ravel())
        lead = np.tanh(unary / 2)
        for _ in range(self.iterations):
            lead = np.tanh((unary + self.gaussian_weight * near(lead) + self.bilateral_weight * alike(lead)) / 2)
        return resize(to_uint8((1 + lead.reshape(height, width)) / 2), saliency.shape)


def _positions(height: int, width: int, unit: float) -> np.ndarray:
    """x and y of each pixel, [2, H * W]."""
    return np.indices((height, width), np.float32)[::-1].reshape(2, -1) / np.float32(unit)


@lru_cache(maxsize=1)
def _spatial_filter(height: int, width: int, sxy: float) -> GaussianFilter:
    return GaussianFilter(_positions(height, width, sxy))


def _unary_log_odds(saliency: np.ndarray) -> np.ndarray:
    """The background's energy less the object's, where each is JSM's -ln(p) / (1.05 sigmoid(p))."""
    probability = np.arange(256, dtype=np.float32) / 255
    energy = -np.log(probability + 1e-8) * (1 + np.exp(-probability)) / 1.05
    return (energy[::-1] - energy).take(saliency)
