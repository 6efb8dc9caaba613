import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from wsod_lightning.runs import fit


@pytest.fixture
def data(scenes, command):
    shutil.copytree(scenes, "data")
    Path("data/twin").symlink_to("train")
    return ["data.train=data/train", "data.test=data/test", "data.audit=data/audit"]


@pytest.mark.parametrize(("experiment", "test_set"), [("rgbd", "STERE"), ("rgb", "HKU-IS")])
def test_without_data_it_stops_before_importing_torch(tmp_path, experiment, test_set):
    arguments = [sys.executable, "-X", "importtime", "-m", "wsod_lightning", f"+experiment={experiment}"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert all(word in done.stderr for word in ("CapS", test_set, "data.root=DIR", "make demo"))
    assert " torch\n" not in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def cut(path):
    path.write_bytes(path.read_bytes()[:200])


def drop_a_row(table):
    table.write_bytes(b"".join(line for line in table.read_bytes().splitlines(True) if b"0-0002" not in line))


@pytest.mark.parametrize(
    ("path", "damage", "named"),
    [
        ("train", shutil.rmtree, "data/train"),
        ("train/RGB/scene-0-0001.jpg", cut, "scene-0-0001.jpg"),
        ("train/depth/scene-0-0003.png", Path.unlink, "scene-0-0003"),
        ("train/labels.csv", drop_a_row, "scene-0-0002"),
        ("train/labels.csv", Path.unlink, "wsod label"),
        ("test/GT/scene-2-0000.png", Path.unlink, "scene-2-0000"),
        ("test/RGB/scene-2-0000.jpg", Path.unlink, "scene-2-0000"),
        ("test/GT/scene-2-0001.png", cut, "scene-2-0001.png"),
        ("test/GT", shutil.rmtree, "without masks"),
        ("audit/scene-0-0004.png", cut, "scene-0-0004.png"),
    ],
)
def test_bad_data_is_named_before_training(launch, data, monkeypatch, path, damage, named):
    monkeypatch.setattr(fit, "fit_and_test", lambda *_: pytest.fail("Training began."))
    damage(Path("data", path))
    with pytest.raises(SystemExit, match=named):
        launch("rgbd_small", *data)


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("run_dir=data/train/out", "inside its input"),
        ("pseudo_labels.tau=0", "pseudo_labels.tau"),
        ("pseudo_labels.temperature=0", "pseudo_labels.temperature"),
        ("trainer.precision=half", "Lightning refuses"),
        ("trainer.precision=bf16-true", "bf16-mixed"),
        ("network.fusion=late", "after_trunk"),
        ("data.train=[data/train,data/twin]", "several training folders"),
        ("data.limit=0", "data.limit"),
        ("seed=[0,1]", "seed"),
        ("data.nonsense=1", "data.nonsense"),
        *((f"+{key}=x", f"Nothing in this recipe reads {key}") for key in ("start", "network.weights", "wandb.tags")),
        *((f"+{part}.weights=x", f"{part} do not fit.*weights") for part in ("backbone", "loss", "judge", "csel.clip")),
        ("crf.iterations=3", "crf=quick"),
        ("optimizer.backbone_lr_scale=-1", "optimizer.backbone_lr_scale"),
        ("+data.splits.tset=[A]", "data.splits.tset"),
        ("+crf.iterations=3", "nothing reads crf.iterations"),
        ("+discovery.settings.cutt=0.5", "cutt"),
        ("+trainer.epochs=3", "Lightning refuses"),
        ("network.tuned_blocks=1", "frozen backbone"),
        ("data.test=[data/test,data/../data/test]", "called test"),
        ("backbone.name=data/audit", "Cannot load the pretrained weights of data/audit"),
        ("optimizer.lr=1e30", "The loss became"),
    ],
)
def test_a_bad_setting_is_named(launch, data, override, named):
    with pytest.raises(SystemExit, match=named):
        launch("rgbd", *data, "crf=off", "update=none", override)


def test_a_table_that_misses_an_image_is_an_error_even_with_a_labeller(launch, data):
    drop_a_row(Path("data/train/labels.csv"))
    with pytest.raises(SystemExit, match="scene-0-0002"):
        launch("rgb_fast", *data)


def test_labels_made_for_other_photos_are_not_reused(launch, data):
    settings = ["rgb_fast", "data.train=data/train/RGB"]
    with pytest.raises(SystemExit, match="precision"):
        launch(*settings, "trainer.precision=bf16-true")
    assert Path("run/labels.csv").exists()
    shutil.copy("data/test/RGB/scene-2-0000.jpg", "data/train/RGB/scene-0-0001.jpg")
    with pytest.raises(SystemExit, match="training files"):
        launch(*settings)


def test_a_run_that_never_trained_may_change_its_settings(launch, data):
    settings = ["rgb_fast", "data.train=data/train/RGB", "crf=off"]
    with pytest.raises(SystemExit, match="weights of data/audit"):
        launch(*settings, "backbone.name=data/audit")
    assert launch(*settings)["model_labelled"] == 6


def test_a_strangers_metrics_are_left_alone(launch):
    Path("run").mkdir()
    Path("run/metrics.jsonl").write_text("mine")
    with pytest.raises(SystemExit, match="no run.json"):
        launch("rgb_small")
    assert Path("run/metrics.jsonl").read_text() == "mine"


@pytest.mark.parametrize("picture", ["pseudo_labels/scene-0-0001.png", "predictions/test/scene-2-0000.png"])
def test_a_users_pictures_in_the_run_dir_are_kept(launch, data, picture):
    settings = ["rgb_small", *data, "crf=off", "update=none"]
    launch(*settings)
    mine = Path("data/audit/scene-0-0000.png").read_bytes()
    for path in Path("run", picture), Path("run/predictions/test/notes.png"):
        path.write_bytes(mine)
    with pytest.raises(SystemExit, match=f"{picture} would be replaced"):
        launch(*settings, "trainer.max_epochs=3")
    Path("run", picture).rename("moved.png")
    assert launch(*settings, "trainer.max_epochs=3")["model_epoch"] == 3
    assert Path("moved.png").read_bytes() == Path("run/predictions/test/notes.png").read_bytes() == mine


def test_settings_that_would_be_ignored_are_refused(launch, data):
    with pytest.raises(SystemExit, match="data.root"):
        launch("demo", "data.root=data")
    with pytest.raises(SystemExit, match="does not divide"):
        launch("rgb_small", "data.val=data/val", "trainer.check_val_every_n_epoch=3")


def test_a_run_dir_serves_one_run(launch, data):
    settings = ["rgb_small", "data.train=data/train", "crf=off", "update=none"]
    results = launch(*settings)
    with pytest.raises(SystemExit, match="seed: was 0, now 1"):
        launch(*settings, "seed=1")
    with FileLock("run/.lock"), pytest.raises(SystemExit, match="Another run"):
        launch(*settings)
    with pytest.raises(SystemExit, match="2 epochs"):
        launch(*settings, "trainer.max_epochs=1")
    Path("data/train").rename("moved")
    assert launch(*settings, "data.train=moved") == results
    cut(Path("run/last.ckpt"))
    with pytest.raises(SystemExit, match="last.ckpt is damaged"):
        launch(*settings, "data.train=moved", "trainer.max_epochs=3")
    shutil.copy("moved/RGB/scene-0-0000.jpg", "moved/RGB/scene-0-0001.jpg")
    with pytest.raises(SystemExit, match="training files"):
        launch(*settings, "data.train=moved")
