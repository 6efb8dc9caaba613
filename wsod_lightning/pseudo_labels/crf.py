"""The dense CRF of Eq. 21, which snaps a soft map to the image's edges. No torch here: worker processes import it."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.errors import WsodError

STATED_SIZE = 256  # the side, in pixels, for which the spatial widths are given


def require_crf() -> None:
    if find_spec("pydensecrf") is None:
        raise WsodError(
            "The dense CRF needs pydensecrf2, which builds on Python 3.11 and 3.12 only. Install this package "
            "under one of those, or use the learned refiner: --refine in place of --crf, or in training "
            "crf=off refiner=learned."
        )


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
        require_crf()

    def __call__(self, image: np.ndarray, saliency: np.ndarray) -> np.ndarray:
        """Take uint8 [H, W, 3] and uint8 [H, W] to the soft foreground, uint8 [H, W]."""
        from pydensecrf.densecrf import DenseCRF2D

        if image.shape != (*saliency.shape, 3) or not image.dtype == saliency.dtype == np.uint8:
            raise ValueError(
                "Expected a uint8 image [H, W, 3] and a uint8 map [H, W], "
                f"not {image.dtype} {image.shape} and {saliency.dtype} {saliency.shape}."
            )
        height, width = saliency.shape if self.size is None else (self.size, self.size)
        scale = np.sqrt(height * width) / STATED_SIZE
        colours = np.array(resize(image, (height, width)), order="C")  # pydensecrf wants a writable copy

        crf = DenseCRF2D(width, height, 2)
        crf.setUnaryEnergy(_unary_energy(resize(saliency, (height, width))))
        crf.addPairwiseGaussian(sxy=self.gaussian_sxy * scale, compat=self.gaussian_weight)
        crf.addPairwiseBilateral(
            sxy=self.bilateral_sxy * scale, srgb=self.bilateral_srgb, rgbim=colours, compat=self.bilateral_weight
        )
        foreground = np.asarray(crf.inference(self.iterations))[1].reshape(height, width)
        return resize(to_uint8(foreground), saliency.shape)


def _unary_energy(saliency: np.ndarray) -> np.ndarray:
    """JSM's -ln(p) / (1.05 sigmoid(p)) for background and foreground, [2, H * W]."""
    foreground = saliency.ravel().astype(np.float32) / 255
    probability = np.stack([1 - foreground, foreground])
    return -np.log(probability + 1e-8) * (1 + np.exp(-probability)) / 1.05
