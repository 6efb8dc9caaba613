import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.inference.toys import THRESHOLD, overlap, save, scene
from wsod_lightning import Predictor
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.maps import saliency_map


def test_a_map_is_the_sigmoid_of_bilinear_logits():
    logits = 30 * torch.randn(1, 1, 9, 7, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.interpolate(logits, (40, 61), mode="bilinear").sigmoid()[0, 0]
    np.testing.assert_allclose(saliency_map(logits[0, 0].numpy(), (40, 61)), expected, atol=1e-4)


def test_extreme_logits_give_zero_and_one_and_are_left_alone():
    logits = np.array([[-1e4, 1e4]], np.float32)
    assert saliency_map(logits, (1, 2)).tolist() == [[0, 1]]
    assert logits.tolist() == [[-1e4, 1e4]]


def test_every_form_of_a_photo_gives_the_same_map(tmp_path, rgb_model):
    photo, mask = scene()
    predictor = Predictor.load(str(rgb_model), allow=[THRESHOLD])
    saliency = predictor(photo)
    assert saliency.dtype == np.float32
    assert overlap(saliency, mask) > 0.95
    path = save(tmp_path / "a.png", photo)
    for source in (Image.fromarray(photo), path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes())):
        np.testing.assert_array_equal(predictor(source), saliency)


def test_streams_that_cannot_go_back_are_read(tmp_path, rgbd_model):
    photo, mask = scene()
    paths = save(tmp_path / "a.png", photo), save(tmp_path / "d.png", np.where(mask, 900, 4000).astype(np.uint16))
    predictor = Predictor.load(rgbd_model, allow=[THRESHOLD])
    streams = (SimpleNamespace(read=io.BytesIO(path.read_bytes()).read) for path in paths)
    assert predictor.cutout(*streams) == predictor.cutout(*paths)


def test_bytes_that_are_no_picture_get_a_short_message(rgb_model):
    with pytest.raises(WsodError, match="^Cannot read .{,300}$"):
        Predictor.load(rgb_model, allow=[THRESHOLD])(b"junk" * 10_000)


def test_depth_reaches_the_network_in_either_convention(rgbd_model):
    photo, mask = scene()
    predictor = Predictor.load(rgbd_model, allow=[THRESHOLD])
    near_bright, millimetres = mask * np.uint8(200), np.where(mask, 900, 4000).astype(np.uint16)[::2, ::2]
    for depth in (near_bright, millimetres):
        assert overlap(predictor(np.zeros_like(photo), depth), mask) > 0.95


def test_depth_is_neither_guessed_nor_ignored(rgb_model, rgbd_model):
    photo, _ = scene()
    with pytest.raises(WsodError, match="RGB-D model"):
        Predictor.load(rgbd_model, allow=[THRESHOLD])(photo)
    with pytest.raises(WsodError, match="would ignore depth"):
        Predictor.load(rgb_model, allow=[THRESHOLD])(photo, photo[..., 0])


@pytest.mark.parametrize("name", ["last.ckpt", "model.onnx", "model.safetensors"])
def test_a_missing_or_wrong_model_is_named(tmp_path, name):
    with pytest.raises(WsodError, match=f"no model file at .*{name}"):
        Predictor.load(tmp_path / name)
    (tmp_path / name).write_text("not a model")
    with pytest.raises(WsodError, match=name):
        Predictor.load(tmp_path / name)


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_a_missing_device_is_named(rgb_model, device):
    with pytest.raises(WsodError, match=f"cannot use the device '{device}'"):
        Predictor.load(rgb_model, device, allow=[THRESHOLD])
