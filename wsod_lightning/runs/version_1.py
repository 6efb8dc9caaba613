"""A run whose run.json has format version 1 goes on under the command that began it."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from typing import Any

from wsod_lightning.runs.settings import Settings, WeakSupervision

_MOVED = {
    "wsod_lightning.networks.dino.": "wsod_lightning.networks.backbones.",
    "wsod_lightning.training.augmentation.": "wsod_lightning.data.augmentation.",
    "wsod_lightning.labelling.zero_shot.": "wsod_lightning.pseudo_labels.zero_shot.",
}
_FAST_CRF = {
    **{"_target_": "wsod_lightning.pseudo_labels.crf.DenseCrf", "size": 154, "iterations": 5},
    **{"gaussian_sxy": 2.0, "gaussian_weight": 3.0},
    **{"bilateral_sxy": 36.0, "bilateral_srgb": 8.0, "bilateral_weight": 5.0},
}


def meant(settings: Settings, typed: Collection[str]) -> Settings:
    """What the command meant then: the fast recipes had a CRF, and no refiner."""
    if isinstance(settings, WeakSupervision) and settings.refiner and "refiner" not in typed:
        return replace(settings, refiner={}, crf=settings.crf if "crf" in typed else _FAST_CRF)
    return settings


def spelled(config: dict[str, Any]) -> dict[str, Any]:
    """Settings as they were recorded then. A newer one stays if it is in use, so that the two runs differ."""
    config = deepcopy(config)
    config["data"] = dict.fromkeys(["audit", "labels", "scenes", "masks", "edges"]) | config["data"]
    config["optimizer"].setdefault("clip_lr_scale", 1.0)
    for section, key in ("data", "object_values"), ("network", "tuned_blocks"):
        if not config.get(section, {}).get(key):
            config.get(section, {}).pop(key, None)
    _respell(config, config.get("discovery"))
    return config


def _respell(part: dict[str, Any], discovery: object) -> None:
    target = part.get("_target_", "")
    for now, then in _MOVED.items():
        if target.startswith(now):
            part["_target_"] = then + target.removeprefix(now)
    if target.endswith((".initial.SelfSupervised", ".judges.WordMapJudge")):
        part.pop("use_provided", None)
        part["discovery"] = discovery
    for value in part.values():
        if isinstance(value, dict):
            _respell(value, discovery)
