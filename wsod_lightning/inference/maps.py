"""From a network's output to a map, in the same way for testing, prediction and ONNX."""

import cv2
import numpy as np


def saliency_map(logits: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Logits [h, w] to float32 probabilities of `size`, (height, width). Resizing first keeps the edges sharp."""
    saliency: np.ndarray = cv2.resize(np.asarray(logits, np.float32), size[::-1], interpolation=cv2.INTER_LINEAR)
    # The sigmoid by way of tanh, which cannot overflow; in place, as a photo can be 50 megapixels.
    saliency *= 0.5
    np.tanh(saliency, out=saliency)
    saliency += 1
    saliency *= 0.5
    return saliency
