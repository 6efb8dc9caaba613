"""If one of these fails, a new setting is not off in conf/method/, or a changed one is not kept in version_1/."""

from pathlib import Path

import pytest

from tests.tiny import settings_of
from wsod_lightning.runs.identity import run_folder
from wsod_lightning.runs.version_1 import with_earlier_recipe

# As commit 9bff665 names them, by a hash of all the settings.
FOLDERS = {
    "cmsalgan": "cmsalgan_d454bd57",
    "cmsalgan_small": "cmsalgan_small_009f62a9",
    "demo": "demo_01174aae",
    "rgb": "rgb_2a6ca7a2",
    "rgb_fast": "rgb_fast_8b5309b1",
    "rgb_small": "rgb_small_7f61529c",
    "rgbd": "rgbd_1e55f911",
    "rgbd_fast": "rgbd_fast_5f64513b",
    "rgbd_small": "rgbd_small_2c35dbbf",
    "rgb_small pseudo_labels.temperature=1": "rgb_small_41ed61ec",
    "cmsalgan_small cmsalgan.crop=1": "cmsalgan_small_132920fc",
    "rgb_fast crf=off optimizer.lr=0.01": "rgb_fast_8efc77fb",
    "rgb backbone.name=null": "rgb_69cdc9c2",
}


@pytest.mark.parametrize(("command", "folder"), FOLDERS.items())
def test_a_command_of_version_1_means_what_it_meant(tmp_path, monkeypatch, command, folder):
    monkeypatch.chdir(tmp_path)
    Path("runs", folder).mkdir(parents=True)
    assert run_folder(settings_of(*with_earlier_recipe(f"+experiment={command}".split()))) == Path("runs", folder)


def test_a_new_setting_that_is_null_renames_no_folder():
    settings = settings_of("+experiment=rgb_fast")
    before = run_folder(settings)
    settings.decoder["novelty"] = None
    assert run_folder(settings) == before
    settings.decoder["novelty"] = 0
    assert run_folder(settings) != before
