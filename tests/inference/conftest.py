import pytest

from tests.inference.toys import Threshold
from wsod_lightning.inference.model_file import save_model


@pytest.fixture
def rgb_model(tmp_path):
    save_model(Threshold(), tmp_path / "rgb.safetensors")
    return tmp_path / "rgb.safetensors"


@pytest.fixture
def rgbd_model(tmp_path):
    save_model(Threshold(uses_depth=True), tmp_path / "rgbd.safetensors")
    return tmp_path / "rgbd.safetensors"


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
