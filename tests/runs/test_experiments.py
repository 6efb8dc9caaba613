import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.processes import assert_same_outcome
from tests.runs.conftest import WEAKLY_SUPERVISED
from wsod_lightning import Predictor
from wsod_lightning.__main__ import main
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.images import image_size, write_png
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.data.tables import read_labels
from wsod_lightning.evaluation.scoring import score_folders
from wsod_lightning.inference.refiner import SHIPPED
from wsod_lightning.networks.dino import published_weights
from wsod_lightning.pseudo_labels.discovery import Discovery
from wsod_lightning.runs.configs import CONFIG_DIR
from wsod_lightning.training.module import WeaklySupervised

RUN = Path("run")
GROUPS = [
    "backbone",
    "decoder",
    "loss",
    "augmentation",
    "initial_labels",
    "update",
    "judge",
    "crf",
    "refiner",
    "labeller",
    "words",
]
OPTIONS = {group: sorted(path.stem for path in (CONFIG_DIR / group).iterdir()) for group in GROUPS}


def draw_discs(folder, count, seed):
    rng = np.random.default_rng(seed)
    for number in range(count):
        disc = cv2.circle(np.zeros((70, 70), np.uint8), rng.integers(22, 48, 2).tolist(), 14, 255, -1)
        photo = np.where(disc[..., None], rng.integers(150, 240, 3), rng.integers(0, 90, 3)) + rng.integers(
            0, 16, (70, 70, 3)
        )
        write_png(folder / "RGB" / f"{number}.png", photo.astype(np.uint8))
        write_png(folder / "GT" / f"{number}.png", disc)
    (folder / "labels.csv").write_text("image,category\n" + "".join(f"{at},disc\n" for at in range(count)))


def assert_judged(results):
    last = results["pseudo_labels"][-1]
    assert 0 <= last["confidence_min"] < last["confidence_mean"] < last["confidence_max"] <= 1


@pytest.mark.parametrize("experiment", WEAKLY_SUPERVISED)
def test_each_experiment_leaves_what_it_promises(launch, scenes, experiment, capsys):
    data = [f"data.test=[{scenes / 'test'}]", f"data.audit={scenes / 'audit'}"]
    if experiment == "demo":
        data = ["data.train=null", "data.scenes.train=6", "data.scenes.test=2"]
    results = launch(experiment, *data)

    assert "Test results" in capsys.readouterr().out
    assert [row["round"] for row in results["pseudo_labels"]] == [0, 1, 2]
    assert_judged(results)
    assert (RUN / "panels" / "round_02.png").exists() and (RUN / "last.ckpt").exists()
    assert {"initial_labels", "training", "refresh", "testing"} <= results["seconds"].keys()
    if experiment == "demo":
        assert list(results["test"]) == ["demo-test"] and len(list((RUN / "pseudo_labels").iterdir())) == 6
        return

    predictor = Predictor.load(RUN / "model.safetensors")
    assert predictor.uses_depth == experiment.startswith("rgbd")
    sample = find_samples(scenes / "test", depth=predictor.uses_depth)[0]
    saved = read_map(RUN / "predictions" / "test" / f"{sample.name}.png")
    np.testing.assert_allclose(saved, to_uint8(predictor(sample.image, sample.depth)), atol=1)
    scored = score_folders(RUN / "predictions" / "test", scenes / "test").metrics
    assert results["test"]["test"] == pytest.approx(scored, abs=1e-6)
    for sample in find_samples(scenes / "train", depth=False):
        assert image_size(RUN / "pseudo_labels" / f"{sample.name}.png") == image_size(sample.image)
    audited = score_folders(RUN / "pseudo_labels", scenes / "audit").metrics
    assert results["pseudo_labels"][-1]["s_measure"] == pytest.approx(audited["s_measure"], abs=0.01)


def test_the_fast_parts_work_in_the_papers_recipe(launch):
    parts = ["initial_labels=self_supervised", "judge=word_map", "decoder=sharp", "loss=overlap"]
    results = launch("rgbd_small", *parts, "augmentation=bad_depth", "data.size=96", "crf=off")
    assert_judged(results)


