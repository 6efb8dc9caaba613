import pytest

from tests.inference.toys import Threshold, word_network
from wsod_lightning.inference.model_file import save_model


@pytest.fixture
def rgb_model(tmp_path):
    save_model(Threshold(), tmp_path / "rgb.safetensors")
    return tmp_path / "rgb.safetensors"


@pytest.fixture
def rgbd_model(tmp_path):
    save_model(Threshold(uses_depth=True), tmp_path / "rgbd.safetensors")
    return tmp_path / "rgbd.safetensors"


@pytest.fixture(scope="session")
def word_model(tiny, tmp_path_factory):
    save_model(word_network(tiny), path := tmp_path_factory.mktemp("words") / "model.safetensors")
    return path


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
