import io

import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from wsod_lightning.inference.png import save_png


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([(), (3,), (4,)]), st.sampled_from([1, 2, 256]))
def test_pillow_and_libpng_read_back_every_value(height, width, channels, levels):
    pixels = np.random.default_rng(0).integers(0, levels, (height, width, *channels), np.uint8)
    save_png(Image.fromarray(pixels), file := io.BytesIO(), "me", Image.Exif())
    np.testing.assert_array_equal(Image.open(file), pixels)
    decoded = cv2.imdecode(np.frombuffer(file.getvalue(), np.uint8), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(decoded[..., [2, 1, 0, 3][: channels[0]]] if channels else decoded, pixels)
