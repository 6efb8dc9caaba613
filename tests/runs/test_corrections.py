"""From `data.corrected` to the labels that stay fixed. test_adapting.py trains on them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.runs.reviews import annotate, review, stripe
from tests.tiny import settings_of
from wsod_lightning.data.images import write_png
from wsod_lightning.errors import WsodError
from wsod_lightning.runs import datasets, preflight

A, B, C, D, E, F = NAMES = [f"scene-0-000{number}" for number in range(6)]


@pytest.fixture(autouse=True)
def photos(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes / "train" / "RGB", "photos")
    Path("words.csv").write_text("\n".join(["image,category", f"{A},cat;a/b", *(f"{name},cat" for name in NAMES[1:])]))


def corrected(*overrides):
    settings = settings_of("data.depth=false", "data.train=photos", "data.corrected=dataset", *overrides)
    return datasets.with_corrections(datasets.weakly_labelled(settings))


def test_a_review_fixes_rewords_and_rejects():
    annotate({A: ["cat", "dog"], B: ["cat", "dog"], C: ["cat"], D: ["cat"], E: ["cat"], F: ["cat"]}, unseen=[E, F])
    review(A, "cat", "accepted", word="dog")
    review(B, "cat", "rejected")
    review(C, "cat", "rejected")
    review(E, "cat", "accepted", drawn=stripe(2))
    files = corrected()
    assert files.categories == {A: ("dog",), B: ("dog",), D: ("cat",), E: ("cat",)}
    assert [sample.name for sample in files.training] == [A, B, D, E]
    assert files.corrections.counts() == {"drawn": 1, "accepted": 1, "rejected": 2, "reworded": 1}
    assert files.corrections.masks.keys() == {(A, "dog"), (E, "cat")}
    np.testing.assert_array_equal(files.corrections.read((A, "dog"), (96, 96), ()), stripe(0) | stripe(1))
    np.testing.assert_array_equal(files.corrections.read((E, "cat"), (96, 96), ()), stripe(2))


def test_a_table_gives_the_words_that_were_not_decided_on():
    annotate({name: ["owl"] for name in NAMES})
    review(B, "owl", "accepted")
    categories = corrected("data.labels=words.csv").categories
    assert (categories[B], categories[C]) == (("cat", "owl"), ("cat",))


def test_reviewed_photos_are_found_when_moved_and_among_namesakes(scenes):
    annotate({name: ["cat"] for name in NAMES})
    review(B, "cat", "accepted")
    shutil.copytree(scenes / "train", "others")
    shutil.copy(f"others/RGB/{C}.jpg", f"others/RGB/{B}.jpg")
    assert corrected("data.train=[others,photos]").corrections.masks.keys() == {(f"photos/{B}", "cat")}
    assert not corrected("data.train=others").corrections.masks
    Path("photos").rename("moved")
    assert corrected("data.train=moved").corrections.masks.keys() == {(B, "cat")}


def test_a_limit_keeps_the_corrected_photos():
    annotate({name: ["cat"] for name in NAMES})
    for name in NAMES:
        review(name, "cat", "accepted")
        assert corrected("data.limit=1").corrections.counts()["accepted"] == 1


@pytest.mark.parametrize(
    ("verdict", "train", "message"), [("rejected", "photos", "nothing to train on"), ("accepted", "{}/val", "None of")]
)
def test_a_review_that_gives_nothing_is_refused(scenes, verdict, train, message):
    annotate({name: ["cat"] for name in NAMES})
    for name in NAMES:
        review(name, "cat", verdict)
    with pytest.raises(WsodError, match=message):
        corrected(f"data.train={train.format(scenes)}")


def test_a_folder_of_masks_names_them_as_predict_does():
    write_png(Path(f"dataset/a%2Fb/{A}.png"), stripe(0))
    write_png(Path(f"dataset/Cat/{B}.png"), stripe(1))
    write_png(Path(f"dataset/{C}.png"), stripe(2) // 255)
    corrections = corrected("data.labels=words.csv").corrections
    assert corrections.masks.keys() == {(A, "a/b"), (B, "cat"), (C, "cat")} and corrections.counts()["drawn"] == 3
    np.testing.assert_array_equal(corrections.read((C, "cat"), (96, 96), ()), stripe(2))


@pytest.mark.parametrize(
    ("mask", "message"),
    [(f"{A}.png", "a/b, cat"), (f"owl/{B}.png", "subfolder named as that word"), ("x.png", "fit no training photo")],
)
def test_a_mask_that_fits_no_one_word_is_refused(mask, message):
    write_png(Path("dataset", mask), stripe(0))
    with pytest.raises(WsodError, match=message):
        corrected("data.labels=words.csv")


def test_a_damaged_mask_is_named_before_any_weight_is_loaded():
    Path("dataset").mkdir()
    Path(f"dataset/{B}.png").write_text("no picture")
    with pytest.raises(WsodError, match=f"{B}.png"):
        preflight.check(settings_of("trainer.accelerator=cpu", "crf=off"), corrected("data.labels=words.csv"))
