import torch
import torch.nn.functional as F

from wsod_lightning.caching.image_set import Batch
from wsod_lightning.networks.stages import Features, Inputs
from wsod_lightning.training.augmentation import Augmentation, RandomCrop


def batch_of(photo, depth=None, target=None, features=None):
    torch.manual_seed(0)
    return Batch(list(range(len(photo))), Inputs(photo, depth), target, features)


def test_maps_of_any_resolution_move_together():
    label, tokens = torch.zeros(32, 1, 64, 64), torch.rand(32, 2, 3)
    label[..., 8:40, 8:24] = 1
    batch = batch_of(label.repeat(1, 3, 1, 1), label, label, Features([F.avg_pool2d(label, 4)], tokens))
    _, (photo, depth, _), target, features, *_ = Augmentation(rotation_chance=1)(batch)
    torch.testing.assert_close(photo[:, :1], target)
    torch.testing.assert_close((depth - 0.5).abs(), (target - 0.5).abs())
    assert (F.avg_pool2d(target, 4) - features.maps[0]).abs().mean() < 0.015 and features.tokens is tokens
    assert (target - label).abs().mean() > 0.1


def test_about_half_are_flipped_and_nothing_else_changes():
    images = torch.rand(200, 3, 4, 4)
    moved = Augmentation(crop=0, rotation_chance=0)(batch_of(images)).inputs.photo
    kept, flipped = ((moved == version).flatten(1).all(1) for version in (images, images.flip(3)))
    assert (kept ^ flipped).all() and 80 < flipped.sum() < 120


def test_the_crop_is_centred_and_removes_up_to_30_pixels():
    columns = torch.arange(352.0).expand(100, 1, 352, 352)
    row = Augmentation(flip_chance=0, rotation_chance=0)(batch_of(columns)).inputs.photo[:, 0, 176]
    torch.testing.assert_close(row[:, 0], 351 - row[:, -1], atol=1e-3, rtol=0)
    assert 14 < row[:, 0].max() <= 15


def test_depth_runs_each_way_as_often_and_is_sometimes_bad():
    photo, depth = torch.rand(400, 3, 4, 4), torch.rand(400, 1, 4, 4)
    moved = Augmentation(0, 0, 0, bad_depth_chance=0.3)(batch_of(photo, depth)).inputs
    kept, turned = ((moved.depth == version).flatten(1).all(1).sum() for version in (depth, 1 - depth))
    assert torch.equal(moved.photo, photo) and 110 < kept < 170 and 110 < turned < 170 and kept + turned < 310


def test_crops_reach_every_corner_and_keep_a_mask_on_its_image():
    numbered = torch.arange(25.0).expand(100, 1, 25).unflatten(2, (5, 5))
    moved = RandomCrop(4)(batch_of(numbered.expand(100, 3, 5, 5), target=numbered))
    assert torch.equal(moved.inputs.photo[:, :1], moved.target) and moved.target.shape == (100, 1, 4, 4)
    assert set(moved.target[:, 0, 0, 0].tolist()) == {0, 1, 5, 6} | {3, 4, 8, 9}  # as they are, and flipped
