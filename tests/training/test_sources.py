import shutil

from omegaconf import OmegaConf

from wsod_lightning.__main__ import CONFIG_DIR
from wsod_lightning.training.identity import run_folder
from wsod_lightning.training.sources import Folders, Sources


def test_a_limit_takes_the_audited_images_first(scenes, tmp_path):
    for name in "scene-0-0002", "scene-0-0005":
        shutil.copy(scenes / "audit" / f"{name}.png", tmp_path)
    sources = Sources.find(Folders([scenes / "train"], [], audit=tmp_path), True, limit=3, need_table=True)
    assert len(sources.training) == len(sources.categories) == 3
    assert sources.audit.keys() == {"scene-0-0002", "scene-0-0005"} < sources.categories.keys()


def test_several_training_folders_keep_their_names_apart(scenes, tmp_path):
    shutil.copytree(scenes / "train", tmp_path / "twin")
    sources = Sources.find(Folders([scenes / "train", tmp_path / "twin"], []), False, None, need_table=True)
    assert len(sources.categories) == 12
    assert sources.categories["twin/scene-0-0001"] == sources.categories["train/scene-0-0001"]


def test_the_papers_splits_are_found_under_a_root_unless_the_user_brings_data(tmp_path):
    paper = OmegaConf.merge(*(OmegaConf.load(CONFIG_DIR / name) for name in ("config.yaml", "experiment/rgbd.yaml")))
    folders = [tmp_path / name for name in ("CapS", "NJU2K", "NLPR", "STERE", "DUT")]
    for folder in folders:
        folder.mkdir()
    assert Folders.from_settings(OmegaConf.merge(paper.data, {"root": str(tmp_path)})) == Folders(
        folders[:1], folders[1:]
    )
    assert Folders.from_settings(OmegaConf.merge(paper.data, {"train": str(tmp_path)})) == Folders([tmp_path], [])


def test_the_default_folder_follows_the_settings_but_not_the_device():
    def folder(seed, accelerator):
        return run_folder({"name": "x", "run_dir": None, "seed": seed, "trainer": {"accelerator": accelerator}})

    assert folder(0, "cpu") == folder(0, "gpu") != folder(1, "cpu")


def test_cmsalgans_splits_validate_on_two_sets(tmp_path, scenes):
    files = ("config.yaml", "experiment/cmsalgan.yaml")
    paper = OmegaConf.merge(*(OmegaConf.load(CONFIG_DIR / name) for name in files))
    for name in "NJUD-train", "NLPR-train", "NJUD-val", "NLPR-val", "NJUD", "NLPR", "STEREO":
        (tmp_path / name).symlink_to(scenes / "val")
    folders = Folders.from_settings(OmegaConf.merge(paper.data, {"root": str(tmp_path)}))
    sources = Sources.find_supervised(folders, True, limit=5, edge_depth=False)
    assert len(sources.validation.masks) == 6 and list(sources.tests) == ["NJUD", "NLPR", "STEREO"]
    assert [f"{mask.parents[1].name}/{mask.stem}" for mask in sources.masks] == [s.name for s in sources.training]
    assert len(sources.masks) == 5


def test_given_masks_replace_the_folders_own_and_are_named_as_a_run_names_them(tmp_path, scenes):
    for name in "val", "test":
        shutil.copytree(scenes / name / "GT", tmp_path / name)
    folders = Folders([scenes / "val", scenes / "test"], [], masks=tmp_path)
    sources = Sources.find_supervised(folders, False, None, edge_depth=False)
    assert sources.masks == [tmp_path / f"{sample.name}.png" for sample in sources.training]
