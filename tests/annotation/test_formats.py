"""Each export, read back by a library that is not ours."""

import json
import os

import numpy as np
import pytest
import supervision
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import booleans
from scipy import ndimage

from tests.annotation.readers import READERS, read_voc
from wsod_lightning.annotation.dataset import Dataset, Entry, open_dataset, save_dataset
from wsod_lightning.annotation.decisions import Decision, decide, keep_mask, read_decisions
from wsod_lightning.annotation.exports import export
from wsod_lightning.annotation.formats import yolo
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import write_png
from wsod_lightning.errors import WsodError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pycocotools' of NumPy
SIZE = 48, 70
ODD = 'é: "#1", yes'


def box(top, bottom, left, right):
    mask = np.zeros(SIZE, bool)
    mask[top:bottom, left:right] = True
    return mask


# Two holes, one above the other; an island in one; and a part apart, in the frame's corner.
DOG = box(2, 40, 3, 30) & ~box(6, 12, 8, 20) & ~box(16, 34, 6, 26) | box(20, 26, 12, 18) | box(40, 48, 60, 70)
CAT, EMPTY = box(5, 20, 40, 55), box(0, 0, 0, 0)
MASKS = {"a": {"dog": DOG, "null": CAT}, "b 1.5": {ODD: CAT}, "c": {"dog": EMPTY}}


def assert_exported(folder, expected):
    for read in READERS.values():
        solid = {name: {word: mask for word, mask in own.items() if mask.any()} for name, own in expected.items()}
        np.testing.assert_equal(read(folder), solid)


@pytest.fixture
def dataset(tmp_path):
    folder, entries, samples = tmp_path / "dataset", [], {}
    for name, masks in MASKS.items():
        samples[name] = Sample(name, tmp_path / "photos" / f"{name}.png")
        write_png(samples[name].image, np.zeros((*SIZE, 3), np.uint8))
        for word, mask in masks.items():
            entries.append(Entry(name, word, 0.5, f"masks/{len(entries)}.png"))
            write_png(folder / entries[-1].mask, np.where(mask, 128, 127).astype(np.uint8))
    save_dataset(Dataset(folder, entries, samples, formats=list(READERS)))
    export(dataset := open_dataset(folder))
    return dataset


def test_holes_and_parts_come_back_pixel_for_pixel(dataset):
    assert_exported(dataset.folder, MASKS)
    dog = json.loads((dataset.folder / "annotations.json").read_text())["annotations"][0]
    assert (dog["area"], dog["bbox"]) == (DOG.sum(), [3, 2, 67, 46])
    assert len((dataset.folder / "labels/a.txt").read_text().splitlines()) == 4


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(arrays(bool, (9, 11), elements=booleans(), fill=booleans()))
def test_polygons_lose_only_dots_and_straight_hairlines(mask):
    drawn = np.zeros_like(mask)
    for polygon in yolo.polygons(mask):
        drawn |= supervision.polygon_to_mask(polygon, mask.shape[::-1]).astype(bool)
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    places = {part: np.argwhere(parts == part) for part in range(1, count + 1)}
    has_area = [part for part, at in places.items() if np.linalg.matrix_rank(at - at[0]) == 2]
    np.testing.assert_equal(drawn, np.isin(parts, has_area))


def test_decisions_reach_every_format_and_can_be_withdrawn(dataset):
    folder, mended = dataset.folder, box(10, 30, 10, 30)
    decide(folder, ("a", "null"), Decision("accepted", "dog"))
    decide(folder, ("b 1.5", ODD), Decision("rejected", ODD))
    decide(folder, ("c", "dog"), Decision("accepted", "ant", keep_mask(folder, mended * np.uint8(255)), drawn=True))
    export(dataset)
    assert_exported(folder, {"a": {"dog": DOG | CAT}, "c": {"ant": mended}})
    assert not list(folder.rglob("b 1.5*"))
    assert (folder / "class_names.txt").read_text("utf-8").splitlines()[1:] == ["dog", "null", ODD, "ant"]

    for key, decision in read_decisions(folder).items():
        decide(folder, key, None, decision)
    export(dataset)
    assert_exported(folder, MASKS)


def test_in_voc_the_smaller_of_two_overlapping_masks_stays_whole(dataset):
    everything = keep_mask(dataset.folder, np.full(SIZE, 255, np.uint8))
    decide(dataset.folder, ("a", "null"), Decision("accepted", "null", everything, drawn=True))
    export(dataset)
    np.testing.assert_equal(read_voc(dataset.folder)["a"], {"dog": DOG, "null": ~DOG})


def test_a_decision_rewrites_only_its_own_photos_labels(dataset):
    labels = [path for part in ("labels", "SegmentationClass", "images") for path in (dataset.folder / part).iterdir()]
    for path in labels:
        os.utime(path, (0, 0))
    decide(dataset.folder, ("a", "null"), Decision("rejected", "null"))
    export(dataset)
    rewritten = {path.relative_to(dataset.folder).as_posix() for path in labels if path.stat().st_mtime}
    assert rewritten == {"labels/a.txt", "SegmentationClass/a.png"}


@pytest.mark.parametrize("name", ["annotations.json", "labels/b 1.5.txt"])
def test_an_edited_export_is_neither_replaced_nor_removed(dataset, name):
    (dataset.folder / name).write_text("mine")
    export(dataset)
    decide(dataset.folder, ("b 1.5", ODD), Decision("rejected", ODD))
    with pytest.raises(WsodError, match=f"{name}.*edited"):
        export(dataset)
    assert (dataset.folder / name).read_text() == "mine"


def test_a_photo_that_was_cropped_since_is_named(dataset):
    write_png(dataset.samples["a"].image, np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(WsodError, match="not of the size of .*a.png"):
        export(dataset)


def test_a_yolo_label_lies_where_trainers_look_for_it():
    assert yolo.paths("dog/images/a", "dog/images/a.jpg") == ("images/dog/images/a.jpg", "images/dog/labels/a.txt")
