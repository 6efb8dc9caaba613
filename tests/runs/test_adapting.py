"""`init` and `data.corrected`, through the real entry point."""

import json
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.runs.reviews import annotate, review, stripe
from tests.tiny import settings_of
from wsod_lightning import cli
from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.data.folders import find_masks
from wsod_lightning.data.images import write_png
from wsod_lightning.data.masks import read_map
from wsod_lightning.data.preprocess import resize
from wsod_lightning.inference import ready_models
from wsod_lightning.inference.model_file import load_model, save_model
from wsod_lightning.pseudo_labels.discovery import Discovery
from wsod_lightning.runs.assembly import build_listener, build_network, start_from

A, B, C, *_ = NAMES = [f"scene-0-000{number}" for number in range(6)]
MODEL = Path("ready/rgb.safetensors")


@pytest.fixture
def ready(command, monkeypatch):
    """Saves a tiny model of these settings as the ready one."""
    monkeypatch.setattr(ready_models, "FOLDER", MODEL.parent.resolve())

    def save(experiment, *overrides):
        settings = settings_of(*command(experiment, "seed=7", *overrides))
        network = build_network(settings)
        if settings.words:
            build_listener(settings, network, ["heron"])
        save_model(network, MODEL)
        return load_model(MODEL)

    return save


def test_a_review_teaches_the_ready_model(launch, ready, scenes, monkeypatch, capsys):
    before = ready("rgb_fast").decoder.tokens
    monkeypatch.setattr(Discovery, "__call__", Mock(side_effect=AssertionError))
    shutil.copytree(scenes / "train" / "RGB", "photos")
    annotate({name: ["cat", "dog"] if name == A else ["cat"] for name in NAMES})
    review(A, "dog", "accepted", word="wolf")
    review(B, "cat", "accepted", drawn=stripe(2))
    review(C, "cat", "rejected")
    command = "rgb_fast", "data.train=photos", "init=ready", "data.corrected=dataset"
    results = launch(*command)

    assert results["corrections"] == {"drawn": 1, "accepted": 1, "rejected": 1, "reworded": 1, "inherited": 0}
    assert (results["training_images"], results["model_labelled"], len(results["pseudo_labels"])) == (5, 0, 3)
    assert "1 drawn, 1 accepted, 1 rejected" in capsys.readouterr().out
    assert C not in find_masks("run/pseudo_labels")
    for path, mask in (f"word_labels/wolf/{A}.png", stripe(1)), (f"pseudo_labels/{B}.png", stripe(2)):
        np.testing.assert_array_equal(label := read_map(Path("run", path)), resize(mask, label.shape))
    assert {entry.image for entry in open_dataset("run").entries if entry.confidence == 1} == {A, B}
    after = load_model("run/model.safetensors")
    assert after.csel.vocabulary == ["cat", "heron", "wolf"]
    convolution, norm, _ = after.decoder.tokens
    assert torch.equal(norm.running_mean, before[1].running_mean) and not torch.equal(
        convolution.weight, before[0].weight
    )

    tested = f"data.test={scenes / 'test'}"
    launch("rgb_fast", "init=run/model.safetensors", "run_dir=second", "trainer.max_epochs=0", tested)
    assert json.loads(Path("second/results.json").read_text())["corrections"]["inherited"] == 2
    assert cli.main(["report", "second", "--out", "report"]) == 0
    assert "2 learned by the model that it started from" in Path("report/table.md").read_text()

    review(NAMES[3], "cat", "accepted")
    with pytest.raises(SystemExit, match="another run:\n  corrections"):
        launch(*command)


def test_without_training_the_model_and_its_maps_are_those_of_init(launch, ready, scenes):
    before = ready("rgb_fast", "words=none", "refiner=none")
    shutil.copytree(scenes / "val", "seen")
    data = "data.train=seen", "data.test=seen"
    launch("rgb_fast", f"init={MODEL}", "trainer.max_epochs=0", "refiner=none", *data)
    after = load_model("run/model.safetensors")
    assert after.csel and all(torch.equal(after.state_dict()[name], each) for name, each in before.state_dict().items())
    for name, label in find_masks("run/pseudo_labels").items():
        assert np.abs(read_map(label) / 255 - read_map(f"run/predictions/seen/{name}.png") / 255).mean() < 0.01


def test_the_first_labels_are_a_weighted_mean_of_the_models_and_fresh_ones(launch, ready):
    def first_label(name, *overrides):
        launch("rgbd_fast", "trainer.max_epochs=0", "refiner=none", f"run_dir={name}", *overrides)
        return read_map(Path(name, "pseudo_labels", f"{A}.png")) / 255

    ready("rgb_fast")
    own, fresh = first_label("own", f"init={MODEL}"), first_label("fresh")
    blended = first_label("blended", f"init={MODEL}", "pseudo_labels.fresh_share=0.25")
    assert np.abs(own - fresh).max() > 0.1
    np.testing.assert_allclose(blended, 0.75 * own + 0.25 * fresh, atol=0.01)


def test_a_kept_csel_comes_along_as_it_was(launch, ready):
    before = ready("rgb_fast")
    launch("rgbd_fast", f"init={MODEL}", "words=none", "network.keep_csel=true")
    after = load_model("run/model.safetensors")
    torch.testing.assert_close(after.csel.state_dict(), before.csel.state_dict(), atol=0, rtol=0)
    assert after.csel.spec() == before.csel.spec() and after.fusion.inlet.weight.any()
    for wrong in ["words=none"], [f"init={MODEL}"]:
        with pytest.raises(SystemExit, match="keep_csel needs"):
            launch("rgb_fast", "network.keep_csel=true", *wrong)


@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [("fast", []), ("fast", ["network.fusion=after_trunk"]), ("small", ["network.fusion=random"])],
)
def test_an_rgb_model_starts_an_rgbd_network_that_ignores_depth_at_first(command, ready, recipe, overrides):
    model, settings = ready(f"rgb_{recipe}"), settings_of(*command(f"rgbd_{recipe}", *overrides))
    start_from(MODEL, network := build_network(settings), settings)
    image = torch.rand(2, 4, 70, 70)
    torch.testing.assert_close(network.eval()(image), model(image[:, :3]), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("trained", "overrides", "message"),
    [
        (["rgbd_fast"], [], "uses_depth: the model has True, and the recipe False"),
        (["rgb_fast", "backbone.layers=[0,2]"], [], r"backbone.layers: the model has \[0, 2\]"),
        (["rgb_small"], [], "backbone._target_.*TimmBackbone"),
        (["rgb_fast"], ["words.clip_pretrained=other"], "another CLIP"),
        (["rgb_fast"], ["init=model.onnx"], "no .safetensors file"),
    ],
)
def test_any_other_mismatch_is_named(launch, ready, trained, overrides, message):
    ready(*trained)
    with pytest.raises(SystemExit, match=message):
        launch("rgb_fast", "init=ready", *overrides)


def test_two_processes_hold_the_same_corrections(command):
    write_png(Path(f"drawn/{B}.png"), stripe(2))
    arguments = command("rgb_small", "data.corrected=drawn", "trainer.devices=2", "update=self", "crf=off")
    subprocess.run([sys.executable, "-m", "wsod_lightning", *arguments], check=True)
    (block,) = torch.load("run/last.ckpt")["SaliencyData"]["pseudo_labels"]
    labels = np.frombuffer(zlib.decompress(block.numpy().data), np.uint8).reshape(6, 70, 70)
    np.testing.assert_array_equal(labels[1], resize(stripe(2), (70, 70)))
