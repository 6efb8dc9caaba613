import shutil

import cv2
import numpy as np
import pytest
import torch

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.refiner import SHIPPED, load_refiner
from wsod_lightning.networks.refiner import Matte, RefinerNetworks
from wsod_lightning.training import refiner_module
from wsod_lightning.training.muon import orthogonalise
from wsod_lightning.training.refiner_module import RefinerModule, train_refiner

SETTINGS = {"lr": 0.007, "batch_size": 2, "accelerator": "cpu", "progress_bar": False}


@pytest.fixture
def pairs(tmp_path):
    random = np.random.default_rng(0)
    photos, labels = ([tmp_path / f"{kind}{index}.png" for index in range(3)] for kind in ("photo", "label"))
    for photo, label, radius in zip(photos, labels, (20, 30, 0), strict=True):
        inside = np.hypot(*np.mgrid[-45:45, -60:60]) < radius
        colours = np.where(inside[..., None], *random.integers(0, 230, (2, 3))) + random.integers(0, 20, (90, 120, 3))
        cv2.imwrite(str(photo), colours.astype(np.uint8))
        cv2.imwrite(str(label), inside * np.uint8(255))
    return photos, labels


def weights(checkpoint):
    return torch.load(checkpoint)["state_dict"]


def test_a_later_stage_goes_on_from_the_one_before(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(refiner_module, "export_refiner", lambda networks, out: shutil.copy(SHIPPED, out))
    assert train_refiner(*pairs, tmp_path / "run", steps=(2, 2), **SETTINGS) == tmp_path / "run" / "refiner.onnx"
    first, second = (weights(tmp_path / "run" / f"stage{index}.ckpt") for index in (0, 1))
    assert all(0 < (first[name] - second[name]).abs().max() < 0.01 for name in first)


def test_the_graph_computes_what_the_trained_network_does(pairs, tmp_path):
    graph = train_refiner(*pairs, tmp_path / "run", steps=[6], **SETTINGS | {"lr": 0.2})
    assert b".py" not in graph.read_bytes()
    networks = RefinerNetworks()
    torch.nn.ModuleDict({"networks": networks}).load_state_dict(weights(tmp_path / "run" / "stage0.ckpt"))
    photo, logits = cv2.imread(str(pairs[0][0]))[:80, :112], torch.linspace(-3, 3, 112).expand(80, 112)
    with torch.no_grad():
        pixels = torch.tensor(photo).permute(2, 0, 1)[None] / 255
        expected = Matte(networks.outline, reach=8)(pixels, logits.sigmoid()[None, None])[0, 0]
    assert (expected - logits.sigmoid()).abs().max() > 0.05
    np.testing.assert_allclose(load_refiner(str(graph))(photo, logits.numpy()), 255 * expected.numpy(), atol=0.6)


def test_a_stopped_run_goes_on_to_the_same_weights_but_not_with_other_settings(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(refiner_module, "EPOCH_STEPS", 2)
    monkeypatch.setattr(refiner_module, "export_refiner", lambda networks, out: None)
    seen = []

    def count(module, *_):
        seen.append(module.global_step)
        if len(seen) == 4:
            raise MemoryError

    monkeypatch.setattr(RefinerModule, "on_train_batch_start", count)
    with pytest.raises(MemoryError):
        train_refiner(*pairs, tmp_path / "stopped", steps=[5], **SETTINGS)
    for _ in range(2):
        train_refiner(*pairs, tmp_path / "stopped", steps=[5], **SETTINGS)
    assert seen == [0, 1, 2, 3, 2, 3, 4]
    train_refiner(*pairs, tmp_path / "whole", steps=[5], **SETTINGS)
    torch.testing.assert_close(
        *(weights(tmp_path / run / "stage0.ckpt") for run in ("stopped", "whole")), rtol=0, atol=0
    )
    with pytest.raises(WsodError, match="stage0.ckpt was trained with other"):
        train_refiner(*pairs, tmp_path / "whole", steps=[5], seed=1, **SETTINGS)


def test_labels_without_an_object_are_refused(pairs, tmp_path):
    photos, labels = pairs
    with pytest.raises(WsodError, match="empty or full"):
        train_refiner(photos[2:], labels[2:], tmp_path / "run", steps=[1], **SETTINGS)


@pytest.mark.parametrize("shape", [(16, 144), (48, 32), (32, 1)])
def test_an_update_has_every_singular_value_near_one(shape):
    values = torch.linalg.svdvals(orthogonalise(torch.randn(shape, generator=torch.Generator().manual_seed(0))))
    assert 0.6 < values.min() <= values.max() < 1.3
