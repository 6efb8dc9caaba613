"""A photo on its way through a model."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsod_lightning.data.images import Photo

_BACKDROPS = (255, 0, 128)  # by preference
_ALIKE = 64  # levels, in every channel
_SAMPLES = 256  # along the longer side


@dataclass(frozen=True)
class Shot:
    photo: Photo
    view: np.ndarray  # uint8 sRGB [H, W, 3]: what the model looks at
    network_input: np.ndarray
    depth: np.ndarray | None = None  # as `read_depth` gives it


def view_of(photo: Photo) -> np.ndarray:
    """The photo in sRGB. Where it is transparent lies white, black or grey: whichever hides the least of it."""
    view = photo.as_seen()
    if photo.alpha is None:
        return view
    step = -(-max(photo.alpha.shape) // _SAMPLES)
    colours, alpha = photo.colour[::step, ::step].astype(int), photo.alpha[::step, ::step]
    backdrop = min(_BACKDROPS, key=lambda grey: alpha[abs(colours - grey).max(axis=2) < _ALIKE].sum())
    shade = cv2.convertScaleAbs(255 - photo.alpha, alpha=1 - backdrop / 255)
    return cv2.subtract(view, cv2.cvtColor(shade, cv2.COLOR_GRAY2RGB), dst=view)
