import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest

from wsod_lightning.pseudo_labels.crf import DenseCrf


def box_scene(height, width):
    mask = np.zeros((height, width), bool)
    mask[height // 4 : height * 3 // 4, width // 8 : width // 2] = True
    image = np.where(mask[..., None], [200, 40, 40], [30, 90, 160]).astype(np.uint8)
    return image, mask


@pytest.mark.parametrize("size", [None, 48, 128])
def test_a_blurred_map_snaps_to_the_object(size):
    image, mask = box_scene(64, 96)
    blurred = cv2.GaussianBlur(np.where(mask, 200, 50).astype(np.uint8), (0, 0), 6)

    refined = DenseCrf(size=size)(image, blurred)

    assert refined.shape == mask.shape and refined.dtype == np.uint8
    assert np.abs(blurred / 255 - mask).mean() > 0.2
    assert np.abs(refined / 255 - mask).mean() < 0.03


def test_without_pairwise_terms_the_result_is_the_softmax_of_the_unary():
    saliency = np.arange(256, dtype=np.uint8).reshape(8, 32)
    crf = DenseCrf(size=None, gaussian_weight=0, bilateral_weight=0)

    def weight(p):
        sigmoid = 1 / (1 + np.exp(-p))
        return np.exp(np.log(p + 1e-8) / (1.05 * sigmoid))

    p = saliency / 255
    expected = 255 * weight(p) / (weight(p) + weight(1 - p))
    np.testing.assert_allclose(crf(np.zeros((8, 32, 3), np.uint8), saliency), expected, atol=0.51)


def test_spatial_widths_follow_the_working_size():
    saliency = np.full((256, 256), 110, np.uint8)
    saliency[:, 128:] = 160
    image = np.zeros((256, 256, 3), np.uint8)
    small, large = (DenseCrf(size=size, gaussian_sxy=20)(image, saliency).astype(int) for size in (64, 256))
    assert np.abs(small - large).mean() < 2


@pytest.mark.parametrize("level", [0, 255])
def test_a_certain_map_stays_as_it_is(level):
    image, mask = box_scene(32, 32)
    assert (DenseCrf(size=32)(image, np.full(mask.shape, level, np.uint8)) == level).all()


def test_read_only_and_transposed_images_are_taken():
    image, mask = box_scene(32, 40)
    saliency = np.where(mask, 180, 70).astype(np.uint8)
    view = np.ascontiguousarray(image.transpose(2, 0, 1)).transpose(1, 2, 0)
    view.flags.writeable = False
    crf = DenseCrf(size=None)
    np.testing.assert_array_equal(crf(view, saliency), crf(image, saliency))


@pytest.mark.parametrize("saliency", [np.zeros((8, 8), np.float32), np.zeros((8, 9), np.uint8)])
def test_a_map_of_the_wrong_type_or_size_is_refused(saliency):
    with pytest.raises(ValueError, match="uint8 map"):
        DenseCrf()(np.zeros((8, 8, 3), np.uint8), saliency)


def test_worker_processes_get_the_settings_and_need_no_torch():
    assert pickle.loads(pickle.dumps(DenseCrf(size=96))) == DenseCrf(size=96)
    code = "import sys; from wsod_lightning.pseudo_labels import crf, handcrafted; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
