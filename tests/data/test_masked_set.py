import numpy as np
import torch

from wsod_lightning.data.images import write_png
from wsod_lightning.data.masked_set import square_edges
from wsod_lightning.data.random_crop import RandomCrop


def test_a_thin_edge_survives_shrinking(tmp_path):
    lines = np.zeros((300, 400), np.uint8)
    lines[:, 205] = 255
    write_png(tmp_path / "edges.png", lines)
    assert square_edges(tmp_path / "edges.png", 40).tolist() == [[0] * 20 + [255] + [0] * 19] * 40


def test_crops_reach_every_corner_and_keep_a_mask_on_its_image():
    torch.manual_seed(0)
    numbered = torch.arange(25.0).view(5, 5)
    moved = RandomCrop(4)({"inputs": numbered.expand(100, 4, 5, 5), "mask": numbered.expand(100, 1, 5, 5)})
    assert torch.equal(moved["inputs"][:, :1], moved["mask"]) and moved["mask"].shape == (100, 1, 4, 4)
    assert set(moved["mask"][:, 0, 0, 0].tolist()) == {0, 1, 5, 6} | {3, 4, 8, 9}  # as they are, and flipped
