from itertools import product

import torch

from wsod_lightning.inference.export import export
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.sharp import SharpDecoder, bilateral_filter, local_contrast
from wsod_lightning.networks.sod import SodNetwork


def test_local_contrast_finds_the_true_edge_beside_a_misplaced_one():
    columns = torch.arange(88.0).expand(1, 1, 88, 88)
    channels = [(columns < 42).float().expand(1, count, 88, 88) for count in (3, 1)]
    contrast = torch.cat([local_contrast(pixels, 5 * (43.5 - columns))[0, :, 44] for pixels in channels])
    assert (contrast[:, 40:42] > 0.5).all() and (contrast[:, 42:46] < -0.5).all()


def test_the_bilateral_filter_matches_a_plain_loop():
    torch.manual_seed(0)
    logits, colours = 3 * torch.randn(1, 1, 5, 6), 0.2 * torch.randn(1, 3, 5, 6)
    pixels, saliency = colours[0].permute(1, 2, 0), logits[0, 0].sigmoid()
    for _ in range(2):
        before = saliency.clone()
        for row, column in product(range(5), range(6)):
            window = [(min(max(row + i, 0), 4), min(max(column + j, 0), 5)) for i, j in product(range(-2, 3), repeat=2)]
            weights = [torch.exp(-(pixels[at] - pixels[row, column]).square().sum() / 0.1) for at in window]
            saliency[row, column] = sum(w * before[at] for w, at in zip(weights, window, strict=True)) / sum(weights)
    torch.testing.assert_close(bilateral_filter(logits, colours)[0, 0], 1.5 * saliency.logit() + 0.3)


def test_the_bilateral_filter_moves_an_outline_onto_an_edge_beside_it():
    columns = torch.arange(16.0).expand(1, 1, 16, 16)
    logits = bilateral_filter(torch.where(columns < 7, 15.0, -15.0), (columns < 8).float().expand(1, 3, 16, 16))
    assert torch.equal(logits > 0, columns < 8)


def test_the_fast_network_exports_to_onnx(tiny, tmp_path):
    backbone = DinoBackbone(str(tiny / "dino"), [1, 2])
    network = SodNetwork(backbone, SharpDecoder(backbone.channels, True), 98, True, "after_trunk")
    network.fusion.inlet.weight.data.normal_()
    save_model(network, tmp_path / "fast.safetensors")
    assert export(tmp_path / "fast.safetensors", tmp_path / "fast.onnx") < 1e-5
