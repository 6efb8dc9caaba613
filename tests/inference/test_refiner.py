import cv2
import numpy as np

from tests.inference.toys import overlap, scene
from wsod_lightning.inference.refiner import load_refiner


def test_a_hazy_label_that_misses_its_outline_comes_out_clean():
    photo, mask = scene(308, 308)
    hazy = cv2.GaussianBlur(np.where(np.roll(mask, 10, 1), 235, 20).astype(np.uint8), (0, 0), 7)
    label = load_refiner().refine_label(photo, hazy)
    assert overlap(label, mask) > 0.95 > overlap(hazy, mask) and np.abs(label / 255 - mask).mean() < 0.01
