import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from wsod_lightning.data.preprocess import network_input, resize, to_uint8


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("size", [(3, 4), (6, 9), (20, 30), (3, 30)])
def test_resize_keeps_type_channels_and_level(channels, dtype, size):
    array = np.full((6, 9, *channels), 7, dtype)
    resized = resize(array, size)
    assert resized.shape == (*size, *channels) and resized.dtype == dtype
    assert_allclose(resized, 7, rtol=1e-6)
    assert not np.shares_memory(resized, array)


@pytest.mark.parametrize("height", [4, 16, 40])
def test_a_shrinking_axis_is_averaged_whatever_the_other_does(height):
    stripes = np.tile(np.float32([1, 0, 0, 0]), (16, 8))
    assert_allclose(resize(stripes, (height, 8)), 0.25)


def test_growing_is_bilinear_between_pixel_centres():
    assert_allclose(resize(np.float32([[0, 1]]), (1, 4)), [[0, 0.25, 0.75, 1]])


def test_network_input_aligns_depth_of_a_lower_resolution():
    image = np.zeros((32, 64, 3), np.uint8)
    image[:, 32:] = 10, 20, 30
    depth = np.zeros((16, 32), np.float32)
    depth[:, 16:] = 1
    pixels = network_input(image, depth, 8)
    assert pixels.shape == (4, 8, 8) and pixels.dtype == np.uint8 and pixels.flags.c_contiguous
    assert not pixels[:, :, :4].any()
    assert (pixels[:, :, 4:].T == [10, 20, 30, 255]).all()
    assert_array_equal(network_input(image, None, 8), pixels[:3])


def test_to_uint8_rounds_and_clips():
    assert_array_equal(to_uint8(np.array([-0.01, 0.001, 0.003, 0.999, 1.01])), [0, 0, 1, 255, 255])
    assert_array_equal(to_uint8(np.arange(256, dtype=np.float32) / 255), np.arange(256))
