import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.tiny import settings_of
from wsod_lightning.data.images import write_png
from wsod_lightning.runs import datasets
from wsod_lightning.runs.assembly import square_edges
from wsod_lightning.runs.identity import run_folder


def test_a_limit_takes_the_audited_images_first(scenes, tmp_path):
    for name in "scene-0-0002", "scene-0-0005":
        shutil.copy(scenes / "audit" / f"{name}.png", tmp_path)
    settings = settings_of(f"data.train={scenes / 'train'}", f"data.audit={tmp_path}", "data.limit=3")
    files = datasets.weakly_labelled(settings)
    assert len(files.training) == len(files.categories) == 3
    assert files.audit.keys() == {"scene-0-0002", "scene-0-0005"} < files.categories.keys()


def test_several_training_folders_keep_their_names_apart(scenes, tmp_path):
    shutil.copytree(scenes / "train", tmp_path / "twin")
    files = datasets.weakly_labelled(settings_of(f"data.train=[{scenes / 'train'},{tmp_path / 'twin'}]"))
    assert len(files.categories) == 12
    assert files.categories["twin/scene-0-0001"] == files.categories["train/scene-0-0001"]


@pytest.mark.parametrize(
    "names", [("CapS", "NJU2K", "NLPR", "STERE", "DUT"), ("caps", "NJUD", "NLPR", "STEREO", "DUT-RGBD")]
)
def test_the_papers_splits_are_found_under_a_root_unless_the_user_brings_data(tmp_path, names):
    folders = [tmp_path / name for name in names]
    for folder in folders:
        folder.mkdir()
    assert (
        datasets.input_folders(datasets.with_splits(settings_of("+experiment=rgbd", f"data.root={tmp_path}").data))
        == folders
    )
    assert datasets.input_folders(datasets.with_splits(settings_of("+experiment=rgbd", "data.train=own").data)) == [
        Path("own")
    ]


def test_the_default_folder_follows_the_settings_but_not_the_device():
    def folder(*overrides):
        return run_folder(settings_of(*overrides))

    assert folder() == folder("trainer.accelerator=gpu") != folder("seed=1")


def test_cmsalgans_splits_validate_on_two_sets(tmp_path, scenes):
    for name in "NJUD-train", "NLPR-train", "NJUD-val", "NLPR-val", "NJUD", "NLPR", "STEREO":
        (tmp_path / name).symlink_to(scenes / "val")
    settings = settings_of("+experiment=cmsalgan", f"data.root={tmp_path}", "data.limit=5")
    settings.data = datasets.with_splits(settings.data)
    files = datasets.with_masks(settings)
    assert len(files.validation.masks) == 6 and list(files.tests) == ["NJUD", "NLPR", "STEREO"]
    assert [f"{mask.parents[1].name}/{mask.stem}" for mask in files.masks] == [each.name for each in files.training]
    assert len(files.masks) == 5


def test_given_masks_replace_the_folders_own_and_are_named_as_a_run_names_them(tmp_path, scenes):
    for name in "val", "test":
        shutil.copytree(scenes / name / "GT", tmp_path / name)
    folders = f"data.train=[{scenes / 'val'},{scenes / 'test'}]"
    files = datasets.with_masks(settings_of("+experiment=cmsalgan", folders, f"data.masks={tmp_path}"))
    assert files.masks == [tmp_path / f"{sample.name}.png" for sample in files.training]


def test_a_thin_edge_survives_shrinking(tmp_path):
    lines = np.zeros((300, 400), np.uint8)
    lines[:, 205] = 255
    write_png(tmp_path / "edges.png", lines)
    assert square_edges(40, tmp_path / "edges.png").tolist() == [[0] * 20 + [255] + [0] * 19] * 40
