import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from wsod_lightning.data.composites import Composites, source, vary
from wsod_lightning.data.drawn_alpha import Canvas


def red_disc_on_green(radius=40):
    inside = np.hypot(*np.mgrid[-60:60, -80:80]) < radius
    return source(np.where(inside[..., None], np.uint8([220, 0, 0]), np.uint8([0, 220, 0])), inside * np.uint8(255))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), radius=st.sampled_from([2, 40, 95]))
def test_any_example_is_in_range_and_repeatable(seed, radius):
    composites = Composites([red_disc_on_green(radius)], real_share=0.3)
    for draw, spoil in (composites.outline_scene, Canvas.misplace), (composites.detail_scene, Canvas.coarsen):
        canvas, twin = (Canvas(np.random.default_rng(seed), 48) for _ in range(2))
        photo, alpha = vary(canvas, draw(canvas))
        np.testing.assert_array_equal(photo, vary(twin, draw(twin)).photo)
        assert (photo.shape, photo.dtype) == ((48, 48, 3), np.uint8)
        for values in alpha, spoil(canvas, photo, alpha):
            assert (values.shape, values.dtype) == ((48, 48), np.float32)
            assert -1e-5 <= values.min() <= values.max() <= 1 + 1e-5


def test_alpha_tells_the_colours_apart_better_than_its_rough_map_does():
    composites, canvas = Composites([red_disc_on_green()]), Canvas(np.random.default_rng(0), 96)
    errors = []
    for photo, alpha in (composites.outline_scene(canvas) for _ in range(30)):
        red = photo[..., 0] > photo[..., 1]
        errors.append([np.mean(red != (values > 0.5)) for values in (alpha, canvas.misplace(photo, alpha))])
    true, rough = np.median(errors, axis=0)
    assert 2 * true < rough < 0.2
