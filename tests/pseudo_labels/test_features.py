import pytest
import torch

from wsod_lightning.data.image_set import unit_range, unpack
from wsod_lightning.networks import precision
from wsod_lightning.networks.backbones import DinoBackbone
from wsod_lightning.networks.layers import Normalise
from wsod_lightning.networks.weights import weights_digest
from wsod_lightning.pseudo_labels.features import backbone_features


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 0.003), (True, 0.05)])
def test_cached_features_are_the_backbones_own_and_leave_its_weights(
    tiny, training_set, monkeypatch, bfloat16, tolerance
):
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: bfloat16)
    backbone = DinoBackbone(str(tiny / "dino"), [1, 2]).freeze()
    before = weights_digest(backbone)
    cached = unpack(backbone_features(backbone, training_set, torch.device("cpu"))[2])
    assert weights_digest(backbone) == before
    photo = unit_range(training_set[2]["inputs"][None, :3])
    for found, expected in zip(cached, backbone(Normalise(backbone.mean, backbone.std)(photo)), strict=True):
        torch.testing.assert_close(found.float().permute(2, 0, 1), expected[0], atol=tolerance, rtol=0)
