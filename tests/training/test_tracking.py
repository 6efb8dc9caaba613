import json
import struct
from pathlib import Path

import pytest
from wandb.proto.wandb_internal_pb2 import Record


def read_offline_run(run_dir):
    """The file is a LevelDB log: 32 KiB blocks of fragments, each behind a checksum, a length and a type."""
    (path,) = run_dir.glob("wandb/offline-run-*/*.wandb")
    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if -at % 32768 < 7:
            at += -at % 32768
        length, kind = struct.unpack_from("<HB", data, at + 4)
        pending += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # whole, or the last fragment
            yield Record.FromString(pending)
            pending = b""


def test_each_job_of_a_multirun_is_one_offline_run_of_one_group(launch, scenes):
    settings = ["update=confidence,none", "crf=off", "wandb.mode=offline", f"data.test={scenes / 'test'}"]
    launch("rgb_small", *settings, multirun=True)
    judged, fixed = (next(Path("run").glob(f"rgb_small_update-{rule}_*")) for rule in ("confidence", "none"))
    runs = [next(record.run for record in read_offline_run(job) if record.HasField("run")) for job in (judged, fixed)]
    assert runs[0].run_id != runs[1].run_id and runs[0].run_group == runs[1].run_group != ""
    config = {item.key: json.loads(item.value_json) for item in runs[0].config.update}
    assert config["pseudo_labels"]["tau"] == 1

    logged = {
        ".".join(item.nested_key) or item.key: json.loads(item.value_json)
        for record in read_offline_run(judged)
        for item in record.history.item
    }
    local = {}
    for line in (judged / "metrics.jsonl").read_text().splitlines():
        local |= json.loads(line)
    assert {"loss/classification", "pseudo_labels/confidence_mean", "test/test/s_measure"} <= local.keys()
    assert {key: logged[key] for key in local} == pytest.approx(local)
    assert len(list(judged.glob("wandb/offline-run-*/files/media/images/**/*.png"))) == 3
    assert len(list((judged / "panels").iterdir())) == 3


def test_online_without_a_key_stops_and_never_asks(launch, monkeypatch):
    monkeypatch.setattr("wandb.login", lambda prompt: prompt and pytest.fail("It would have waited for a key."))
    with pytest.raises(SystemExit, match="wandb login"):
        launch("rgb_small", "wandb.mode=online")
