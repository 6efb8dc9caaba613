"""The shipped refiner, on drawn scenes."""

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.metrics import boundary_iou
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.inference.refiner import SHIPPED, load_refiner


@pytest.fixture(scope="module")
def refine():
    return load_refiner()


def inside_disc(size, radius=0.3, shift=0.0):
    """The distance within the outline, in heights of the picture."""
    rows, columns = ((np.arange(side) + 0.5) / side - 0.5 for side in size)
    return radius - np.hypot(rows[:, None], columns * 4 / 3 - shift)


def painted(alpha):
    grain = np.random.default_rng(0).normal(0, 3, (*alpha.shape, 1))
    return to_uint8((alpha[..., None] * [200, 60, 40] + (1 - alpha[..., None]) * [60, 130, 90] + grain) / 255)


def disc_scene(size):
    alpha = (0.5 + inside_disc(size) * size[0]).clip(0, 1)
    return painted(alpha), to_uint8(alpha)


@pytest.mark.parametrize(
    ("size", "coarse"), [((300, 400), 154), ((300, 400), 40), ((601, 799), 352), ((1500, 2000), 154)]
)
def test_a_misplaced_outline_moves_onto_the_edge(refine, size, coarse):
    photo, truth = disc_scene(size)
    logits = (200 * inside_disc((coarse, coarse), radius=0.31, shift=0.015)).clip(-9, 9)
    alpha = refine(photo, logits)
    assert boundary_iou(to_uint8(saliency_map(logits, size)), truth) < 0.4
    assert boundary_iou(alpha, truth) > 0.9
    # No stair steps and no seams: two pixels from the edge, at the photo's own size, all is settled.
    clear = np.abs(inside_disc(size)) * size[0] > 2
    assert np.abs(alpha.astype(int) - truth)[clear].max() < 100
    far = np.abs(inside_disc(size)) > 0.05
    np.testing.assert_array_equal(alpha[far], truth[far])


def test_a_true_outline_stays(refine):
    photo, truth = disc_scene((231, 308))
    alpha = refine(photo, (truth / 255 - 0.5) * 16)
    assert boundary_iou(alpha, truth) > 0.9
    np.testing.assert_array_equal(alpha, refine(photo, (truth / 255 - 0.5) * 16))


def test_a_wire_that_the_map_lacks_is_found_near_the_object(refine):
    truth = cv2.line(disc_scene((300, 400))[1], (200, 150), (305, 150), 255, 2)
    alpha = refine(painted(truth / 255), (200 * inside_disc((154, 154))).clip(-9, 9))
    assert alpha[150, 290:298].min() > 128
    assert alpha[145, 294:298].max() < 20


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    size=st.tuples(st.integers(1, 700), st.integers(1, 700)), coarse=st.tuples(st.integers(1, 60), st.integers(1, 60))
)
@example(size=(1, 1), coarse=(154, 154))
@example(size=(1, 9001), coarse=(154, 154))
@example(size=(5003, 67), coarse=(1, 1))
def test_empty_and_full_maps_of_any_size_stay_so(refine, size, coarse):
    photo = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    for level, value in (-6, 0), (6, 255):
        np.testing.assert_array_equal(
            refine(photo, np.full(coarse, level)), np.full(size, value, np.uint8), strict=True
        )


@pytest.mark.parametrize("size", [(1, 9001), (9001, 50), (65, 4097), (1153, 1025)])
def test_tiles_return_to_their_places(refine, size):
    truth = np.zeros(size)
    truth[size[0] // 2 :, size[1] // 2 :] = 1
    alpha = refine(painted(truth), cv2.resize(truth, (154, 154), interpolation=cv2.INTER_AREA) * 16 - 8)
    assert np.abs(alpha / 255 - truth).mean() < 0.01


def test_an_empty_map_is_refined_in_silence(capfd):
    load_refiner()(np.zeros((1200, 1600, 3), np.uint8), np.full((154, 154), -9))
    assert capfd.readouterr().err == ""


def test_the_file_is_small_and_holds_no_paths():
    assert len(SHIPPED.read_bytes()) < 1_500_000
    assert b".py" not in SHIPPED.read_bytes()
    assert [(opset.domain, opset.version) for opset in onnx.load(SHIPPED).opset_import] == [("", 20)]


@pytest.mark.parametrize(("top", "left"), [(0, 0), (7, 333), (131, 190), (240, 340)])
def test_a_small_object_is_refined_wherever_it_lies(refine, top, left):
    truth = np.zeros((300, 400))
    truth[top : top + 60, left : left + 60] = 1
    alpha = refine(painted(truth), cv2.resize(truth, (50, 50), interpolation=cv2.INTER_AREA) * 16 - 8)
    assert ((alpha > 127) != truth).sum() < 60
