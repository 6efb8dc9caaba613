import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.inference.commands import contents, read
from tests.inference.toys import save, scene, word_network
from wsod_lightning import Predictor
from wsod_lightning.cli import main
from wsod_lightning.errors import WsodError
from wsod_lightning.inference import conversion, fast_runtime, graph_cache, ready_models
from wsod_lightning.inference.graph_runtime import GraphRuntime
from wsod_lightning.inference.model_file import read_model, save_model
from wsod_lightning.inference.torch_runtime import TorchRuntime

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PHOTO, MASK = scene()


@pytest.fixture
def converting(monkeypatch):
    """Tiny models are converted too. It lists those that were."""
    done, convert = [], conversion.convert_model
    monkeypatch.setattr(fast_runtime, "NARROWEST", 0)
    monkeypatch.setattr(conversion, "convert_model", lambda path: done.append(path) or convert(path))
    return done


@pytest.fixture
def ready(tiny, in_tmp_path, monkeypatch):
    """Made as the real ones are. Their pretrained parts are copies."""
    shutil.copytree(tiny, published := Path("published").resolve())
    monkeypatch.setattr(ready_models, "FOLDER", Path("ready"))
    for name in "rgb", "rgbd":
        save_model(word_network(published, name == "rgbd"), f"{name}.safetensors")
        small = ["--out", f"ready/{name}.safetensors", "--without", str(published / "dino"), "--half"]
        assert main(["export", f"{name}.safetensors", *small]) == 0


@pytest.mark.parametrize(("name", "uses_depth"), [("ready", False), ("ready-rgbd", True)])
def test_a_ready_model_is_exported_by_its_name(ready, name, uses_depth):
    assert main(["export", name, "--out", "model.onnx"]) == 0
    assert Predictor.load("model.onnx").uses_depth == uses_depth


def test_a_datasets_own_depth_chooses_the_ready_model_with_depth(ready, scenes):
    for out, arguments in {"own": [""], "given": ["", "--depth", str(scenes / "test/depth")], "none": ["RGB"]}.items():
        assert main(["predict", str(scenes / "test" / arguments[0]), *arguments[1:], "--out", out, "--exact"]) == 0
    assert contents("own") == contents("given") != contents("none")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "a.png"], "no model file at run"),
        (["a.png", "rgb.safetensors"], "Name one model, before them"),
        (["a.png", "--depth", "absent.png"], "no depth map or folder at absent.png"),
    ],
)
def test_a_mistaken_command_does_not_fall_back_on_the_ready_model(ready, capsys, arguments, message):
    save(Path("a.png"), PHOTO), save(Path("run/panels/round_00.png"), PHOTO), Path("run/run.json").touch()
    assert main(["predict", *arguments, "--out", "out"]) == 1
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_the_second_command_needs_neither_pytorch_nor_the_pretrained_files(ready, converting):
    photo = str(save(Path("a.png"), PHOTO))
    assert main(["predict", photo, "--out", "first.png", "--device", "cpu"]) == 0
    assert main(["predict", photo, "--out", "dog.png", "--device", "cpu", "--prompt", "dog"]) == 0
    exact = Predictor.load(None, "cpu", exact=True)
    expected = {"first.png": exact(PHOTO), "cat.png": exact(PHOTO, prompt="cat")}
    assert isinstance(exact.runtime, TorchRuntime) and len(converting) == 1
    shutil.rmtree("published/dino")
    script = """
import pathlib, sys
from wsod_lightning.cli import main
from wsod_lightning.inference import fast_runtime, ready_models
fast_runtime.NARROWEST, ready_models.FOLDER = 0, pathlib.Path("ready")
assert main("predict a.png --device cpu --out second.png".split()) == 0 and "tokenizers" not in sys.modules
assert main("predict a.png --device cpu --out cat.png --prompt cat".split()) == 0 and "torch" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
    np.testing.assert_array_equal(read("first.png"), read("second.png"))
    for name, saliency in expected.items():
        assert np.abs(read(name) / 255 - saliency).mean() < 0.05


def test_a_conversion_is_used_only_whole_and_for_its_own_model_and_code(tiny, converting, monkeypatch):
    def saliency():
        predictor = Predictor.load("model.safetensors", "cpu")
        assert isinstance(predictor.runtime, GraphRuntime)
        return predictor(PHOTO, MASK * np.uint8(255))

    save_model(network := word_network(tiny, uses_depth=True), "model.safetensors")
    first = saliency()
    (kept,) = Path(os.environ["WSOD_CACHE_DIR"]).glob("runtimes/*/network")
    kept.write_bytes(kept.read_bytes()[:-9] + bytes(9))
    np.testing.assert_array_equal([saliency(), saliency()], [first, first])
    assert len(converting) == 2
    network.decoder.at_half.head.bias.data += 1
    save_model(network, "model.safetensors")
    assert (saliency() > first).all()
    monkeypatch.setattr(graph_cache, "_code", lambda: ["of another release"])
    saliency()
    assert len(converting) == 4


def test_a_cache_that_cannot_be_written_is_named(word_model, converting, monkeypatch, caplog):
    monkeypatch.setenv("WSOD_CACHE_DIR", str(save(Path("a.png"), PHOTO)))
    assert Predictor.load(word_model, "cpu")(PHOTO).shape == MASK.shape
    assert "Cannot write a.png/runtimes" in caplog.text and len(converting) == 1


def test_a_conversion_that_disagrees_is_not_used(word_model, converting, monkeypatch, caplog):
    monkeypatch.setattr(conversion, "INT8_TOLERANCE", 0)
    assert isinstance(Predictor.load(word_model, "cpu").runtime, TorchRuntime)
    assert "differs from PyTorch" in caplog.text and not list(Path(os.environ["WSOD_CACHE_DIR"]).iterdir())


def test_depth_chooses_the_ready_model(ready):
    depth, predictor = save(Path("depth.png"), MASK * np.uint8(255)), Predictor.load(device="cpu")
    for name, arguments in ("rgb", [PHOTO]), ("rgbd", [PHOTO, depth]):
        whole = Predictor.load(f"{name}.safetensors", "cpu")
        np.testing.assert_allclose(predictor(*arguments), whole(*arguments), atol=2e-3)
    assert (
        main(["predict", str(save(Path("a.png"), PHOTO)), "--depth", "depth.png", "--out", "out", "--device=cpu"]) == 0
    )
    np.testing.assert_allclose(read("out/a.png") / 255, predictor(PHOTO, depth), atol=2e-3)


def test_a_ready_file_holds_trained_parts_in_half_precision_and_checks_its_clip(ready):
    tensors = read_model(Path("ready/rgb.safetensors"))[1]
    assert {name.partition(".")[0] for name in tensors} == {"decoder", "csel"}
    assert {tensor.dtype for tensor in tensors.values() if tensor.ndim > 1} == {torch.float16}
    weights = Path("published/clip-vit/open_clip_model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(WsodError, match="weights of CLIP .* are not those"):
        Predictor.load()(PHOTO, prompt="dog")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["a.png"], "ready model .*rgb.safetensors is missing"),
        (["absent", "a.png"], "no model, image or folder at absent"),
        (["model.onnx"], "no image follows it"),
        (["last.ckpt", "a.png"], "no model file at last.ckpt"),
    ],
)
def test_the_first_path_is_a_model_only_by_its_name(paths, message, monkeypatch, capsys):
    monkeypatch.setattr(ready_models, "FOLDER", Path("ready"))
    save(Path("a.png"), PHOTO)
    assert main(["predict", *paths, "--out", "out"]) == 1
    assert re.search(message, capsys.readouterr().err)
