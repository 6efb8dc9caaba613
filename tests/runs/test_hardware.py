from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.processes import assert_same_outcome
from wsod_lightning import Predictor
from wsod_lightning.data.folders import find_samples
from wsod_lightning.networks.devices import pick_device
from wsod_lightning.training.hardware import default_precision, loader_workers

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


@pytest.mark.parametrize(("bfloat", "expected"), [(True, "bf16-mixed"), (False, "16-mixed")])
def test_a_card_changes_the_defaults_unless_the_cpu_is_asked_for(monkeypatch, bfloat, expected):
    card, cpu = torch.device("cuda"), torch.device("cpu")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bfloat)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=1e10))
    assert default_precision(card) == expected and loader_workers(card) > 0
    assert default_precision(cpu) == "32-true" and loader_workers(cpu) == 0


@pytest.fixture
def two_cards(monkeypatch):
    """Returns the devices that were tried, of which the first is too old for this build of PyTorch."""
    tried, ones = [], torch.ones

    def on_card(*shape, device=None, **more):
        if str(device).startswith("cuda"):
            tried.append(device)
        if device == "cuda:0":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return ones(*shape, **more)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", on_card)
    return tried


def test_a_card_that_this_build_does_not_support_is_named_before_any_work(launch, two_cards):
    with pytest.raises(SystemExit, match="no kernel image.*trainer.accelerator=cpu"):
        launch("rgb_fast", "trainer.accelerator=auto")
    assert two_cards == ["cuda:0"] and not Path("cache").exists()


def test_each_process_takes_its_own_card(two_cards, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert pick_device() == torch.device("cuda:1")


def test_a_compiled_network_learns_and_saves_the_same(launch):
    settings, graphs = ["rgb_small", "update=self", "crf=off", "trainer.max_epochs=1", "data.batch_size=4"], []
    launch(*settings, "run_dir=eager")
    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph.forward):
        launch(*settings, "network.compile=true")
    assert len(graphs) == 1  # not again for the short batch, or for the refresh
    assert_same_outcome(Path("eager"), Path("run"))


@needs_gpu
@pytest.mark.parametrize("experiment", ["rgbd", "rgbd_fast", "cmsalgan"])
def test_a_run_moves_from_the_cpu_to_a_card_and_predicts_alike_on_both(launch, scenes, experiment):
    launch(experiment)
    results = launch(experiment, "trainer.accelerator=cuda", "trainer.max_epochs=4", f"data.test={scenes / 'test'}")
    assert results["model_epoch"] == 4
    sample = find_samples(scenes / "test", depth=True)[0]
    maps = [Predictor.load("run/model.safetensors", device)(sample.image, sample.depth) for device in ("cpu", "cuda")]
    assert np.abs(maps[0] - maps[1]).mean() < 0.02


@needs_gpu
def test_a_model_that_learned_words_and_collages_on_a_card_hears_alike_on_both(launch, scenes):
    launch("rgb_best", "trainer.accelerator=cuda")
    photo = find_samples(scenes / "test", depth=False)[0].image
    models = [Predictor.load("run/model.safetensors", device, exact=True) for device in ("cpu", "cuda")]
    logits = [model.word_logits([model.read(photo).network_input], [["cup", "tree"]])[0] for model in models]
    np.testing.assert_allclose(*logits, atol=0.1)
    assert Predictor.load("run/model.safetensors", "cuda")(photo, prompt="cup").shape == models[0](photo).shape


@needs_gpu
@pytest.mark.parametrize("experiment", ["rgbd", "rgbd_fast"])
def test_a_compiled_run_on_a_card_refreshes_its_labels(launch, experiment):
    results = launch(experiment, "trainer.accelerator=cuda", "network.compile=true")
    assert [row["round"] for row in results["pseudo_labels"]] == [0, 1, 2]
