import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from tests.inference.toys import THRESHOLD, Threshold, overlap, save, scene, sod_network
from wsod_lightning import Predictor
from wsod_lightning.cli import main
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.inference.onnx_runtime import OnnxRuntime
from wsod_lightning.inference.sessions import Graph
from wsod_lightning.networks.backbones import SegformerBackbone
from wsod_lightning.networks.pyramid import PyramidDecoder
from wsod_lightning.networks.sod import SodNetwork

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text()


def export(model, out, *options):
    return main(["export", str(model), "--out", str(out), "--allow", THRESHOLD, *options])


def test_an_export_gives_pytorchs_logits_for_any_batch(tmp_path):
    model, out = tmp_path / "model.safetensors", tmp_path / "model.onnx"
    save_model(sod_network("dino"), model)
    assert export(model, out) == 0
    inputs = np.random.default_rng(0).integers(0, 256, (5, 3, 56, 56), np.uint8)
    expected = Predictor.load(model, "cpu").runtime(inputs)
    np.testing.assert_allclose(Predictor.load(out).runtime(inputs), expected, atol=1e-5)
    onnx.utils.extract_model(
        out, tmp_path / "coarse.onnx", ["image"], ["logits"], infer_shapes=False
    )  # as in the changelog
    (batched,) = onnxruntime.InferenceSession(tmp_path / "coarse.onnx").run(None, {"image": inputs / np.float32(255)})
    np.testing.assert_allclose(batched[:, 0], expected, atol=1e-5)
    assert b"site-packages" not in out.read_bytes()
    with pytest.raises(WsodError, match="cannot use the device 'mps'"):
        Predictor.load(out, "mps")


@pytest.mark.parametrize("refine", ["--refine", "--no-refine"])
@pytest.mark.parametrize("size", [(96, 160), (700, 500), (33, 20)])
def test_the_documented_lines_need_only_the_export(rgb_model, tmp_path, monkeypatch, size, refine):
    monkeypatch.chdir(tmp_path)
    assert export(rgb_model, "model.onnx", refine) == 0
    Image.fromarray(scene(*size)[0]).save("photo.jpg", quality=100)
    (lines,) = re.findall(r"```python\n(import numpy as np\nimport onnxruntime.*?)```", PAGE, re.DOTALL)
    assert "wsod" not in lines
    exec(lines, names := {})
    expected = Predictor.load(rgb_model, allow=[THRESHOLD], refine=refine == "--refine")("photo.jpg")
    assert names["alpha"].dtype == np.uint8 and np.abs(names["alpha"] / 255 - expected).mean() < 0.003
    np.testing.assert_allclose(Predictor.load("model.onnx")("photo.jpg"), expected, atol=0.01)


def test_an_export_takes_depth_of_any_size(rgbd_model, tmp_path):
    assert export(rgbd_model, tmp_path / "model.onnx") == 0
    photo, mask = scene()
    inputs = {"photo": 0 * photo, "depth": mask[::2, ::2].astype(np.float32)}
    assert overlap(onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[0], mask) > 0.95


def test_only_an_export_is_replaced_unasked_and_a_damaged_one_is_named(rgb_model, tmp_path, capsys):
    (out := tmp_path / "model.onnx").write_text("mine")
    assert export(rgb_model, out) == 1 and out.read_text() == "mine" and "--overwrite" in capsys.readouterr().err
    assert export(rgb_model, out, "--overwrite") == export(rgb_model, out) == 0
    out.write_bytes(out.read_bytes().replace(np.float32(40).tobytes(), bytes(4)))
    with pytest.raises(WsodError, match="model.onnx is damaged"):
        Predictor.load(out)


def test_cuda_libraries_are_loaded_before_a_session_needs_them(monkeypatch):
    calls = []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("preload"))
    assert Graph(b"", "a model", "auto").providers[0][0] == "CUDAExecutionProvider" and calls == ["preload"]


