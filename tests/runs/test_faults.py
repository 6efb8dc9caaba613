import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch

from tests.processes import Running, assert_same_outcome, wait_until_gone
from tests.runs import faults
from tests.runs.offline import OfflineRun
from wsod_lightning.errors import WsodError
from wsod_lightning.processes import is_first_process
from wsod_lightning.training.checkpoint import CheckpointFile

RUN = Path("run")
RECIPES = ["rgbd", "rgbd_fast", "cmsalgan"]

STEP = "torch.optim.Adam.step"  # twice an epoch
LABEL = "wsod_lightning.training.datamodule.SaliencyData.set_pseudo_labels"  # six times a round
IN_FIRST_EPOCH = partial(faults.after, STEP, 1, faults.stall)
IN_SECOND_EPOCH = partial(faults.after, STEP, 3, faults.stall)
IN_LAST_REFRESH = partial(faults.after, LABEL, 15, faults.stall)
IN_CHECKPOINT = partial(faults.after, "torch.save", 2, faults.stall_half_saved)
IN_READING = partial(faults.after, "pathlib.Path.write_bytes", 3, faults.stall_half_written)
IN_CACHE = partial(faults.after, "pathlib.Path.write_bytes", 7, faults.stall_half_written)


def stalled(arguments, fault):
    running = Running(arguments, fault)
    running.wait_for(faults.STALLED)
    faults.STALLED.unlink()
    return running


@pytest.mark.parametrize(
    ("experiment", "moments"),
    [
        ("rgbd", [IN_FIRST_EPOCH, IN_LAST_REFRESH]),
        ("rgbd_fast", [IN_CACHE, IN_CHECKPOINT]),
        ("cmsalgan", [IN_READING, IN_SECOND_EPOCH]),
    ],
)
def test_a_killed_run_ends_with_the_same_bits(command, experiment, moments):
    arguments = command(experiment, "wandb.mode=offline")
    for moment in moments:
        running = stalled(arguments, moment)
        running.send(signal.SIGKILL)
        assert running.end() == -signal.SIGKILL
    assert Running(arguments).end() == 0
    assert Running(command(experiment, "run_dir=unbroken", "cache_dir=other")).end() == 0

    assert_same_outcome(RUN, Path("unbroken"))
    rounds = json.loads((RUN / "results.json").read_text())["pseudo_labels"]
    assert [row["epoch"] for row in rounds] == ([] if experiment == "cmsalgan" else [0, 1, 2])
    assert not list(RUN.rglob(".draft*"))
    parts = list(RUN.glob("wandb/offline-run-*"))
    assert len(parts) == 3 and len({part.name.rpartition("-")[2] for part in parts}) == 1
    last = OfflineRun(next(max(parts).glob("*.wandb")))  # it makes up for what W&B had not flushed in the others
    assert last.steps == list(range((RUN / "metrics.jsonl").read_text().count("\n")))


@pytest.mark.parametrize(
    ("experiment", "moment", "number"),
    [
        ("rgbd", IN_LAST_REFRESH, signal.SIGINT),
        ("rgbd_fast", IN_LAST_REFRESH, signal.SIGTERM),
        ("rgbd_fast", IN_CACHE, signal.SIGINT),
        ("cmsalgan", IN_SECOND_EPOCH, signal.SIGTERM),
    ],
)
def test_a_signal_stops_the_run_and_its_workers(command, experiment, moment, number):
    running = stalled(command(experiment, "data.workers=1", "wandb.mode=offline"), moment)
    running.send(number, whole_group=number == signal.SIGINT)
    assert running.end(patience=40) != 0 and running.helpers
    assert "Traceback" not in running.log.read_text() and not (RUN / "results.json").exists()


@pytest.mark.parametrize("experiment", RECIPES)
@pytest.mark.parametrize(
    ("step", "effect", "message"),
    [(3, faults.fill_disk, "Cannot write run/.*free space"), (4, faults.spoil_weights, "weights became .* in epoch 1")],
)
def test_a_fault_is_named_and_leaves_the_epoch_before(command, experiment, step, effect, message):
    arguments = command(experiment, "trainer.enable_progress_bar=false", *["crf=off"] * (experiment != "cmsalgan"))
    running = Running(arguments, partial(faults.after, STEP, step, effect))
    assert running.end() == 1
    pytest.LineMatcher(running.log.read_text().splitlines()).re_match_lines([f"error: .*{message}"])
    assert CheckpointFile().load_checkpoint(RUN / "last.ckpt")["epoch"] == 0


def test_two_processes_stop_together_and_resume_to_the_same_bits(command):
    settings = ["rgbd_fast", "crf=off", "trainer.devices=2", "trainer.max_epochs=4", "data.batch_size=2"]
    module = [sys.executable, "-m", "wsod_lightning"]
    for number, progress in (signal.SIGTERM, "round_01.png"), (signal.SIGKILL, "round_03.png"):
        with psutil.Popen([*module, *command(*settings)]) as first:
            while not (RUN / "panels" / progress).exists():
                assert first.poll() is None
                time.sleep(0.005)
            others = first.children()
            first.send_signal(number)
            assert first.wait(40) != 0 and others
        wait_until_gone(others, patience=40)
    for run in "run", "unbroken":
        subprocess.run([*module, *command(*settings, f"run_dir={run}")], check=True, timeout=600)
    assert_same_outcome(RUN, Path("unbroken"))


@pytest.mark.parametrize(
    ("environment", "first"),
    [
        ({}, True),
        ({"LOCAL_RANK": "1"}, False),
        ({"SLURM_PROCID": "1"}, False),
        ({"RANK": "0", "SLURM_PROCID": "1"}, True),
        ({"RANK": "0", "LOCAL_RANK": "1"}, False),
    ],
)
def test_which_process_is_first(monkeypatch, environment, first):
    monkeypatch.setattr(os, "environ", environment)
    assert is_first_process() == first


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_a_checkpoint_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CheckpointFile().save_checkpoint({"state": MakesAFolder()}, "last.ckpt")
    with pytest.raises(WsodError, match="no checkpoint"):
        CheckpointFile().load_checkpoint("last.ckpt")
    assert not Path("made").exists()


def test_a_changed_byte_or_an_unknown_version_is_named(tmp_path):
    path = tmp_path / "last.ckpt"
    CheckpointFile().save_checkpoint({"weights": torch.zeros(9999)}, path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] = 1
    path.write_bytes(content)
    with pytest.raises(WsodError, match="damaged"):
        CheckpointFile().load_checkpoint(path)
    torch.save({"format_version": 7}, path)
    with pytest.raises(WsodError, match="version 7"):
        CheckpointFile().load_checkpoint(path)
