import numpy as np
import pytest
from PIL import Image, ImageDraw
from safetensors import safe_open

from wsod_lightning import Predictor
from wsod_lightning.inference.metadata import read_header
from wsod_lightning.inference.ready_models import ready_model
from wsod_lightning.networks.weights import published_file


def test_the_ready_models_are_small_hear_words_and_learned_from_no_correction():
    paths = {depth: ready_model(depth) for depth in (False, True)}
    assert sum(path.stat().st_size for path in paths.values()) <= 15e6
    for depth, path in paths.items():
        with safe_open(path, framework="numpy") as file:
            header = read_header(file.metadata(), path)
            assert file.get_tensor("refiner.onnx").size > 0
        assert header["network"]["uses_depth"] == depth and "dog" in header["network"]["csel"]["vocabulary"]
        assert header["pretrained"]["checksum"] and header["clip_checksum"] and "corrections" not in header


@pytest.fixture(scope="module")
def predictor():
    try:
        published_file("facebook/dinov2-small", "model.safetensors")
    except OSError:
        pytest.skip("needs DINOv2 from huggingface.co")
    return Predictor.load(device="cpu", exact=True)


@pytest.mark.parametrize("depth", [None, np.zeros((300, 400), np.uint8)])
def test_a_plain_product_on_white_is_found_whole_and_white_alone_is_empty(predictor, depth):
    photo = Image.new("RGB", (400, 300), "white")
    assert not predictor(photo, depth).any()
    ImageDraw.Draw(photo).rectangle((120, 30, 280, 270), "firebrick")
    book = np.asarray(photo)[..., 2] < 255
    ImageDraw.Draw(photo).text((140, 80), "A BOOK", "gold", font_size=32)
    found = predictor(photo, depth) > 0.5
    assert (found & book).sum() / (found | book).sum() > 0.95