def test_the_papers_network_exports_with_its_depth_and_in_int8(tiny, tmp_path):
    backbone = SegformerBackbone(str(tiny / "segformer"))
    model, out = tmp_path / "model.safetensors", tmp_path / "model.onnx"
    save_model(SodNetwork(backbone, PyramidDecoder(backbone.channels, 4), 64, True, "random"), model)
    assert export(model, out, "--int8") == 0
    photo, depth = scene()
    np.testing.assert_allclose(
        *(Predictor.load(path, "cpu")(photo, depth * np.uint8(255)) for path in (model, out)), atol=0.02
    )


def test_an_int8_export_describes_itself_and_runs_without_pytorch(tmp_path, rgbd_model):
    out = tmp_path / "export/model.onnx"
    assert export(rgbd_model, out, "--int8") == 0
    assert list(out.parent.iterdir()) == [out]
    graph = onnx.load(out)
    header = json.loads({entry.key: entry.value for entry in graph.metadata_props}["wsod_lightning"])
    assert (header["format_version"], header["int8"], header["refiner"]) == (2, True, False)
    weights = [onnx.numpy_helper.to_array(tensor) for tensor in graph.graph.initializer]
    assert max(np.abs(weight).max() for weight in weights if weight.dtype == np.int8) in (63, 64)

    photo, mask = scene()
    save(tmp_path / "set/RGB/a.png", photo)
    save(tmp_path / "set/depth/a.png", mask * np.uint8(255))
    script = "import sys, wsod_lightning.cli as cli; assert cli.main() == 0; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "predict", out, tmp_path / "set", "--out", out.parent], check=True)
    assert overlap(np.array(Image.open(out.parent / "a.png")), mask) > 0.95


def test_int8_leaves_no_linear_layer_in_float_and_no_map_depends_on_its_batch(tmp_path, monkeypatch):
    model, out = tmp_path / "model.safetensors", tmp_path / "model.onnx"
    network = sod_network("dino", hidden_size=128)  # wide enough that the exporter leaves shared weights unfolded
    save_model(network, model)
    assert export(model, out, "--int8") == 0
    kinds = [node.op_type for node in onnx.load(out).graph.node]
    assert kinds.count("MatMul") == 2 * len(network.backbone.blocks) + 2  # attention's products, and the class token's

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    runtime, inputs = OnnxRuntime(out), np.random.default_rng(0).integers(0, 256, (3, 3, 56, 56), np.uint8)
    np.testing.assert_allclose(runtime(inputs), [runtime(one[None])[0] for one in inputs], atol=1e-5)


def test_an_export_that_disagrees_is_not_kept(tmp_path, rgb_model, monkeypatch, capsys):
    run = OnnxRuntime.__call__
    monkeypatch.setattr(OnnxRuntime, "__call__", lambda self, inputs: -run(self, inputs))
    out = tmp_path / "model.onnx"
    out.write_text("an earlier export")
    assert export(rgb_model, out, "--overwrite") == 1
    assert "differs from PyTorch" in capsys.readouterr().err
    assert out.read_text() == "an earlier export"
    assert set(tmp_path.iterdir()) == {rgb_model, out}


def test_one_scene_that_tips_over_does_not_stop_an_export(tmp_path, rgb_model, monkeypatch):
    run = OnnxRuntime.__call__
    monkeypatch.setattr(
        OnnxRuntime, "__call__", lambda self, inputs: run(self, inputs) * np.reshape([1, -1, 1], (3, 1, 1))
    )
    assert export(rgb_model, tmp_path / "model.onnx") == 0


def test_int8_with_nothing_to_quantise_is_refused(tmp_path, capsys):
    save_model(Threshold(linear=False), tmp_path / "model.safetensors")
    assert export(tmp_path / "model.safetensors", tmp_path / "model.onnx", "--int8") == 1
    assert "no linear layers" in capsys.readouterr().err
    assert not (tmp_path / "model.onnx").exists()


def test_the_model_file_cannot_be_overwritten(rgb_model, capsys):
    assert export(rgb_model, rgb_model) == 1
    assert "does not end in .onnx" in capsys.readouterr().err
