"""Salient object masks for RGB and RGB-D images, learned from one category word per image."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wsod_lightning.inference.predictor import Predictor

# Nothing leaves the machine unasked. Each library reads its switch when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

__all__ = ["Predictor"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `wsod --help` and `wsod score` start at once.
    if name == "Predictor":
        from wsod_lightning.inference.predictor import Predictor

        return Predictor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
