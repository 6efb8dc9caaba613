"""What a run writes down about itself, which training and reports must read alike."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any

from wsod_lightning.digests import digest, file_digest
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing

RECORD_VERSION = 2  # of run.json and results.json
DIGEST_LENGTH = 12

# These settings change where or how fast a run works, not what it learns.
MACHINE_SETTINGS = (
    *("run_dir", "cache_dir", "wandb.*", "data.workers", "pseudo_labels.workers"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "trainer.enable_*"),
    *("labeller.device", "labeller.cache_dir", "network.compile"),
)
# These say where the data lies. A run knows its data by content.
DATA_PATHS = (
    "data.root",
    "data.splits.*",
    "data.train",
    "data.val",
    "data.test",
    "data.audit",
    "data.labels",
    "data.corrected",
    "data.masks",
    "data.edges",
)

# A setting that a record lacks counts as null, or as the value here: the one that does what was done before it existed.
_AS_BEFORE = {
    "network.tuned_blocks": 0,
    "network.keep_csel": False,
    "network.int8_features": False,
    "pseudo_labels.fresh_share": 0,
}
_MOVED = {  # since version 1
    "wsod_lightning.networks.dino.": "wsod_lightning.networks.backbones.",
    "wsod_lightning.training.augmentation.": "wsod_lightning.data.augmentation.",
    "wsod_lightning.labelling.zero_shot.": "wsod_lightning.pseudo_labels.zero_shot.",
}


def read_record(path: Path, remedy: str = "Choose another run_dir.") -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version = record.get("format_version")
    except OSError as error:
        raise WsodError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (ValueError, AttributeError) as error:
        raise WsodError(f"{path} is damaged. {remedy}") from error
    if version not in (1, RECORD_VERSION):
        raise WsodError(f"{path} has the unknown format version {version}, and may need a newer release. {remedy}")
    if version == 1 and "extent" in record:
        record["test_files"] = record.pop("extent")["test_files"]
    return record


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": RECORD_VERSION, **content}, indent=2) + "\n")


def settings_without(config: Mapping[str, Any], patterns: Sequence[str]) -> dict[str, Any]:
    """The settings by dotted key, less those that fit a pattern."""
    return {key: value for key, value in _flat(config) if not any(fnmatchcase(key, pattern) for pattern in patterns)}


def in_version_1_terms(config: Mapping[str, Any]) -> dict[str, Any]:
    """So that runs of both versions compare. A newer setting stays if it is in use."""
    terms = deepcopy(dict(config))
    terms["data"] = dict.fromkeys(["audit", "labels", "scenes", "masks", "edges"]) | terms["data"]
    terms.get("optimizer", {}).setdefault("clip_lr_scale", 1.0)
    for key, value in _AS_BEFORE.items():
        *sections, name = key.split(".")
        if (section := reduce(lambda part, inner: part.get(inner, {}), sections, terms)).get(name) == value:
            section[name] = None

    def rename(part: dict[str, Any]) -> None:
        for now, then in _MOVED.items():
            if part.get("_target_", "").startswith(now):
                part["_target_"] = part["_target_"].replace(now, then)
        if part.get("_target_", "").endswith((".initial.SelfSupervised", ".judges.WordMapJudge")):
            part.pop("use_provided", None)
            part["discovery"] = terms["discovery"]
        for value in part.values():
            if isinstance(value, dict):
                rename(value)

    rename(terms)
    return terms


def files_digest(paths: Iterable[Path]) -> str:
    return digest([file_digest(path) for path in paths])[:DIGEST_LENGTH]


def _flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
