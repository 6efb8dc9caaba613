import numpy as np
import pytest

from tests.annotation.review.scenes import GREEN, ON_GREEN, ON_RED, PHOTO, RED, ByColour, iou
from wsod_lightning.annotation.review.pictures import stroked
from wsod_lightning.annotation.review.selection import REACHES, USUAL_REACH, Selector
from wsod_lightning.inference.refiner import load_refiner


def selector_of(photo):
    return Selector(photo, ByColour().features(photo), load_refiner())


@pytest.fixture(scope="module")
def selector():
    return selector_of(PHOTO)


def test_a_click_adds_its_object_alone(selector):
    after = selector.toggled(RED, ON_GREEN, USUAL_REACH)
    assert after[RED].all() and iou(after & ~RED, GREEN) > 0.95


def test_a_click_removes_its_object_with_the_rim_that_the_mask_had_round_it(selector):
    loose = RED.copy()
    loose[27:93, 87:143] = True
    assert (selector.toggled(loose, ON_GREEN, USUAL_REACH) == RED).all()


def test_a_speck_or_a_pinhole_goes_with_one_click(selector):
    speckled = RED.copy()
    speckled[10:14, 10:14] = speckled[100:104, 10:14] = True
    speckled[58:62, 38:42] = False
    after = selector.toggled(selector.toggled(speckled, (0.075, 0.1), USUAL_REACH), ON_RED, USUAL_REACH)
    assert (after[:100] == RED[:100]).all() and after[100:104, 10:14].all()


def test_a_click_completes_an_object_without_a_seam_at_any_size(selector):
    whole = GREEN.repeat(5, 0).repeat(5, 1)
    half = whole & (np.arange(600) < 252)[:, None]
    after = selector.toggled(half, (0.72, 0.65), USUAL_REACH)
    assert iou(after, whole) > 0.95 and after[200:400, 480:670].all()


def test_reach_and_earlier_clicks_part_two_things_that_are_alike():
    photo = PHOTO.copy()
    photo[30:60, 20:60] = 220, 240, 30
    selector, lower = selector_of(photo), RED & (np.arange(120) >= 60)[:, None]
    top, bottom, widest = (0.25, 0.35), (0.25, 0.65), len(REACHES) - 1
    assert iou(selector.toggled(RED & False, bottom, 0), lower) > 0.9
    assert iou(selector.toggled(RED, top, widest, earlier=[bottom]), lower) > 0.9
    assert not selector.toggled(RED, top, widest).any()


def test_a_second_click_on_the_same_thing_takes_the_first_back(selector):
    assert not selector.toggled(RED, (0.25, 0.3), USUAL_REACH, earlier=[ON_RED]).any()


@pytest.mark.parametrize("points", [[(0.5, 0.5)], [(-0.2, 0.1), (0.5, 0.5)]])
def test_a_stroke_covers_what_lies_within_half_its_width(points):
    rows, columns = np.indices((300, 400)) + 0.5
    line = np.linspace(points[0], points[-1], 60) * (400, 300)
    near = np.hypot(columns[..., None] - line[:, 0], rows[..., None] - line[:, 1]).min(2) <= 20
    assert iou(stroked(near & False, points, 0.1, erase=False), near) > 0.93
    assert iou(~stroked(near | True, points, 0.1, erase=True), near) > 0.93
