import torch

from wsod_lightning.inference.export import export
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.networks.backbones import DinoBackbone
from wsod_lightning.networks.sharp import SharpDecoder, local_contrast
from wsod_lightning.networks.sod import SodNetwork


def test_local_contrast_finds_the_true_edge_beside_a_misplaced_one():
    columns = torch.arange(88.0).expand(1, 1, 88, 88)
    pixels = (columns < 42).float().expand(1, 4, 88, 88)
    contrast = local_contrast(pixels, 5 * (43.5 - columns))[0, :, 44]
    assert contrast.shape == (2, 88)
    assert (contrast[:, 40:42] > 0.5).all() and (contrast[:, 42:46] < -0.5).all()


def test_the_fast_network_exports_to_onnx(tiny, tmp_path):
    backbone = DinoBackbone(str(tiny / "dino"), [1, 2])
    save_model(SodNetwork(backbone, SharpDecoder(backbone.channels, True), 98, True), tmp_path / "fast.safetensors")
    assert export(tmp_path / "fast.safetensors", tmp_path / "fast.onnx") < 1e-5
