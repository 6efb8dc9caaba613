import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.inference.toys import THRESHOLD, Threshold, sod_network
from wsod_lightning.cli import main
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import load_model, save_model
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.pyramid import PyramidDecoder
from wsod_lightning.networks.sod import SodNetwork


def forge(folder, spec, version=1):
    header = json.dumps({"format_version": version, "network": spec})
    save_file({"weight": torch.zeros(1)}, folder / "forged.safetensors", {"wsod_lightning": header})
    return folder / "forged.safetensors"


@pytest.mark.parametrize("damage", ["second half", "one bit", "a setting"])
def test_a_damaged_file_is_named(tmp_path, damage):
    save_model(sod_network("dino"), path := tmp_path / "model.safetensors")
    content = path.read_bytes()
    half = len(content) // 2
    path.write_bytes(
        {
            "second half": content[:half].ljust(len(content), b"\0"),
            "one bit": content[:-1] + bytes([content[-1] ^ 1]),
            "a setting": content.replace(b'\\"size\\": 56', b'\\"size\\": 70'),
        }[damage]
    )
    with pytest.raises(WsodError, match="model.safetensors is damaged"):
        load_model(path)


def test_a_file_may_hold_only_its_trained_parts(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny / "dino", "dino")
    backbone = DinoBackbone("dino", [2])
    backbone.blocks[1].norm1.bias.data += 1
    network = SodNetwork(backbone, PyramidDecoder(backbone.channels, 4), 56, False).eval()
    save_model(network, "whole.safetensors")
    assert main(["export", "whole.safetensors", "--out", "small.safetensors", "--without", "dino"]) == 0
    assert [name for name in load_file("small.safetensors") if "backbone" in name] == ["backbone.blocks.1.norm1.bias"]
    inputs = torch.rand(1, 3, 56, 56)
    assert torch.equal(load_model("small.safetensors")(inputs), network(inputs))

    save_file(
        {name: 2 * weight for name, weight in load_file(tiny / "dino/model.safetensors").items()},
        "dino/model.safetensors",
    )
    with pytest.raises(WsodError, match="weights of dino are not those"):
        load_model("small.safetensors")
    shutil.rmtree("dino")
    assert torch.equal(load_model("whole.safetensors")(inputs), network(inputs))


@pytest.mark.parametrize("kind", ["timm", "segformer", "dino"])
def test_a_network_comes_back_the_same(tmp_path, kind):
    network = sod_network(kind)
    save_model(network, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    inputs = torch.rand(2, 3 + network.uses_depth, 56, 56)
    assert torch.equal(loaded(inputs), network(inputs))
    assert not any(module.training for module in loaded.modules())
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]


def test_a_fast_model_opens_without_the_large_libraries(tmp_path):
    save_model(sod_network("dino"), tmp_path / "model.safetensors")
    script = "import sys, wsod_lightning; wsod_lightning.Predictor.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.safetensors"], text=True).split()
    assert "torch" in loaded and not {"timm", "transformers", "lightning", "open_clip"} & set(loaded)


def test_an_outside_class_needs_to_be_allowed(rgb_model):
    with pytest.raises(WsodError, match=f"--allow {THRESHOLD}"):
        load_model(rgb_model)
    assert isinstance(load_model(rgb_model, allow=[THRESHOLD]), Threshold)


def test_an_outside_module_is_not_even_imported(tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("class Network: ...")
    monkeypatch.syspath_prepend(tmp_path)
    spec = {"_target_": "wsod_lightning.networks.sod.SodNetwork", "backbone": {"_target_": "stranger.Network"}}
    with pytest.raises(WsodError, match="stranger.Network is not one of this package's"):
        load_model(forge(tmp_path, spec))
    assert "stranger" not in sys.modules


@pytest.mark.parametrize("name", ["builtins.dict", "wsod_lightning.networks.layers.conv_block"])
def test_only_module_classes_are_called_even_if_allowed(tmp_path, name):
    with pytest.raises(WsodError, match="not a torch.nn.Module class"):
        load_model(forge(tmp_path, {"_target_": name}), allow=[name])


@pytest.mark.parametrize(
    ("backbone", "arguments"),
    [
        ("backbones.TimmBackbone", {"name": "resnet18"}),
        ("backbones.TimmBackbone", {"name": "hf-hub:someone/model", "pretrained": False}),
        ("backbones.SegformerBackbone", {"name": "someone/model"}),
        ("dino.DinoBackbone", {"name": "someone/model"}),
    ],
)
def test_a_file_cannot_start_a_download(tmp_path, monkeypatch, backbone, arguments):
    target = f"wsod_lightning.networks.{backbone}"
    monkeypatch.setattr(f"{target}.__init__", lambda *_, **__: pytest.fail("the backbone was built"))
    with pytest.raises(WsodError, match="must hold its own"):
        load_model(forge(tmp_path, {"_target_": target, **arguments}))


@pytest.mark.parametrize(
    ("kind", "section", "key"),
    [
        ("timm", "options", "checkpoint_path"),
        ("segformer", "architecture", "attn_implementation"),
        ("dino", "architecture", "_attn_implementation"),
    ],
)
def test_a_file_cannot_have_a_library_open_other_weights_or_code(tmp_path, monkeypatch, kind, section, key):
    network = sod_network(kind)
    spec = network.spec()
    spec["backbone"][section] = {**spec["backbone"][section], key: "absent"}  # either library would raise on it
    monkeypatch.setattr(network, "spec", lambda: spec)
    save_model(network, tmp_path / "model.safetensors")
    inputs = torch.rand(1, 3 + network.uses_depth, 56, 56)
    assert torch.equal(load_model(tmp_path / "model.safetensors")(inputs), network(inputs))


def test_an_unknown_version_is_named(tmp_path):
    with pytest.raises(WsodError, match="forged.safetensors has format version 99"):
        load_model(forge(tmp_path, {}, version=99))


def test_weights_that_do_not_fit_are_refused(tmp_path):
    with pytest.raises(WsodError, match="pick.weight"):
        load_model(forge(tmp_path, Threshold().spec()), allow=[THRESHOLD])


def test_other_files_are_refused_by_name(tmp_path, rgb_model):
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign.safetensors")
    rgb_model.write_bytes(rgb_model.read_bytes()[:-3])
    for path in (tmp_path / "foreign.safetensors", tmp_path / "absent.safetensors", rgb_model, forge(tmp_path, None)):
        with pytest.raises(WsodError, match=path.name):
            load_model(path)
