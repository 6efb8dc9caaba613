from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

from wsod_lightning.errors import WsodError
from wsod_lightning.pseudo_labels.crf import DenseCrf
from wsod_lightning.pseudo_labels.lattice import GaussianFilter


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


def plain_crf(crf, image, saliency):
    """Algorithm 1 of Krähenbühl and Koltun, with a weight for every pair of pixels."""
    places = np.argwhere(np.ones(saliency.shape)) * 256 / np.sqrt(saliency.size)
    alike = np.hstack([places / crf.bilateral_sxy, image.reshape(-1, 3) / crf.bilateral_srgb])
    pairs = crf.gaussian_weight * plain_kernel(places / crf.gaussian_sxy) + crf.bilateral_weight * plain_kernel(alike)
    p = np.stack([255 - saliency.ravel(), saliency.ravel()], axis=1) / 255
    unary = -np.log(p + 1e-8) / (1.05 * expit(p))
    q = softmax(-unary, axis=1)
    for _ in range(crf.iterations):
        q = softmax(-unary - pairs @ q @ (1 - np.eye(2)), axis=1)
    return 255 * q[:, 1].reshape(saliency.shape)


def plain_kernel(features):
    kernel = np.exp(-cdist(features, features, "sqeuclidean") / 2)
    return kernel / np.sqrt(np.outer(kernel.sum(1), kernel.sum(1)))


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_the_lattice_is_closest_to_the_gaussian_of_the_stated_width(dimensions):
    features = np.random.default_rng(0).uniform(-1, 1, (dimensions, 1500)) * 12 / dimensions
    values = np.sin(features[0] + 0.5 * features[-1])
    filtered = GaussianFilter(features.astype(np.float32))(values)
    narrow, stated, wide = (np.abs(filtered - plain_kernel(features.T / s) @ values).mean() for s in (0.8, 1, 1.2))
    assert stated < min(narrow, wide, 0.03)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"iterations": 5, "gaussian_weight": 1, "bilateral_weight": 1.5},
        {"gaussian_sxy": 20, "bilateral_weight": 0},
        {"bilateral_sxy": 25, "bilateral_srgb": 30, "gaussian_weight": 0},
        {"bilateral_srgb": 0.001},
    ],
)
def test_the_result_is_that_of_plain_mean_field(settings):
    random = np.random.default_rng(0)
    image, mask = box_scene(28, 40)
    image += random.integers(8, size=image.shape, dtype=np.uint8)
    saliency = (cv2.resize(random.uniform(80, 140, (5, 7)), (40, 28)) + 40 * mask).astype(np.uint8)
    crf = DenseCrf(size=None, **settings)
    expected = plain_crf(crf, image, saliency)
    assert np.abs(crf(image, saliency) - expected).mean() < 1.5
    assert np.abs(plain_crf(replace(crf, iterations=0), image, saliency) - expected).mean() > 15


def test_without_pairwise_terms_the_result_is_the_softmax_of_the_unary():
    image, saliency = np.zeros((8, 32, 3), np.uint8), np.arange(256, dtype=np.uint8).reshape(8, 32)
    crf = DenseCrf(size=None, gaussian_weight=0, bilateral_weight=0)
    np.testing.assert_allclose(crf(image, saliency), plain_crf(crf, image, saliency), atol=0.51)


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


@pytest.mark.parametrize("name", ["size", "gaussian_sxy", "bilateral_sxy", "bilateral_srgb"])
def test_a_width_of_zero_is_refused(name):
    with pytest.raises(WsodError, match=f"crf.{name} must be above 0"):
        DenseCrf(**{name: 0})