@pytest.mark.parametrize("frozen", [True, False])
def test_one_override_fine_tunes_the_backbone(launch, tiny, frozen):
    launch("rgb_fast", f"network.freeze_backbone={frozen}", "crf=off")
    trained, pretrained = load_file(RUN / "model.safetensors"), load_file(tiny / "dino" / "model.safetensors")
    assert torch.equal(trained["backbone.norm.bias"], pretrained["layernorm.bias"]) == frozen
    assert len(list(Path("cache").glob("features-*"))) == 1  # first labels and the network share theirs


def test_a_tuned_last_block_learns_on_cached_features(launch, tiny):
    assert "features" in launch("rgb_fast", "network.tuned_blocks=1")["seconds"]
    trained, pretrained = load_file(RUN / "model.safetensors"), published_weights(str(tiny / "dino"))
    changed = {name[:8] for name in pretrained if not torch.equal(trained[f"backbone.{name}"], pretrained[name])}
    assert changed == {"blocks.1"}


def test_training_learns_to_find_objects(launch):
    for seed, folder in enumerate(["discs", "unseen"]):
        draw_discs(Path(folder), 16, seed)
    settings = ["rgb_fast", "data.train=discs", "data.test=unseen", "initial_labels=handcrafted", "refiner=none"]
    untrained = launch(*settings, "trainer.max_epochs=0", "run_dir=untrained") or json.loads(
        Path("untrained/results.json").read_text()
    )
    trained = launch(
        *settings, "trainer.max_epochs=4", "pseudo_labels.tau=2", "data.min_epoch_images=96", "optimizer.lr=0.02"
    )
    assert untrained["test"]["unseen"]["weighted_f"] < 0.5 and trained["test"]["unseen"]["weighted_f"] > 0.8


@pytest.mark.parametrize("turn", range(max(map(len, OPTIONS.values()))))
@pytest.mark.parametrize("experiment", [name for name in WEAKLY_SUPERVISED if name not in ("demo", "rgb_best")])
def test_every_part_works_in_every_recipe(launch, experiment, turn):
    """Each turn takes the next option of every group that has one left."""
    chosen = {group: options[turn] for group, options in OPTIONS.items() if turn < len(options)}
    results = launch(
        experiment, *map("=".join, ({"crf": "off"} | chosen).items()), "trainer.max_epochs=1", "data.limit=2"
    )
    assert results["choices"].items() >= chosen.items()
    assert len(results["pseudo_labels"]) == (1 if chosen["update"] == "none" else 2)
    weights = torch.load(RUN / "last.ckpt")["state_dict"]
    judge = results["choices"]["judge"] if chosen["update"] == "judged" else None
    needs_csel = chosen["update"] in ("category", "confidence", "residual") or judge == "masked_image"
    hears_words = results["choices"]["words"] == "csel"  # that CSEL then stands in for the paper's
    assert any(name.startswith("sod.csel.") for name in weights) == hears_words
    assert any(name.startswith("csel.") for name in weights) == (needs_csel and not hears_words)


def test_depth_is_fused_after_the_trunk_for_a_decoder_that_reads_none(launch):
    assert "features" in launch("rgbd_fast", "decoder=pyramid")["seconds"]
    assert load_file(RUN / "model.safetensors")["fusion.inlet.weight"].any()


def test_a_refiner_of_ones_own_is_trained_and_saved_in_the_model(launch, scenes, monkeypatch):
    launch("rgb_small", "update=none", "crf=off", "trainer.max_epochs=0")
    assert Predictor.load(RUN / "model.safetensors").refiner is None
    recipe = [f"data.train={scenes / 'train'}", "data.pseudo_labels=run/pseudo_labels", "training.steps=[2]"]
    monkeypatch.setattr(sys, "argv", ["wsod_lightning", "+experiment=refiner", *recipe, "run_dir=own"])
    main()
    launch("rgb_fast", "refiner.path=own/refiner.onnx", "trainer.max_epochs=0", "run_dir=fast")
    graph = Predictor.load("fast/model.safetensors").refiner.graph
    assert graph == Path("own/refiner.onnx").read_bytes() != SHIPPED.read_bytes()


def test_the_fast_recipes_model_holds_the_refiner(launch):
    assert launch("rgb_fast")["model_epoch"] == 2
    assert Predictor.load(RUN / "model.safetensors").refiner.graph == SHIPPED.read_bytes()


