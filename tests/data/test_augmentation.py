import torch
import torch.nn.functional as F

from wsod_lightning.data.augmentation import Augmentation


def test_maps_of_any_resolution_move_together():
    torch.manual_seed(0)
    label = torch.zeros(32, 1, 64, 64)
    label[..., 8:40, 8:24] = 1
    moved = Augmentation(rotation_chance=1)(
        {"label": label, "inputs": label.repeat(1, 4, 1, 1), "coarse": F.avg_pool2d(label, 4)}
    )
    torch.testing.assert_close(moved["inputs"][:, 3:], moved["label"])
    assert (F.avg_pool2d(moved["label"], 4) - moved["coarse"]).abs().mean() < 0.015
    assert (moved["label"] - label).abs().mean() > 0.1


def test_about_half_are_flipped_and_nothing_else_changes():
    torch.manual_seed(0)
    images = torch.rand(200, 3, 4, 4)
    moved = Augmentation(crop=0, rotation_chance=0)({"inputs": images})["inputs"]
    kept, flipped = ((moved == version).flatten(1).all(1) for version in (images, images.flip(3)))
    assert (kept ^ flipped).all() and 80 < flipped.sum() < 120


def test_the_crop_is_centred_and_removes_up_to_30_pixels():
    torch.manual_seed(0)
    columns = torch.arange(352.0).expand(100, 1, 352, 352)
    row = Augmentation(flip_chance=0, rotation_chance=0)({"inputs": columns})["inputs"][:, 0, 176]
    torch.testing.assert_close(row[:, 0], 351 - row[:, -1], atol=1e-3, rtol=0)
    assert 14 < row[:, 0].max() <= 15


def test_bad_depth_spoils_only_the_depth_of_some_images_and_never_the_original():
    torch.manual_seed(0)
    inputs = torch.rand(200, 4, 4, 4)
    moved = Augmentation(0, 0, 0, bad_depth_chance=0.3)({"inputs": inputs})["inputs"]
    assert torch.equal(moved[:, :3], inputs[:, :3])
    assert 40 < (moved != inputs).flatten(1).any(1).sum() < 80
