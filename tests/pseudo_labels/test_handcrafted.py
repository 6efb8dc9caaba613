import numpy as np
import pytest

from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency

SIZE = 128
GREEN, RED, BLUE = (70, 130, 60), (210, 40, 30), (90, 150, 240)


def disc(x, y, radius):
    rows, columns = np.indices((SIZE, SIZE))
    return np.hypot(columns - x, rows - y) < radius


def photo(*patches):
    image = np.full((SIZE, SIZE, 3), GREEN)
    for where, colour in patches:
        image[where] = colour
    noise = np.random.default_rng(0).integers(-8, 9, image.shape)
    return (image + noise).astype(np.uint8)


def with_depth(image, depth):
    return image, np.broadcast_to(depth, (SIZE, SIZE)).astype(np.uint8)


def test_an_object_is_found_and_a_sky_along_the_border_is_not():
    thing, sky = disc(44, 80, 24), np.indices((SIZE, SIZE))[0] < 30
    saliency = handcrafted_saliency(photo((sky, BLUE), (thing, RED)))
    assert saliency.shape == (SIZE, SIZE) and saliency.dtype == np.uint8
    assert saliency[thing].mean() > 220
    assert saliency[sky].mean() < 40
    assert saliency[~thing].mean() < 20


def test_an_object_may_touch_the_border():
    thing = disc(64, 98, 32)
    assert handcrafted_saliency(photo((thing, RED)))[thing].mean() > 180


def test_depth_finds_a_camouflaged_object():
    thing = disc(70, 56, 26)
    saliency = handcrafted_saliency(*with_depth(photo(), np.where(thing, 220, 40)))
    assert np.abs(saliency / 255 - thing).mean() < 0.06


def test_what_stands_apart_in_depth_wins_whichever_way_depth_runs():
    apart, flat = disc(36, 64, 18), disc(92, 64, 18)
    image, depth = with_depth(photo((apart | flat, RED)), np.where(apart, 255, 60))
    saliency = handcrafted_saliency(image, depth)
    assert saliency[apart].mean() > saliency[flat].mean() + 40
    assert np.abs(handcrafted_saliency(image, 255 - depth).astype(int) - saliency).mean() < 1


@pytest.mark.parametrize("level", [0, 128, 255])
def test_flat_depth_changes_nothing(level):
    image = photo((disc(60, 70, 25), RED))
    np.testing.assert_array_equal(handcrafted_saliency(*with_depth(image, level)), handcrafted_saliency(image))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(352, 352), (32, 32), (1, 1)])
@pytest.mark.parametrize("level", [0, 77, 255])
def test_nothing_is_salient_in_a_constant_image(shape, level):
    saliency = handcrafted_saliency(np.full((*shape, 3), level, np.uint8), np.full(shape, level, np.uint8))
    np.testing.assert_array_equal(saliency, np.zeros(shape))
