from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.processes import assert_same_outcome
from wsod_lightning import Predictor
from wsod_lightning.data.folders import find_samples
from wsod_lightning.training.hardware import default_precision, loader_workers

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


@pytest.mark.parametrize(("bfloat", "expected"), [(True, "bf16-mixed"), (False, "16-mixed")])
def test_a_card_changes_the_defaults_unless_the_cpu_is_asked_for(monkeypatch, bfloat, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bfloat)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=1e10))
    assert default_precision("auto") == expected and loader_workers("auto") > 0
    assert default_precision("cpu") == "32-true" and loader_workers("cpu") == 0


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
@pytest.mark.parametrize("experiment", ["rgbd", "rgbd_fast"])
def test_a_compiled_run_on_a_card_refreshes_its_labels(launch, experiment):
    results = launch(experiment, "trainer.accelerator=cuda", "network.compile=true")
    assert [row["round"] for row in results["pseudo_labels"]] == [0, 1, 2]
