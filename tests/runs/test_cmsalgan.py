import json
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.runs.conftest import CMSALGAN
from tests.tiny import settings_of
from wsod_lightning import Predictor
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.masks import read_map
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.scoring import score_folders
from wsod_lightning.inference.export import export
from wsod_lightning.training.cmsalgan_module import CmSalGan

RUN = Path("run")
SMALL = "cmsalgan_small"


@pytest.fixture
def edge_set(scenes, command):
    """Photos with maps, and no depth."""
    shutil.copytree(scenes / "test", "edges", ignore=shutil.ignore_patterns("depth"))
    return "data.edges=edges"


@pytest.fixture
def steps(monkeypatch):
    """For each optimiser step: its role, the parts whose weights it changed, and those whose statistics it changed."""
    noted, step = [], CmSalGan._step

    def changed(tensors, before):
        names = [name for name, tensor in tensors if name in before and not torch.equal(tensor, before[name])]
        return {".".join(name.removeprefix("sod.").split(".")[: 1 + ("coders" in name)]) for name in names}

    def spy(self, role, *arguments):
        before = {name: tensor.clone() for name, tensor in self.state_dict().items()}
        step(self, role, *arguments)
        noted.append((role, changed(self.named_parameters(), before), changed(self.named_buffers(), before)))

    monkeypatch.setattr(CmSalGan, "_step", spy)
    return noted


def logged(prefix):
    rows = map(json.loads, (RUN / "metrics.jsonl").read_text().splitlines())
    return list(filter(None, ({k.removeprefix(prefix): row[k] for k in row if k.startswith(prefix)} for row in rows)))


def assert_same_weights(first, second):
    torch.testing.assert_close(
        *(torch.load(run / "last.ckpt")["state_dict"] for run in (first, second)), atol=0, rtol=0
    )


@pytest.mark.parametrize("experiment", CMSALGAN)
def test_each_experiment_leaves_what_it_promises(launch, scenes, experiment):
    data = [f"data.{role}={scenes / 'test'}" for role in ("train", "val", "test")]
    results = launch(experiment, *data, "data.masks=null", "data.batch_size=2")
    assert results["pseudo_labels"] == [] and not (RUN / "pseudo_labels").exists()
    assert "cmsalgan" in results["config"] and "update" not in results["config"]
    assert [set(row) for row in logged("loss/")] == [
        {"total", "saliency", "sides", "adversarial"},  # the lone third image is left out, so one batch
        {"total", "saliency", "edge"},
    ]
    scored = score_folders(RUN / "predictions" / "test", scenes / "test").metrics
    assert results["test"]["test"] == pytest.approx(scored, abs=1e-6)
    assert scored["s_measure"] == pytest.approx(max(row["s_measure"] for row in logged("val/")), abs=1e-3)
    sample = find_samples(scenes / "test", depth=True)[0]
    predicted = Predictor.load(RUN / "model.safetensors")(sample.image, sample.depth)
    np.testing.assert_array_equal(read_map(RUN / "predictions" / "test" / f"{sample.name}.png"), to_uint8(predicted))


def test_each_optimiser_changes_its_own_weights_and_the_edge_stage_leaves_the_streams(launch, scenes, steps):
    launch(SMALL, "trainer.max_epochs=4", "cmsalgan.edge_epochs=2", f"data.val={scenes / 'val'}")
    generator = {"encoders.rgb", "encoders.depth", "decoders.rgb", "decoders.depth", "head"}
    turns = [("generator", generator, generator), ("discriminator", {"discriminator"}, generator)]
    assert steps == turns * 2 + [("edges", {"edges", "head"}, {"edges", "head"})] * 4


def test_an_edge_dataset_alternates_with_the_masks(launch, edge_set, steps):
    launch(SMALL, edge_set)
    assert steps[2:] == [("edges", {"edges"}, {"edges"}), ("edges", {"edges", "head"}, {"edges", "head"})] * 2


def test_the_generator_is_rewarded_for_the_verdicts_that_the_discriminator_is_punished_for(launch, monkeypatch):
    def verdicts(self, inputs, maps):
        zero = 0 * self.discriminator(inputs.photo, maps.fused)
        return zero + 10, zero - 10  # both right

    monkeypatch.setattr(CmSalGan, "_verdicts", verdicts)
    launch(SMALL, "trainer.max_epochs=1")
    losses = logged("loss/")[0]
    assert (losses["discriminator"], losses["adversarial"]) == pytest.approx((0, 20), abs=1e-3)
    assert losses["total"] == pytest.approx(losses["saliency"] + losses["sides"] + losses["adversarial"])


@pytest.mark.parametrize(
    ("streams", "attention", "adversarial", "edge"),
    [
        *product(["rgb", "depth"], [True], [True], [True]),
        *product(["rgb", "depth"], [False], [False], [False]),
        *product(["both"], [False], [True, False], [True, False]),
    ],
)
def test_each_switch_removes_its_part(launch, scenes, streams, attention, adversarial, edge):
    switches = {"streams": streams, "attention": attention, "adversarial": adversarial, "edge": edge}
    launch(SMALL, *(f"cmsalgan.{key}={value}" for key, value in switches.items()), f"data.test={scenes / 'test'}")
    names = " ".join(load_file(RUN / "model.safetensors"))
    parts = [part in names for part in ("encoders.rgb", "encoders.depth", ".attention.", "edges.")]
    assert parts == [streams != "depth", streams != "rgb", attention, edge]
    assert ("discriminator" in logged("loss/")[0]) == (adversarial and streams == "both")
    assert Predictor.load(RUN / "model.safetensors").uses_depth == (streams != "rgb")


