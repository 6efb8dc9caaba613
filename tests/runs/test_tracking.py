import json
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests.runs.offline import OfflineRun
from wsod_lightning.runs.dashboard import log_table
from wsod_lightning.runs.settings import Wandb
from wsod_lightning.training.module import WeaklySupervised

RUN = Path("run")


def test_a_resumed_run_is_one_tidy_offline_run(launch, scenes, monkeypatch):
    settings = ["crf=off", "wandb.mode=offline", f"data.val={scenes / 'val'}", f"data.test={scenes / 'test'}"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(WeaklySupervised, "on_train_batch_end", lambda self, *_: 1 / (1 - self.current_epoch))
        launch("rgb_small", *settings)
    launch("rgb_small", *settings)

    first, second = OfflineRun.all_in(RUN)
    assert first.id == second.id and second.resumes
    columns = {"experiment": "rgb_small", "update": "confidence", "crf": "off", "tau": 1, "modality": "RGB", "seed": 0}
    assert second.config.items() >= (columns | {"initial_labels": "handcrafted"}).items()
    assert second.config["settings"]["data"]["size"] == 70

    local = [json.loads(line) for line in (RUN / "metrics.jsonl").read_text().splitlines()]
    history = first.history + second.history
    assert first.steps + second.steps == list(range(len(local)))
    for line, step in zip(local, history, strict=True):
        assert {key: step[key] for key in line} == pytest.approx(line)
    keys = {key for line in local for key in line}
    assert {"loss/classification", "pseudo_labels/confidence_mean", "val/mae", "test/test/s_measure"} <= keys
    assert {key.partition("/")[0] for key in keys} == {"epoch", "loss", "val", "pseudo_labels", "test"}

    along = {
        pattern: [line[axis] for line in local if any(fnmatchcase(key, pattern) for key in line)]
        for pattern, axis in second.x_axes.items()
    }
    assert along == {"loss/*": [0, 1], "val/*": [0, 1], "pseudo_labels/*": [0, 1, 2]}
    assert len(list(RUN.glob("wandb/offline-run-*/files/media/images/**/*.png"))) == 3
    assert len(list((RUN / "panels").iterdir())) == 3


def test_a_table_is_logged_again_only_when_it_has_changed(tmp_path):
    settings = Wandb(mode="offline", project="test", entity=None, group="tau")
    for score in (0.5, 0.5, 0.75):
        log_table(settings, tmp_path, ["variant", "s_measure"], [["tau=1", score]])
    assert [run.table("sweep/table")[0]["s_measure"] for run in OfflineRun.all_in(tmp_path)] == [0.5, 0.75]


def test_online_without_a_key_stops_and_never_asks(launch, monkeypatch):
    monkeypatch.setattr("wandb.login", lambda prompt: prompt and pytest.fail("It would have waited for a key."))
    with pytest.raises(SystemExit, match="wandb login"):
        launch("rgb_small", "wandb.mode=online")
