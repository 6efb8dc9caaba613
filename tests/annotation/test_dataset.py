import csv
from pathlib import Path

import pytest

from wsod_lightning.annotation.dataset import Dataset, Entry, open_dataset, save_dataset
from wsod_lightning.data.folders import Sample
from wsod_lightning.errors import WsodError


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = {"=é 1": Sample("=é 1", Path("photos/=é 1.jpg"), Path("depth/=é 1.png"))}
    entries = [Entry("=é 1", "dog", 0.75, "masks/dog/a.png"), Entry("=é 1", "@cat", 0.25, "masks/cat/a.png")]
    save_dataset(Dataset(Path("run"), entries, samples, Path("run/model.safetensors")))
    return tmp_path / "run"


def test_a_moved_dataset_finds_its_own_files_and_its_photos(saved, tmp_path):
    (tmp_path / "far").mkdir()
    dataset = open_dataset(moved := saved.rename(tmp_path / "far" / "moved"))
    cat, dog = dataset.entries
    assert (cat.word, dog.word) == ("@cat", "dog")
    assert (dataset.mask(dog), dataset.model) == (moved / "masks/dog/a.png", moved / "model.safetensors")
    assert (dataset.photo(dog), dataset.depth(dog)) == (tmp_path / "photos/=é 1.jpg", tmp_path / "depth/=é 1.png")


def test_scores_are_text_and_least_confident_first(saved):
    assert list(csv.reader((saved / "scores.csv").read_text("utf-8-sig").splitlines())) == [
        ["image", "category", "confidence"],
        ["'=é 1.jpg", "'@cat", "0.2500"],
        ["'=é 1.jpg", "dog", "0.7500"],
    ]


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 2}', '{"format_version": 2, "entries": [[1]]}'])
def test_a_damaged_record_is_named(saved, content):
    (saved / "dataset.json").write_text(content)
    with pytest.raises(WsodError, match="dataset.json is damaged"):
        open_dataset(saved)


def test_a_plain_folder_is_no_dataset(tmp_path):
    with pytest.raises(WsodError, match="wsod annotate"):
        open_dataset(tmp_path)
