"""Reads back what `wandb sync` would upload."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record


class OfflineRun:
    def __init__(self, path):
        self.folder, records = path.parent, list(read_records(path))
        run = next(record.run for record in records if record.HasField("run"))
        self.id, self.group, self.resumes = run.run_id, run.run_group, run.resume
        self.config = as_dict(run.config.update)
        self.history = [as_dict(record.history.item) for record in records if record.HasField("history")]
        self.steps = [record.history.step.num for record in records if record.HasField("history")]
        metrics = [record.metric for record in records if record.HasField("metric")]
        self.x_axes = {metric.glob_name: metric.step_metric for metric in metrics if metric.glob_name}

    @classmethod
    def all_in(cls, folder):
        paths = folder.glob("wandb/offline-run-*/*.wandb")
        return [cls(path) for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns)]

    def table(self, key):
        content = json.loads((self.folder / "files" / self.history[-1][f"{key}.path"]).read_text())
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


def as_dict(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


def read_records(path):
    """The file is a LevelDB log: 32 KiB blocks of fragments, each behind a checksum, a length and a type."""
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
