from pathlib import Path

import pytest

from wsod_lightning.data.folders import Sample
from wsod_lightning.data.tables import Label
from wsod_lightning.labelling.naming import name_samples


def samples(*names):
    return [Sample(name, Path(f"{name}.jpg")) for name in names]


def guess(unnamed):
    return [Label(sample.name, "guess", 0.5, "model-labelled") for sample in unnamed]


@pytest.mark.parametrize(
    ("name", "category", "source"),
    [
        ("n01503061_7", "bird", "file name"),
        ("pets/n02084071_12", "dog", "file name"),
        ("pets/n99999999_12", "pets", "folder"),
        ("n02084071/a", "dog", "folder"),
        ("n02085620-Chihuahua/a", "chihuahua", "folder"),
        ("Fire_Engine/a", "fire engine", "folder"),
        ("dog/puppies/a", "dog", "folder"),
        ("train/2024/dog/a", "dog", "folder"),
        ("012.zebra/a", "zebra", "folder"),
        ("boeing 747/a", "boeing 747", "folder"),
        ("camera/a", "camera", "folder"),
        ("test tube/a", "test tube", "folder"),
        ("猫/a", "猫", "folder"),
    ],
)
def test_a_path_names_its_image_without_the_model(name, category, source):
    def unused(_):
        pytest.fail("The labeller was called.")

    assert name_samples(samples(name), unused) == [Label(name, category, None, source)]


@pytest.mark.parametrize(
    "folder",
    ["2024-05-01", "20240501", "01.05.24 Rome", "Paris 2019", "March", "7", "DCIM/100APPLE", "DCIM/Camera", "101_FUJI"]
    + ["train", "val2", "images", "Test_Images", "New folder (2)", "Camera Roll", "class_0", "a", "n99999999", "_"],
)
def test_a_folder_that_names_nothing_does_not_count(folder):
    assert name_samples(samples(f"{folder}/a"), guess) == [Label(f"{folder}/a", "guess", 0.5, "model-labelled")]


def test_only_the_unnamed_go_to_the_model_and_the_order_is_kept():
    labels = name_samples(samples("dog", "cat/a", "ILSVRC2012_test_00000004", "n01503061_7"), guess)
    assert [label[:2] for label in labels] == [
        ("dog", "guess"),
        ("cat/a", "cat"),
        ("ILSVRC2012_test_00000004", "guess"),
        ("n01503061_7", "bird"),
    ]