def test_the_streams_take_as_many_steps_without_a_discriminator(launch):
    launch(SMALL, "cmsalgan.adversarial=false", "cmsalgan.edge=false")
    assert torch.load(RUN / "last.ckpt")["global_step"] == 2  # of four batches


def test_an_interrupted_run_resumes_to_the_same_bits_in_either_stage(launch, scenes, edge_set, monkeypatch):
    # Three batches an epoch, so that the second epoch begins with the discriminator.
    settings = [SMALL, edge_set, "data.batch_size=2", "trainer.max_epochs=4", "cmsalgan.edge_epochs=2"]
    launch(*settings, "run_dir=unbroken")
    for epoch in 1, 2, 3:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(CmSalGan, "on_train_batch_end", lambda self, *_, at=epoch: 1 / (at - self.current_epoch))
            launch(*settings)
    launch(*settings)
    assert_same_weights(Path("unbroken"), RUN)


def test_more_epochs_train_the_streams_further_and_end_in_the_edge_stage(launch, steps):
    launch(SMALL)
    assert launch(SMALL, "trainer.max_epochs=4")["model_epoch"] == 4
    assert [role for role, *_ in steps] == ["generator", "discriminator", "edges", "edges"] * 2
    assert steps[4:] == steps[:4]


@pytest.mark.parametrize(("epochs", "edge", "expected"), [(190, True, 10), (2, True, 1), (1, True, 0), (190, False, 0)])
def test_the_edge_stage_takes_the_papers_share(epochs, edge, expected):
    assert (
        settings_of("+experiment=cmsalgan", f"trainer.max_epochs={epochs}", f"cmsalgan.edge={edge}").edge_epochs
        == expected
    )


def test_max_steps_is_shared_between_the_stages(launch, steps, capsys):
    launch(SMALL, "trainer.max_epochs=190", "trainer.max_steps=5")
    assert [role for role, *_ in steps] == ["generator", "discriminator"] * 2 + ["edges"]
    launch(SMALL, "trainer.max_steps=1", "run_dir=short")
    assert "edge module stays untrained" in capsys.readouterr().err


def test_it_learns_another_runs_pseudo_labels(launch, scenes):
    launch("rgb_small", "update=none", "crf=off", "trainer.max_epochs=1", "run_dir=weak")
    settings = [SMALL, f"data.test={scenes / 'test'}"]
    assert launch(*settings, "data.masks=weak/pseudo_labels")["training_images"] == 6
    with pytest.raises(SystemExit, match="training masks"):
        launch(*settings)


def test_two_processes_stay_in_step_in_mixed_precision(command, scenes, edge_set, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    data = [f"data.val={scenes / 'val'}", f"data.test={scenes / 'val'}", edge_set, "data.min_epoch_images=12"]
    arguments = command(SMALL, *data, "trainer.devices=2", "trainer.precision=bf16-mixed", "trainer.max_epochs=3")
    arguments.append("+trainer.callbacks=[{_target_:in_step.InStep}]")
    subprocess.run([sys.executable, "-m", "wsod_lightning", *arguments], check=True, timeout=600)
    assert ["discriminator" in row for row in logged("loss/")] == [True, True, False]
    assert len(logged("val/")) == 3 and (RUN / "results.json").exists()


def test_the_export_gives_the_same_maps(launch, scenes):
    launch(SMALL, "cmsalgan.streams=depth")
    export(RUN / "model.safetensors", Path("model.onnx"))
    sample = find_samples(scenes / "test", depth=True)[0]
    maps = [Predictor.load(path)(sample.image, sample.depth) for path in (RUN / "model.safetensors", "model.onnx")]
    np.testing.assert_allclose(*maps, atol=1e-4)


@pytest.mark.parametrize(
    ("experiment", "override", "named"),
    [
        (SMALL, "data.masks=null", "data.masks=DIR"),
        (SMALL, "data.masks=edges", "no mask for 6 of 6"),
        (SMALL, "data.edges=edges/RGB", "no masks"),
        (SMALL, "data.depth=false", "cmsalgan.streams=rgb"),
        (SMALL, "cmsalgan.streams=thermal", "both.rgb.depth"),
        (SMALL, "cmsalgan.edge=maybe", "cmsalgan.edge"),
        (SMALL, "cmsalgan.widths=[4,4]", "at least 5 items"),
        (SMALL, "cmsalgan.widths=[4,4,0,4,4]", "cmsalgan.widths.2"),
        (SMALL, "cmsalgan.crop=224", "cmsalgan.crop"),
        (SMALL, "cmsalgan.edge_epochs=2", "counts both stages"),
        (SMALL, "+trainer.gradient_clip_val=1", "gradient_clip_val"),
        (SMALL, "optimizer.lr=1e30", "The loss became"),
        (SMALL, "update=none", "override 'update'"),
        (SMALL, "pseudo_labels.tau=1", "override 'pseudo_labels.tau'"),
        (SMALL, "+data.audit=edges", "Nothing in this recipe reads data.audit"),
        (SMALL, "method=gan", "(?s)method/gan.*weakly_supervised"),
        ("rgbd_small", "cmsalgan.attention=true", "override 'cmsalgan.attention'"),
        ("rgbd_small", "data.masks=edges", "override 'data.masks'"),
        ("rgbd_fast", "+data.masks=edges", "Nothing in this recipe reads data.masks"),
    ],
)
def test_a_bad_setting_is_named(launch, edge_set, experiment, override, named):
    with pytest.raises(SystemExit, match=named):
        launch(experiment, override)
