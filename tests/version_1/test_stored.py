"""What users stored in format version 1 opens whole. make.py says how the files were made."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.version_1.make import FINISHED, UNFINISHED
from wsod_lightning import Predictor, cli
from wsod_lightning.__main__ import main
from wsod_lightning.inference.model_file import load_model
from wsod_lightning.runs.version_1 import with_earlier_recipe
from wsod_lightning.training.module import WeaklySupervised

SCENE = "test/RGB/scene-1-0000.jpg", "test/depth/scene-1-0000.png"


@pytest.fixture(autouse=True)
def stored(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("stored.zip"))
    Path("models").symlink_to(tiny)


@pytest.fixture
def launch(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wsod_lightning", *arguments])
        main()

    return run


@pytest.mark.parametrize("path", ["fast/model.safetensors", "paper/model.safetensors", "fast.onnx"])
def test_a_model_gives_the_same_map_and_can_ask_for_the_refiner(path):
    expected = np.load(f"{Path(path).parts[0].removesuffix('.onnx')}.npy")
    np.testing.assert_allclose(Predictor.load(path)(*SCENE), expected, atol=1e-5)
    assert np.abs(Predictor.load(path, refine=True)(*SCENE) - expected).max() > 0.01


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_stays_finished_and_is_reported(launch, name, capsys):
    before = Path(name, "results.json").read_bytes()
    launch(*FINISHED[name])
    assert "is finished" in capsys.readouterr().err and Path(name, "results.json").read_bytes() == before
    assert cli.main(["report", name, "--out", "report"]) == 0
    assert f"{json.loads(before)['test']['test']['s_measure']:.3f}" in Path("report/table.md").read_text()


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_goes_on_under_its_own_command(launch, name, monkeypatch):
    (folder,) = Path("runs").iterdir() if name == "frozen" else [Path(name)]
    then, moments, start = torch.load(folder / "last.ckpt"), [], WeaklySupervised.on_train_epoch_start

    def note(self):
        moments.append(
            {
                key: self.trainer.optimizers[0].state[weight]
                for key, weight in self.named_parameters()
                if weight.requires_grad
            }
        )
        moments[-1] = {key: state["exp_avg"].clone() for key, state in moments[-1].items()}
        start(self)

    monkeypatch.setattr(WeaklySupervised, "on_train_epoch_start", note)
    launch(*UNFINISHED[name])
    results = json.loads((folder / "results.json").read_text())
    assert results["pseudo_labels"][:2] == then["callbacks"]["PseudoLabelRefresh"]["rounds"]
    assert len(results["pseudo_labels"]) == 3 and not results["config"]["refiner"]
    assert bool(results["config"]["crf"]) == (name == "frozen") == (results["choices"]["crf"] == "quick")

    (restored,) = moments  # one epoch was left
    earlier = [state["exp_avg"] for state in then["optimizer_states"][0]["state"].values()]
    assert torch.equal(restored["sod.decoder.at_half.head.weight"], earlier[-2])
    if name == "tuned":
        names = [key for key in then["state_dict"] if key.startswith("sod.backbone.") and "mask_token" not in key]
        value = earlier[names.index("sod.backbone.model.encoder.layer.1.attention.v_proj.weight")]
        assert torch.equal(restored["sod.backbone.blocks.1.qkv.weight"].chunk(3)[2], value) and value.any()


def test_a_further_test_set_leaves_the_model_as_it_was(launch):
    launch(*UNFINISHED["tuned"], "trainer.max_epochs=1")
    assert not load_model("tuned/model.safetensors").either_direction


def test_a_new_seed_joins_the_stored_one_in_a_report(launch):
    launch(*with_earlier_recipe(FINISHED["fast"]), "seed=1", "run_dir=second")
    assert cli.main(["report", "fast", "second", "--out", "report"]) == 0
    assert "| rgbd_fast | 2 |" in Path("report/table.md").read_text()


def test_other_settings_are_still_refused(launch):
    for override, named in ("seed=1", "seed: was 0, now 1"), ("refiner.path=null", "refiner._target_: was None"):
        with pytest.raises(SystemExit, match=named):
            launch(*UNFINISHED["tuned"], override)