def test_a_run_discovers_once_even_if_it_is_resumed(launch, monkeypatch):
    calls, discover = [], Discovery.__call__
    monkeypatch.setattr(Discovery, "__call__", lambda *arguments: calls.append(1) or discover(*arguments))
    for epochs in 1, 2:
        assert_judged(launch("rgb_fast", f"trainer.max_epochs={epochs}"))
    assert len(calls) == 1


def test_a_trimap_is_scored_by_the_values_that_the_user_names(launch, scenes):
    shutil.copytree(scenes / "test", "trimaps")
    for path in Path("trimaps/GT").iterdir():
        trimap = np.where(read_mask(path) > 128, 1, 2).astype(np.uint8)
        trimap[:2] = 3
        write_png(path, trimap)
    settings = ["rgb_small", "update=none", "crf=off", f"data.test=[trimaps,{scenes / 'test'}]"]
    with pytest.raises(SystemExit, match="data.object_values"):
        launch(*settings)
    scores = launch(*settings, "data.test=trimaps", "data.object_values=[1]")["test"]["trimaps"]
    assert scores == pytest.approx(score_folders(RUN / "predictions/trimaps", scenes / "test").metrics, abs=1e-6)


@pytest.mark.parametrize("experiment", ["rgb_small", "rgb_fast"])
def test_the_datasets_own_initial_labels_are_round_0(launch, scenes, experiment):
    shutil.copytree(scenes / "train", "own")
    shutil.copytree(scenes / "audit", "own/initial")
    settings = [
        experiment,
        "data.train=own",
        f"data.audit={scenes / 'audit'}",
        "update=none",
        "crf=off",
        "refiner=none",
    ]
    results = launch(*settings)
    assert results["pseudo_labels"][0]["mae"] < 0.02 and results["provided_labels"] == 6
    min(Path("own/initial").iterdir()).unlink()
    launch(*settings, "initial_labels.use_provided=false", "run_dir=ours")
    assert json.loads(Path("ours/results.json").read_text())["pseudo_labels"][0]["mae"] > 0.02


def test_audit_and_test_masks_change_nothing_that_is_learned(launch, scenes):
    launch("rgbd_fast", "crf=off", "run_dir=blind")
    launch("rgbd_fast", "crf=off", f"data.audit={scenes / 'audit'}", f"data.test={scenes / 'test'}")
    assert_same_outcome(Path("blind"), RUN)


def test_the_saved_model_is_the_best_on_validation(launch, scenes):
    data = [f"data.val={scenes / 'val'}", f"data.test={scenes / 'val'}"]
    results = launch("rgb_small", *data, "update=none", "crf=off", "trainer.max_epochs=5", "optimizer.lr=0.05")
    logged = map(json.loads, (RUN / "metrics.jsonl").read_text().splitlines())
    scores = [row["val/s_measure"] for row in logged if "val/s_measure" in row]
    assert len(scores) == 5 and results["model_epoch"] == 1 + np.argmax(scores)
    assert results["test"]["val"]["s_measure"] == pytest.approx(max(scores), abs=1e-3)


@pytest.mark.parametrize(
    ("experiment", "setting"),
    [("rgbd_small", "seed=1"), ("rgbd_fast", "data.workers=1"), ("rgbd_fast", "trainer.max_steps=5")],
)
def test_an_interrupted_run_resumes_to_the_same_bits(launch, experiment, setting, monkeypatch):
    settings = ["crf=off", "trainer.max_epochs=3", setting]
    launch(experiment, *settings, "run_dir=unbroken")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(WeaklySupervised, "on_train_batch_end", lambda self, *_: 1 / (1 - self.current_epoch))
        launch(experiment, *settings)
    assert [row["round"] for row in launch(experiment, *settings)["pseudo_labels"]] == [0, 1, 2, 3]
    assert_same_outcome(Path("unbroken"), RUN)


def test_a_finished_run_prints_its_results_and_goes_on_only_if_asked(launch, scenes, capsys):
    settings = ["rgb_small", "update=self", "crf=off", f"data.test={scenes / 'test'}"]
    first, table = launch(*settings), capsys.readouterr().out.partition("Test results")[2]
    assert launch(*settings) == first
    assert capsys.readouterr().out.partition("Test results")[2] == table != ""
    assert launch(*settings, "trainer.max_epochs=3")["model_epoch"] == 3


