"""Salient object masks for RGB and RGB-D images, learned from one category word per image."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wsod_lightning.inference.predictor import Predictor

__all__ = ["Predictor"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `wsod --help` and `wsod score` start at once.
    if name == "Predictor":
        from wsod_lightning.inference.predictor import Predictor

        return Predictor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
