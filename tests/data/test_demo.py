from collections import Counter

import numpy as np
import pytest

from wsod_lightning.data.demo import CATEGORIES, draw_scenes
from wsod_lightning.data.demo_shapes import Canvas, Shape, box, ellipse
from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.images import read_image
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.pictures import read_picture
from wsod_lightning.data.tables import read_labels


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    draw_scenes(folder, 3 * len(CATEGORIES), seed=0, mask_folder=folder / "GT")
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_category_is_drawn_equally_often(scenes):
    names = [sample.name for sample in find_samples(scenes, depth=True)]
    assert Counter(read_labels(scenes / "labels.csv", names).values()) == {(word,): 3 for word in CATEGORIES}
    assert list(find_masks(scenes)) == names


def test_scenes_vary_in_shape_and_in_the_size_of_their_object(scenes):
    masks = [read_mask(path) for path in find_masks(scenes).values()]
    areas = [mask.mean() / 255 for mask in masks]
    assert all(max(mask.shape) == 224 and set(np.unique(mask)) == {0, 255} for mask in masks)
    assert {mask.shape[0] > mask.shape[1] for mask in masks} == {True, False}
    assert 0.03 < min(areas) < max(areas) / 3 < 0.5 / 3


def test_depth_is_millimetres_with_the_object_before_its_background(scenes):
    for sample in find_samples(scenes, depth=True):
        millimetres, mask = read_picture(sample.depth).pixels, read_mask(scenes / "GT" / f"{sample.name}.png") > 0
        assert millimetres.dtype == np.uint16
        assert millimetres.shape == mask.shape == read_image(sample.image).shape[:2]
        assert 1000 < np.median(millimetres[mask]) < 3000 < millimetres[0].mean() < 10000
        assert millimetres[-1].std() > 5  # sensor noise, on a row that is all at one distance
        nearness = read_depth(sample.depth)
        assert nearness[mask].mean() > nearness[~mask].mean() + 0.2


def test_the_seed_decides_the_scenes_and_masks_can_be_kept_apart(tmp_path):
    draw_scenes(tmp_path / "plain", 3, seed=1, size=64)
    draw_scenes(tmp_path / "audited", 3, seed=1, size=64, mask_folder=tmp_path / "audit")
    draw_scenes(tmp_path / "other", 3, seed=2, size=64)

    plain = contents(tmp_path / "plain")
    assert plain == contents(tmp_path / "audited")
    assert {path.parts[0] for path in plain} == {"RGB", "depth", "labels.csv"}
    assert len(find_masks(tmp_path / "audit")) == 3
    assert not set(plain.values()) & set(contents(tmp_path / "other").values())


def test_painting_changes_colour_and_depth_only_where_it_says():
    canvas = Canvas(np.zeros((60, 80, 3), np.float32), np.full((60, 80), 5, np.float32), light=-1)
    outside = [Shape(box(-30, 10, -20, 20), (0, 1, 0)), Shape(box(10, 90, 20, 99), (0, 1, 0))]

    covered = canvas.paint([Shape(ellipse(40, 30, 20, 20), (1, 0, 0)), *outside], metres=2)

    assert covered.sum() == pytest.approx(np.pi * 20**2, rel=0.1)
    np.testing.assert_array_equal(canvas.colour.any(axis=2), covered > 0)
    np.testing.assert_array_equal(canvas.metres <= 2, covered > 0.5)
    assert canvas.metres[30, 40] < canvas.metres[30, 22]
    assert canvas.colour[30, 28, 0] > canvas.colour[30, 52, 0]
