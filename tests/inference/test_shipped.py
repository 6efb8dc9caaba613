from safetensors import safe_open

from wsod_lightning.inference.metadata import read_header
from wsod_lightning.inference.ready_models import ready_model


def test_the_ready_models_are_small_hear_words_and_learned_from_no_correction():
    paths = {depth: ready_model(depth) for depth in (False, True)}
    assert sum(path.stat().st_size for path in paths.values()) <= 15e6
    for depth, path in paths.items():
        with safe_open(path, framework="numpy") as file:
            header = read_header(file.metadata(), path)
            assert file.get_tensor("refiner.onnx").size > 0
        assert header["network"]["uses_depth"] == depth and "dog" in header["network"]["csel"]["vocabulary"]
        assert header["pretrained"]["checksum"] and header["clip_checksum"] and "corrections" not in header
