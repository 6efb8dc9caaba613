"""The loop that closes the system: new pseudo labels every τ epochs, written back into the DataModule."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.image_set import ImageSet, TrainingSet
from wsod_lightning.data.masks import read_map
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.pseudo_labels.discovery import Found
from wsod_lightning.pseudo_labels.evidence import Evidence, Snapshot
from wsod_lightning.pseudo_labels.history import LabelHistory
from wsod_lightning.pseudo_labels.initial import InitialLabels
from wsod_lightning.pseudo_labels.rules import UpdateRule
from wsod_lightning.stopwatch import Stopwatch

Pairs = Iterable[tuple[np.ndarray, np.ndarray]]  # photos with their maps
RoundReport = Callable[[dict[str, float], Image.Image], None]
_BLOCK = 256  # labels that the processes exchange at a time, so that a large set is never in memory twice


class LabelStore(Protocol):
    """The DataModule."""

    training: TrainingSet
    features: dict[ImageSet, CachedArrays]

    def set_pseudo_labels(self, place: int | slice, labels: Tensor) -> None: ...


@dataclass(frozen=True)
class LabelRecipe:
    """How labels are made."""

    initial: InitialLabels
    rule: UpdateRule | None  # None keeps round 0
    tau: int  # epochs in a round
    batch_size: int
    discover: Callable[[TrainingSet, torch.device], Found] | None
    refiners: Sequence[Callable[[Pairs], Generator[np.ndarray]]] = ()


class PseudoLabelRefresh(Callback):
    """Makes round 0 before the first epoch, and another round every `tau` epochs.

    The LightningModule has the networks as `sod`, `csel` and `listener`. Each process makes its share of the labels.
    """

    def __init__(
        self,
        recipe: LabelRecipe,
        data: LabelStore,
        history: LabelHistory,
        report: RoundReport,
        stopwatch: Stopwatch,
    ) -> None:
        self.recipe, self.data, self.history, self.report, self.stopwatch = recipe, data, history, report, stopwatch
        self.found: Found | None = None  # kept in the checkpoint, so that a run discovers once

    @torch.no_grad()
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # The last hook before the loader's workers start to prefetch.
        if self.history.rounds:
            return
        pl_module.eval()
        with self.stopwatch("initial_labels"):
            snapshot = self.snapshot(pl_module)
            self._write_back(trainer, self._first_labels(snapshot, self._share(trainer)))
            self._record(snapshot, epoch=0, confidence=None)
        pl_module.train()

    @torch.no_grad()
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epochs = trainer.current_epoch + 1
        if self.recipe.rule is None or epochs % self.recipe.tau:
            return
        pl_module.eval()
        with self.stopwatch("refresh"):
            snapshot, weights = self.snapshot(pl_module), torch.zeros(2, len(self.data.training))
            self._write_back(trainer, self._propose(trainer, self.recipe.rule, snapshot, weights))
            judged, confidence = self._joined(trainer, weights)
            self._record(snapshot, epochs, confidence[judged > 0] if judged.any() else None)
        pl_module.train()

    def state_dict(self) -> dict[str, Any]:
        return self.history.state_dict() | {"found": self.found and list(self.found)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history.load_state_dict(state_dict)
        self.found = Found(*state_dict["found"]) if state_dict.get("found") else None

    def _first_labels(self, snapshot: Snapshot, share: Sequence[int]) -> Iterator[np.ndarray]:
        initial, size = self.recipe.initial, (snapshot.images.size,) * 2
        provided = [snapshot.images.samples[index].initial if initial.use_provided else None for index in share]
        wanted = [index for index, path in zip(share, provided, strict=True) if path is None]
        made = initial(snapshot, wanted) if wanted else iter(())
        return (resize(read_map(path), size) if path else next(made) for path in provided)

    def _propose(self, trainer: Trainer, rule: UpdateRule, snapshot: Snapshot, weights: Tensor) -> Iterator[np.ndarray]:
        """Yield the rule's labels, and note in `weights` whether each was judged, and how."""
        photos, precision = self._photos(trainer), trainer.precision_plugin.forward_context
        batch_size = self.recipe.batch_size * (4 if snapshot.device.type == "cuda" else 1)  # no gradients to hold
        for start in range(0, len(photos), batch_size):
            # A photo's rows stay together, so that each is set against the others' old labels.
            indices = list(chain(*photos[start : start + batch_size]))
            evidence = Evidence(snapshot, indices)
            with precision():
                proposal = rule(evidence)
            if proposal.confidence is not None:
                weights[0, indices], weights[1, indices] = 1, proposal.confidence.float().cpu()
            yield from to_uint8(proposal.label[:, 0].float().cpu().numpy())

    def _write_back(self, trainer: Trainer, maps: Iterable[np.ndarray]) -> None:
        images, share = self.data.training, self._share(trainer)
        title = f"Pseudo labels, round {len(self.history.rounds)}"
        with ExitStack() as workers:  # so that they end at once on any error
            for refine in self.recipe.refiners:
                photos = (images.pixels(index)[0] for index in share)
                maps = workers.enter_context(closing(refine(zip(photos, maps, strict=True))))
            progress = tqdm(maps, title, len(share), unit="image", disable=not trainer.is_global_zero)
            for index, label in zip(share, progress, strict=True):
                self.data.set_pseudo_labels(index, torch.tensor(label))
        if trainer.world_size > 1:
            own = torch.zeros(len(images), 1, 1, dtype=torch.uint8)
            own[share], own[sorted(images.corrected)] = 1, trainer.is_global_zero
            for block in (slice(start, start + _BLOCK) for start in range(0, len(images), _BLOCK)):
                self.data.set_pseudo_labels(block, self._joined(trainer, images.pseudo_labels[block] * own[block]))

    def _record(self, snapshot: Snapshot, epoch: int, confidence: Tensor | None) -> None:
        self.report(self.history.record(snapshot, epoch, confidence), self.history.panel())

    def snapshot(self, module: Any) -> Snapshot:
        images, discover = self.data.training, self.recipe.discover

        def found() -> Found:
            assert discover is not None
            self.found = self.found or discover(images, module.device)
            return self.found

        features = self.data.features.get(images)
        return Snapshot(images, features, module.sod, module.csel, discover and found, module.device, module.listener)

    def _photos(self, trainer: Trainer) -> list[list[int]]:
        """The rows whose labels this process makes, by photo. No corrected one is among them."""
        images = self.data.training
        open_rows = ([row for row in rows if row not in images.corrected] for rows in images.rows.values())
        return list(filter(None, open_rows))[trainer.global_rank :: trainer.world_size]

    def _share(self, trainer: Trainer) -> list[int]:
        return list(chain(*self._photos(trainer)))

    @staticmethod
    def _joined(trainer: Trainer, values: Tensor) -> Tensor:
        """Each process leaves zeros outside its share, so the sum is the whole."""
        if trainer.world_size == 1:
            return values
        return trainer.strategy.reduce(values.to(trainer.strategy.root_device), reduce_op="sum").cpu()
