import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.data.masks import read_map
from wsod_lightning.inference.model_file import load_model
from wsod_lightning.networks.clip import load_clip

RUN = Path("run")


@pytest.mark.parametrize("experiment", ["rgb_fast", "rgb_small"])
def test_each_word_gets_its_own_pseudo_label(launch, scenes, experiment):
    first, second, *others = samples = find_samples(scenes / "train", depth=False)
    rows = [
        f"{first.name},cat;../Dog",
        f"{second.name},cat",
        f"{second.name},owl",
        *(f"{at.name},cat" for at in others),
    ]
    Path("words.csv").write_text("\n".join(["image,category", *rows]))
    results = launch(experiment, "data.labels=words.csv", f"data.audit={scenes / 'audit'}", "crf=off")

    assert results["training_images"] == 6
    assert list(find_masks(RUN / "pseudo_labels")) == [sample.name for sample in samples]
    dataset = open_dataset(RUN)
    masks = {(entry.image, entry.word): dataset.mask(entry) for entry in dataset.entries}
    assert {path for path in masks.values() if "word_labels" in path.parts} == set(RUN.glob("word_labels/*/*.png"))
    assert masks[second.name, "owl"] == RUN / "word_labels" / "owl" / f"{second.name}.png"
    union = np.maximum(cat := read_map(masks[first.name, "cat"]), dog := read_map(masks[first.name, "../dog"]))
    assert experiment != "rgb_fast" or (cat != dog).any()  # the paper's first labels hear no word
    np.testing.assert_array_equal(union, read_map(RUN / "pseudo_labels" / f"{first.name}.png"))

    with (RUN / "scores.csv").open() as table:
        scores = list(csv.DictReader(table))
    assert len(scores) == len(masks) == 8 and all(0 <= float(row["confidence"]) <= 1 for row in scores)
    assert {dataset.photo(entry) for entry in dataset.entries} == {sample.image for sample in samples}


def test_the_parameters_include_the_clip_that_reads_the_words(launch, tiny):
    results = launch("rgb_fast", "trainer.max_epochs=1", "network.int8_features=true")
    networks = load_model(RUN / "model.safetensors"), load_clip(f"local-dir:{tiny / 'clip-vit'}", None)
    assert results["parameters"] == sum(weight.numel() for network in networks for weight in network.parameters())


def test_a_table_of_scores_that_is_not_the_runs_own_is_kept(launch):
    RUN.mkdir()
    (RUN / "scores.csv").write_text("mine")
    with pytest.raises(SystemExit, match="scores.csv would be replaced"):
        launch("rgb_fast")


def test_only_a_folder_without_a_table_is_model_labelled(launch, scenes):
    shutil.copytree(scenes / "train" / "RGB", "plain")  # with the same names as the other folder
    results = launch("rgb_fast", f"data.train=[{scenes / 'train'},plain]", "trainer.max_epochs=0")
    assert (results["training_images"], results["model_labelled"]) == (12, 6)
    with (RUN / "labels.csv").open(encoding="utf-8-sig") as table:
        sources = {(row["image"].split("/")[0], row["source"].split()[0]) for row in csv.DictReader(table)}
    assert sources == {("train", "table"), ("plain", "model-labelled")}
