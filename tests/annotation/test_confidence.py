import numpy as np
import pytest

from wsod_lightning.annotation.confidence import agreement, confidence, confidence_of_absence, firmness


def test_haze_lowers_a_masks_confidence_and_an_empty_one_has_none():
    sharp, hazy, faint = np.array([[255, 255, 0, 0], [255, 200, 90, 0], [127, 0, 0, 0]], np.uint8)
    assert confidence(sharp, 0.8) == 0.8 > confidence(hazy, 0.8) > confidence(faint, 0.8) == 0


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[30, 30, -30, -30]], [1]),
        ([[30, 0, -30, -30]], [0.51]),  # half of it could go either way
        ([[30, 30, -30, -30], [-30, 40, 40, -30]], [0.5, 1]),  # another word takes half
        ([[-900] * 4], [0]),
    ],
)
def test_firmness_is_the_share_that_is_sure_and_uncontested(rows, expected):
    assert firmness(np.array(rows, np.float32)[:, None]) == pytest.approx(expected, abs=0.01)


def test_agreement_is_an_iou():
    first, second = np.array([[255, 128, 127, 0], [0, 255, 255, 0]], np.uint8)
    assert (agreement(first, second), agreement(0 * first, 0 * second)) == (1 / 3, 0)


def test_absent_words_keep_their_order_however_steep_the_logits():
    scores = [confidence_of_absence(np.array([peak, -999])) for peak in (1, -1, -50, -300)]
    assert scores[0] == 0 and scores == sorted(set(scores)) and scores[-1] < 1
