"""The record of the pseudo labels by round. Audit masks are read here, only to measure and to show."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wsod_lightning.caching.image_set import TrainingSet
from wsod_lightning.evaluation.metrics import s_measure_and_mae
from wsod_lightning.networks.layers import resized
from wsod_lightning.pseudo_labels.evidence import Evidence, Snapshot
from wsod_lightning.pseudo_labels.panel import TILE, Subject, draw_panel


class LabelHistory:
    """`audit` reads human masks, by image name."""

    def __init__(self, images: TrainingSet, audit: Mapping[str, Callable[[], np.ndarray]], shown: int = 4) -> None:
        self.images = images
        self.audit = {rows[0]: audit[name] for name, rows in images.rows.items() if name in audit}
        candidates = list(self.audit) or list(range(len(images)))
        if len(varied := list({images.categories[index]: index for index in candidates}.values())) >= shown:
            candidates = varied
        self.shown = candidates[:: max(1, len(candidates) // shown)][:shown]
        self.rounds: list[dict[str, float]] = []
        self.tiles: list[dict[str, Tensor]] = []  # for each round, uint8 [shown, TILE, TILE] by kind of map

    def record(self, snapshot: Snapshot, epoch: int, confidence: Tensor | None) -> dict[str, float]:
        """Add the labels as they now stand, and return their figures."""
        figures: dict[str, float] = {"round": len(self.rounds), "epoch": epoch} | self._quality()
        if confidence is not None:
            for name, value in ("mean", confidence.mean()), ("min", confidence.min()), ("max", confidence.max()):
                figures[f"confidence_{name}"] = float(value)
        self.tiles.append(self._tiles(Evidence(snapshot, self.shown)))
        self.rounds.append(figures)
        return figures

    def panel(self) -> Image.Image:
        subjects = []
        for place, index in enumerate(self.shown):
            photo, depth = self.images.pixels(index)
            references = {"photo": photo} if depth is None else {"photo": photo, "depth": depth}
            if index in self.audit:
                references["audit mask"] = self.audit[index]()
            rounds = [{kind: tiles[place].numpy() for kind, tiles in maps.items()} for maps in self.tiles]
            title = f"{self.images.samples[index].name}: {self.images.category_name(index)}"
            subjects.append(Subject(title, references, rounds))
        return draw_panel(subjects)

    def state_dict(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "tiles": self.tiles}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rounds, self.tiles = state["rounds"], state["tiles"]

    def _quality(self) -> dict[str, float]:
        if not self.audit:
            return {}
        scores = [s_measure_and_mae(self.images.union(at).numpy(), read()) for at, read in self.audit.items()]
        s_measure, mae = np.mean(scores, 0)
        return {"s_measure": float(s_measure), "mae": float(mae)}

    def _tiles(self, evidence: Evidence) -> dict[str, Tensor]:
        maps = {"pseudo label": evidence.label}
        if self.rounds:  # before the first epoch the networks have nothing to show
            maps["prediction"] = evidence.prediction
            if evidence.snapshot.trained_csel is not None:
                maps = {"matching map": evidence.matching_map, "category map": evidence.category_map} | maps
        return {
            kind: resized(batch, (TILE, TILE), antialias=True)[:, 0].mul(255).round().to("cpu", torch.uint8)
            for kind, batch in maps.items()
        }
