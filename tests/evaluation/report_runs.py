"""Datasets and finished runs, written as release 0.1 wrote them but without any training."""

import copy
import json

import cv2
import numpy as np

from wsod_lightning.data.folders import find_masks
from wsod_lightning.data.images import write_png
from wsod_lightning.data.masks import read_mask
from wsod_lightning.evaluation.report.comparison import compare
from wsod_lightning.evaluation.report.datasets import NamedFolder
from wsod_lightning.evaluation.report.measuring import measure_maps
from wsod_lightning.evaluation.scoring import score_folders
from wsod_lightning.records import files_digest

CONFIG = {
    "name": "small",
    "data": {"train": "/data/train", "depth": True, "size": 64, "workers": 0},
    "csel": {"size": 64, "uses_depth": True},
    "pseudo_labels": {"tau": 3},
    "optimizer": {"lr": 0.001},
    "update": {"_target_": "rules.ConfidenceWeighted", "temperature": 1.0},
}


def write_dataset(folder, seed=0, count=5):
    rng = np.random.default_rng(seed)
    for number in range(count):
        mask = cv2.circle(np.zeros((30, 40), np.uint8), rng.integers(10, 20, 2).tolist(), 4 + number, 255, -1)
        write_png(folder / "GT" / f"{number}.png", mask)
        write_png(folder / "RGB" / f"{number}.png", rng.integers(0, 256, (30, 40, 3), np.uint8))
        write_png(folder / "depth" / f"{number}.png", mask // 2 + 9)
    return folder


def write_maps(folder, dataset, shift=0, object_values=()):
    """The further they are shifted, the worse they are."""
    for name, path in find_masks(dataset).items():
        mask = read_mask(path, object_values)
        write_png(folder / f"{name}.png", cv2.GaussianBlur(np.roll(mask, shift, 1), (0, 0), 1.5))
    return folder


def digest_of(dataset, depth):
    inputs = [path for part in ["RGB", "depth"][: 1 + depth] for path in sorted((dataset / part).iterdir())]
    return files_digest(inputs) + files_digest(find_masks(dataset).values())


def write_run(folder, tests=(), seed=0, shift=0, settings=None, choices=None, rounds=(), identity=None, **more):
    config = copy.deepcopy(CONFIG) | {"seed": seed, "run_dir": str(folder)}
    for key, value in (settings or {}).items():
        group, _, last = key.rpartition(".")
        (config.setdefault(group, {}) if group else config)[last] = value
    depth = config["data"]["depth"] and config.get("cmsalgan", {}).get("streams") != "rgb"
    values = config["data"].get("object_values") or ()
    maps = {test: write_maps(folder / "predictions" / test.name, test, shift, values) for test in tests}
    results = {
        "test": {test.name: score_folders(maps[test], test, values).metrics for test in tests},
        "pseudo_labels": [{"round": at, "s_measure": s, "mae": 1 - s} for at, s in enumerate(rounds)],
        "seed": seed,
        "extent": {"test_files": {test.name: digest_of(test, depth) for test in tests}},
        "choices": choices or {},
        "test_folders": {test.name: str(test) for test in tests},
        "config": config,
        **more,
    }
    record = {"identity": {"training files": "abc", "audit masks": "def"} | (identity or {})}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in ("results.json", results), ("run.json", record):
        (folder / name).write_text(json.dumps({"format_version": 1} | content))
    return folder


def forget_boundary_iou(run):
    results = json.loads((run / "results.json").read_text())
    for metrics in results["test"].values():
        del metrics["boundary_iou"]
    (run / "results.json").write_text(json.dumps(results))
    return run


def measured(*folders, masks=(), object_values=()):
    comparison = compare(list(map(NamedFolder.parse, folders)), list(map(NamedFolder.parse, masks)), object_values)
    measure_maps(comparison)
    return comparison
