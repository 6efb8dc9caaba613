from dataclasses import fields

import pytest

from wsod_lightning.data.folders import Sample, depth_folder, find_masks, find_samples, find_table, image_folder
from wsod_lightning.errors import WsodError


def touch(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return folder


def test_a_sample_has_no_place_for_a_human_mask():
    assert [field.name for field in fields(Sample)] == ["name", "image", "depth", "initial"]


@pytest.mark.parametrize(
    ("photos", "depth", "masks"),
    [
        ("RGB", "depth", "GT"),
        ("rgb", "Depth", "gt"),
        ("test_images", "test_depth", "test_masks"),
        ("train_images", "train_depth", "train_masks"),
        ("DUTS-TE-Image", "depth", "DUTS-TE-Mask"),
        ("DUTS-TR-Image", "depth", "DUTS-TR-Mask"),
        ("images", "depths", "ground_truth_mask"),
    ],
)
def test_layouts(tmp_path, photos, depth, masks):
    touch(tmp_path, f"{photos}/a.jpg", f"{depth}/a_Depth.png", f"{masks}/a.png", "edges/a.png")
    image = tmp_path / photos / "a.jpg"
    assert find_samples(tmp_path, depth=True) == [Sample("a", image, tmp_path / depth / "a_Depth.png")]
    assert find_samples(tmp_path, depth=False) == [Sample("a", image)]
    assert find_masks(tmp_path) == find_masks(tmp_path / masks) == {"a": tmp_path / masks / "a.png"}
    assert image_folder(tmp_path) == image_folder(tmp_path / photos) == tmp_path / photos
    assert depth_folder(tmp_path) == tmp_path / depth
    assert find_table(tmp_path) is None


def test_caps_layout(tmp_path):
    files = ["images/a.jpg", "depth/a.png", "fake_mask/a.png"]
    touch(tmp_path, *files, "caption/CapS.csv")
    assert find_samples(tmp_path, depth=True, initial=True) == [Sample("a", *(tmp_path / path for path in files))]
    assert find_table(tmp_path) == tmp_path / "caption/CapS.csv"
    assert find_table(touch(tmp_path, "Labels.CSV")) == tmp_path / "Labels.CSV"


def test_initial_labels_are_required_only_when_asked_for(tmp_path):
    touch(tmp_path, "RGB/a.jpg", "RGB/b.jpg", "initial/a.png")
    assert [sample.initial for sample in find_samples(tmp_path, depth=False)] == [None, None]
    with pytest.raises(WsodError, match="no initial label for 1 of 2 images: b"):
        find_samples(tmp_path, depth=False, initial=True)


def test_plain_folder(tmp_path):
    touch(tmp_path, "a.jpg", "cat/1.jpg", "dog/images/1.jpg")
    assert [sample.name for sample in find_samples(tmp_path, depth=False)] == ["a", "cat/1", "dog/images/1"]
    assert depth_folder(tmp_path) is None


def test_any_category_name_is_fine_inside_the_photo_folder(tmp_path):
    touch(tmp_path, "RGB/masks/1.jpg", "RGB/images/1.jpg")
    assert [sample.name for sample in find_samples(tmp_path, depth=False)] == ["images/1", "masks/1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["images/1.jpg", "cat/2.jpg"], "both in images/ and outside it, such as cat/2.jpg"),
        (["images/1.jpg", "2.jpg"], "such as 2.jpg"),
        (["masks/1.jpg", "cat/2.jpg"], "it holds masks/"),
        (["a.jpg", "depth/a.png"], "it holds depth/"),
        (["photos/a.jpg", "GT/a.png"], "it holds GT/"),
        (["NLPR/RGB/a.jpg", "NLPR/GT/a.png"], "it holds NLPR/GT/"),
        (["train_images/a.jpg", "test_images/b.jpg"], "test_images and train_images"),
    ],
)
def test_nothing_is_guessed_or_dropped(tmp_path, files, message):
    with pytest.raises(WsodError, match=message):
        find_samples(touch(tmp_path, *files), depth=False)


def test_depth_is_required_only_when_asked_for(tmp_path):
    touch(tmp_path, "RGB/a.jpg", "RGB/b.jpg")
    with pytest.raises(WsodError, match="no depth/ folder"):
        find_samples(tmp_path, depth=True)
    touch(tmp_path, "depth/a.png")
    with pytest.raises(WsodError, match="no depth map for 1 of 2 images: b"):
        find_samples(tmp_path, depth=True)
    assert len(find_samples(tmp_path, depth=False)) == 2


def test_masks_need_no_photos(tmp_path):
    assert find_masks(touch(tmp_path, "GT/a.png")) == {"a": tmp_path / "GT/a.png"}


@pytest.mark.parametrize(
    ("files", "message"),
    [(["RGB/a.jpg", "initial/a.png"], "without masks"), (["NLPR/RGB/a.jpg", "NLPR/GT/a.png"], "NLPR/GT/, NLPR/RGB/")],
)
def test_photos_and_initial_labels_are_never_masks(tmp_path, files, message):
    with pytest.raises(WsodError, match=message):
        find_masks(touch(tmp_path, *files))


@pytest.mark.parametrize("find", [image_folder, depth_folder, find_masks, find_table])
def test_missing_folder_is_named(tmp_path, find):
    with pytest.raises(WsodError, match="gone"):
        find(tmp_path / "gone")
