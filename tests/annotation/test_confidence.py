import numpy as np
import pytest

from wsod_lightning.annotation.confidence import confidence, confidence_of_absence


@pytest.mark.parametrize(
    ("mask", "logits", "expected"),
    [
        ([255, 255, 0, 0], [18, 18, -9, -9], 1),
        ([255, 255, 0, 0], [18, 2, -9, -9], 0.5),  # the network is unsure of half
        ([255, 255, 0, 0], [18, 18, 18, 18], 0.5),  # half of what it saw is gone
        ([255, 204, 51, 0], [18, 18, -9, -9], (9 / 11) ** 3),  # hazy
        ([255, 0, 0, 255], [18, -9, -9, 18], 0.5**0.5),  # in two parts
        ([255, 255, 0, 0], [-9, -9, 18, 18], 0),
        ([127, 0, 0, 0], [18, -9, -9, -9], 0),
    ],
)
def test_a_mask_is_trusted_if_it_is_sharp_and_the_network_is_sure_of_just_that(mask, logits, expected):
    larger = np.array([mask], np.uint8).repeat(3, 0).repeat(3, 1)
    assert confidence(larger, np.array([logits], np.float32)) == pytest.approx(expected, abs=1e-4)


def test_absent_words_keep_their_order_however_steep_the_logits():
    scores = [confidence_of_absence(np.array([peak, -999])) for peak in (1, -1, -50, -300)]
    assert scores[0] == 0 and scores == sorted(set(scores)) and scores[-1] < 1