def test_a_plain_folder_is_model_labelled_and_corrections_are_kept(launch, scenes, capsys):
    shutil.copytree(scenes / "train" / "RGB", "photos")
    first, second, *others = sorted(Path("photos").iterdir())
    first.rename("photos/n01503061_7.jpg")
    Path("photos/Red_fox").mkdir()
    second.rename("photos/Red_fox/a.jpg")
    assert launch("rgb_fast", "data.train=photos", "crf=off")["model_labelled"] == 4
    assert "model-labelled" in capsys.readouterr().out
    named = read_labels(RUN / "labels.csv", ["n01503061_7", "Red_fox/a"])
    assert named == {"n01503061_7": ("bird",), "Red_fox/a": ("red fox",)}
    assert (RUN / "pseudo_labels" / "Red_fox" / "a.png").exists()

    corrected = (RUN / "labels.csv").read_bytes().replace(b"bird", b"heron")
    (RUN / "labels.csv").write_bytes(corrected)
    with pytest.raises(SystemExit, match="categories"):
        launch("rgb_fast", "data.train=photos", "crf=off")
    assert (RUN / "labels.csv").read_bytes() == corrected
    launch("rgb_fast", "data.train=photos", "crf=off", "data.labels=run/labels.csv", "run_dir=second")
    assert Path("second/results.json").exists()


@pytest.mark.parametrize("experiment", ["rgb_fast", "rgb_small"])
def test_one_category_and_a_lone_last_image(launch, scenes, experiment):
    names = [path.name for path in (scenes / "train" / "RGB").iterdir()]
    Path("one.csv").write_text("image,category\n" + "".join(f"{name},${{thing}}\n" for name in names))
    assert launch(experiment, "data.labels=one.csv", "data.limit=4", "crf=off")["training_images"] == 4


def on_two_machines(arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", *meeting]
    machines = [
        subprocess.Popen(
            [
                *torchrun,
                f"--node-rank={rank}",
                "-m",
                "wsod_lightning",
                *arguments,
                "trainer.num_nodes=2",
                f"cache_dir=cache-{rank}",
            ]
        )
        for rank in (0, 1)
    ]
    assert [machine.wait(600) for machine in machines] == [0, 0]


def in_one_slurm_task(arguments):
    slurm = {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
    command = [sys.executable, "-m", "wsod_lightning", *arguments, "trainer.devices=2"]
    subprocess.run(command, check=True, timeout=600, env=os.environ | slurm)


@pytest.mark.parametrize(("experiment", "start"), [("rgbd_fast", on_two_machines), ("rgbd", in_one_slurm_task)])
def test_two_processes_share_the_work(command, scenes, experiment, start, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    data = [f"data.val={scenes / 'val'}", f"data.test={scenes / 'val'}", f"data.audit={scenes / 'audit'}"]
    start(command(experiment, *data, "refiner=none", "+trainer.callbacks=[{_target_:in_step.SameLabels}]"))
    results = json.loads((RUN / "results.json").read_text())
    logged = map(json.loads, (RUN / "metrics.jsonl").read_text().splitlines())
    best = max(row.get("val/s_measure", 0) for row in logged)
    assert results["test"]["val"]["s_measure"] == pytest.approx(best, abs=1e-3)
    assert all(read_map(path).any() for path in (RUN / "pseudo_labels").iterdir())


@pytest.mark.parametrize("experiment", ["rgbd", "rgbd_fast"])
def test_mixed_precision_with_clipping(launch, scenes, experiment):
    settings = ["trainer.precision=bf16-mixed", "+trainer.gradient_clip_val=1", f"data.val={scenes / 'val'}"]
    assert_judged(launch(experiment, *settings, "crf=off", "trainer.max_epochs=1"))


def test_old_results_go_when_training_goes_on(launch, scenes, monkeypatch):
    settings = ["rgb_small", "update=none", "crf=off", f"data.val={scenes / 'val'}", f"data.test={scenes / 'test'}"]
    launch(*settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(WeaklySupervised, "on_train_batch_end", lambda *_: 1 / 0)
        launch(*settings, "trainer.max_epochs=3")
    assert not (RUN / "results.json").exists() and not (RUN / "predictions" / "test").exists()
    (RUN / "model.safetensors").unlink()
    assert launch(*settings)["model_epoch"] == 2
